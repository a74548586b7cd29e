package convert

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// margin gives the least headroom of a channel. The fewer values calibration saw, the further the next
// may lie beyond them: 2.5 for a hundred, 1.4 for ten thousand, 1.06 for a million. With fewer bits,
// rounding outweighs clipping.
func (t *twin) margin() float32 {
	beyond := max(5/math.Sqrt(math.Sqrt(float64(t.seen)))-0.1, 0)
	return float32(1 + math.Ldexp(beyond, t.state.Bits-8))
}

// leaveHeadroom gives each channel of the observers that have split the least that any layer asks for, and its margin.
func leaveHeadroom(g *graph.Graph, twins map[*graph.Node]*twin, shapes map[*graph.Node][]int) error {
	plan, types, err := lowering.AnalyzeTypes(g)
	if err != nil {
		return err
	}
	// asked holds a place for each channel of each value on a grid, which moves pass on. 0 is no request.
	asked, unheard := map[*graph.Node][]*float32{}, new(float32)
	for _, n := range g.Nodes {
		switch weights, observe := lowering.Weights(n); {
		case plan.Role(n) == lowering.Moves && plan.PerChannel(n):
			var places [][]*float32
			for _, in := range n.Inputs {
				places = append(places, asked[in])
			}
			asked[n] = geometry.MoveChannels(n, lowering.OperandShapes(n, shapes), shapes[n], places, unheard)
		case weights != nil && plan.PerChannel(n.Inputs[graph.SlotX]):
			for c, room := range headroom(weights.Value, max(n.Groups, 1), types[n.Inputs[graph.SlotX]], balanceFor(observe.Observer, plan.Grid(n.Inputs[graph.SlotX]).Observer)) {
				if place := asked[n.Inputs[graph.SlotX]][c]; *place == 0 || room < *place {
					*place = room
				}
			}
		}
		for c := len(asked[n]); plan.Grid(n) != nil && c < geometry.Batch(shapes[n]).Channels && len(shapes[n]) > 1; c++ {
			asked[n] = append(asked[n], new(float32))
		}
	}
	for n, places := range asked {
		if t := twins[n]; t != nil {
			rooms := make([]float32, len(places))
			for c, place := range places {
				rooms[c] = max(*place, t.margin())
			}
			t.SetHeadroom(rooms)
		}
	}
	return nil
}

// balanceFor gives the headroom of a channel that has so many times less of a layer's power than the strongest. A channel's
// scale folds into the weights, so a fine one is paid for with coarse weights. At equal widths, the noise of both is least if the
// scale is √(range/weight), up to a factor (Xiao et al., 2023).
func balanceFor(weights, input *graph.Observer) func(shortfall float64) float64 {
	switch {
	case weights.Budgeted: // small codes take few bits, and so cost little
		return func(shortfall float64) float64 { return math.Sqrt(math.Sqrt(math.Sqrt(shortfall))) }
	case weights.Bits < input.Bits: // most of the noise is the weights'
		return func(shortfall float64) float64 { return min(math.Pow(shortfall, 0.4), 8) }
	}
	return func(shortfall float64) float64 { return math.Sqrt(math.Sqrt(shortfall)) }
}

// headroom gives what one layer asks for each of its input channels.
func headroom(w *graph.Tensor, groups int, in graph.Type, balance func(shortfall float64) float64) []float32 {
	taps, size := graph.Elements(w.Shape[2:]), w.Shape[1]
	// A channel counts by its share of the power of each output, since outputs have scales of their own.
	shares, row := make([]float64, len(in.Channels)), make([]float64, size)
	for out := range w.Shape[0] {
		first, total := fold.InputChannel(w.Shape, groups, out*size), 0.0
		for i := range row {
			row[i] = 0
			for _, weight := range w.Floats[(out*size+i)*taps:][:taps] {
				product := float64(weight) * float64(in.Channels[first+i].Scale)
				row[i] += float64(product * product)
			}
			total += row[i]
		}
		for i := 0; total > 0 && i < size; i++ {
			shares[first+i] += row[i] / total
		}
	}
	const least = 1e-30
	var rooms []float32
	for group := range slices.Chunk(shares, size) {
		most := max(slices.Max(group), least)
		for _, share := range group {
			rooms = append(rooms, float32(balance(most/max(share, least))))
		}
	}
	return rooms
}
