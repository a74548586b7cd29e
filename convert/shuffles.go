package convert

import (
	"context"
	"math"
	"slices"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// maxShuffle is the most reshapes, transposes and slices that one shuffle is spelled in.
const maxShuffle = 8

// spellShuffles turns each run of moves that only picks channels, as in ShuffleNet, into one operation
// that says so. Scales can follow channels through that, but not through the shapes along the way.
func spellShuffles(g *graph.Graph, shapes map[*graph.Node][]int) error {
	plan, err := lowering.Analyze(g)
	if err != nil {
		return err
	}
	reorders := []graph.Op{graph.Reshape, graph.Flatten, graph.Transpose, graph.Slice}
	for _, n := range g.Nodes {
		var run []*graph.Node
		for x, mixes := n, false; len(run) < maxShuffle && slices.Contains(reorders, x.Op) && plan.Role(x) == lowering.Moves && (plan.Grid(x).Observer.Split != "" || plan.Grid(x).Observer.Equalized); {
			run, mixes, x = append(run, x), mixes || !lowering.KeepsChannels(x, shapes), x.Inputs[0]
			if from, to := shapes[x], shapes[n]; !mixes || len(to) < 3 || len(from) < 3 || from[0] != to[0] || !slices.Equal(from[2:], to[2:]) {
				continue
			}
			if channels := pickedChannels(g, run, shapes[x], g.InputShapes(shapes)); channels != nil {
				n.Op, n.Attrs = geometry.Select(1, channels)
				n.Inputs = []*graph.Node{x}
			}
			break
		}
	}
	g.RemoveDeadCode()
	return nil
}

// pickedChannels gives the source of each channel that a run of moves gives, the last move first, or nil
// if it does more than pick channels. A run that takes another sample must treat it alike.
func pickedChannels(g *graph.Graph, run []*graph.Node, shape []int, inputs [][]int) (channels []int) {
	for batch := shape[0]; batch <= shape[0]+1; batch, inputs = batch+1, withAnotherSample(g, inputs) {
		e, err := movesAlone(run, inputs)
		if err != nil {
			break
		}
		// Each element holds its own position, as bits.
		in, out := engine.Tensor{Shape: slices.Concat([]int{batch}, shape[1:])}, make([]engine.Tensor, 1)
		for i := range graph.Elements(in.Shape) {
			in.Floats = append(in.Floats, math.Float32frombits(uint32(i)))
		}
		if e.Run(context.Background(), out, []engine.Tensor{in}) != nil {
			break
		}
		pixels, count := graph.Elements(shape[2:]), out[0].Shape[1]
		for c := len(channels); c < count && c*pixels < len(out[0].Floats); c++ {
			channels = append(channels, int(math.Float32bits(out[0].Floats[c*pixels]))/pixels%shape[1])
		}
		if out[0].Shape[0] != batch || count != len(channels) || !slices.Equal(out[0].Shape[2:], shape[2:]) {
			return nil
		}
		for i, v := range out[0].Floats {
			if sample, c := i/pixels/count, i/pixels%count; int(math.Float32bits(v)) != (sample*shape[1]+channels[c])*pixels+i%pixels {
				return nil
			}
		}
	}
	return channels
}

func withAnotherSample(g *graph.Graph, inputs [][]int) (larger [][]int) {
	for i, in := range g.Inputs() {
		shape := slices.Clone(inputs[i])
		if in.Axis < len(shape) {
			shape[in.Axis]++
		}
		larger = append(larger, shape)
	}
	return larger
}

// movesAlone gives an engine for a run, as it is where the model's inputs have these shapes.
func movesAlone(run []*graph.Node, inputs [][]int) (*engine.Engine, error) {
	g := &graph.Graph{Stage: graph.Converted}
	x := g.Add(&graph.Node{Name: run[len(run)-1].Inputs[0].Name, Op: graph.Input})
	for _, n := range slices.Backward(run) {
		n, err := n.At(inputs)
		if err != nil {
			return nil, err
		}
		x = g.Add(&graph.Node{Name: n.Name, Op: n.Op, Attrs: n.Attrs, Inputs: []*graph.Node{x}})
	}
	g.Outputs = []graph.Output{{Name: x.Name, Node: x}}
	return engine.New(g, engine.Options{Threads: 1})
}
