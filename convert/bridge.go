package convert

import (
	"cmp"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
)

const (
	// A function is bridged if one scale gives the layers after it leastExcess times the noise that their own would.
	leastExcess = 256
	// Bridges compute in float, so they get at most this share of the values that are quantized.
	bridgedShare = 0.1
)

// bridge lets factors cross the functions that do not keep them, such as a SiLU, where that matters most: one product takes them
// off before the function, and another puts new ones on after it. It marks each product as the first or not.
func bridge(g *graph.Graph, twins map[*graph.Node]*twin) (first map[*graph.Node]bool, _ error) {
	shapes, err := g.Shapes(nil)
	if err != nil {
		return nil, err
	}
	users, excess, room := g.Users(), map[*graph.Node]float64{}, 0.0
	var functions []*graph.Node
	for _, n := range g.Nodes {
		t := twins[n]
		if t == nil || t.varies || !isEqualized(n) {
			continue
		}
		room += bridgedShare * float64(graph.Elements(shapes[n]))
		if f := n.Inputs[0]; f.Traits().OnCodes == op.Table && !f.Traits().KeepsFactors && f.Op != graph.Clip && f.Inputs[0].Op == graph.Observe && len(users[f]) == 1 {
			functions, excess[f] = append(functions, f), excessNoise(t.state.Extremes, users[n])
		}
	}
	slices.SortStableFunc(functions, func(a, b *graph.Node) int { return cmp.Compare(excess[b], excess[a]) })
	chosen, first := map[*graph.Node]bool{}, map[*graph.Node]bool{}
	for _, f := range functions {
		if size := float64(graph.Elements(shapes[f])); excess[f] >= leastExcess && size <= room {
			chosen[f], room = true, room-size
		}
	}
	return first, g.Rewrite(func(f *graph.Node) (*graph.Node, error) {
		if !chosen[f] {
			return f, nil
		}
		product := func(x *graph.Node, name string) *graph.Node {
			shape := slices.Repeat([]int{1}, len(shapes[f]))
			shape[1] = shapes[f][1]
			factors := &graph.Node{Name: name + ".factors", Op: graph.Param, Value: graph.Floats(slices.Repeat([]float32{1}, shape[1]), shape...)}
			return &graph.Node{Name: name, Op: graph.Mul, Inputs: []*graph.Node{x, factors}}
		}
		f.Inputs[0] = product(f.Inputs[0], f.Name+".before")
		after := product(f, f.Name+".after")
		first[f.Inputs[0]], first[after] = true, false
		return after, nil
	})
}

// excessNoise gives how many times the noise of a layer's outputs with one scale exceeds that with a scale for each input
// channel, in the mean, for the worst of some readers. It is 0 unless all are layers, which could take the factors.
func excessNoise(extremes []float32, readers []*graph.Node) (worst float64) {
	whole := float64(slices.Max(extremes) - slices.Min(extremes))
	for _, n := range readers {
		param, _ := lowering.Weights(n)
		if param == nil {
			return 0
		}
		w, mean := param.Value, 0.0
		fanIn, taps := len(w.Floats)/w.Shape[0], graph.Elements(w.Shape[2:])
		for out := range w.Shape[0] {
			var one, own float64
			for i := out * fanIn; i < (out+1)*fanIn; i++ {
				c := fold.InputChannel(w.Shape, max(n.Groups, 1), i/taps)
				if width := float64(extremes[2*c+1] - extremes[2*c]); width > 0 {
					square := float64(w.Floats[i]) * float64(w.Floats[i])
					one, own = one+square*whole*whole, own+square*max(width, whole/maxFactor)*max(width, whole/maxFactor)
				}
			}
			mean += one / cmp.Or(own, 1) / float64(w.Shape[0])
		}
		worst = max(worst, mean)
	}
	return worst
}
