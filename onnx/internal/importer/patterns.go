package importer

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// sinkTranspose carries the transposes that leave channels-first order down the graph, until they
// meet those that return to it. Converters from TensorFlow put such a pair around every layer.
func sinkTranspose(r *rewriter, n *graph.Node) *graph.Node {
	if n.Type().IsPerChannel() { // whose scales lie along axis 1 as it is here
		return nil
	}
	if n.Op == graph.Transpose && n.Inputs[0].Op == graph.Transpose {
		x, order := n.Inputs[0].Inputs[0], wire.Permuted(n.Inputs[0].Dims, n.Dims)
		if slices.IsSorted(order) {
			return x
		}
		return r.add(&graph.Node{Name: n.Name, Op: graph.Transpose, Attrs: graph.Attrs{Dims: order}, Inputs: []*graph.Node{x}, Element: n.Element, Codes: n.Codes})
	}
	if pad := n.Input(0); n.Op == graph.Transpose && r.private(pad, graph.Pad) && pad.Sizes == nil && len(n.Dims) > 2 &&
		slices.Equal(wire.Inverse(n.Dims), wire.ToChannelsLast(len(n.Dims))) { // so that a convolution can absorb it
		moved := r.on(n, pad.Inputs[0])
		moved.Codes = pad.Inputs[0].Codes
		after := *pad
		after.Pad = permutedPadding(pad.Pad, n.Dims)
		return r.on(&after, moved)
	}
	rank := len(r.shapes[n])
	if rank < 3 || n.Sizes != nil || (n.Traits().Reach != op.Value || n.Op == graph.Lookup) && n.Op != graph.Concat && n.Op != graph.Pad && n.Op != graph.LayerNorm {
		return nil
	}
	order := wire.ToChannelsLast(rank)
	leaves := func(in *graph.Node) bool { return in.Op == graph.Transpose && slices.Equal(in.Dims, order) }
	first := slices.IndexFunc(n.Inputs, leaves)
	if first < 0 || slices.ContainsFunc(n.Inputs, func(in *graph.Node) bool {
		return !leaves(in) && (r.constants[in] == nil || in.Trainable && r.uses[in] > 1)
	}) {
		return nil
	}
	sunk := *n
	sunk.Inputs = nil
	for _, in := range n.Inputs {
		if leaves(in) {
			sunk.Inputs = append(sunk.Inputs, in.Inputs[0])
			continue
		}
		a := r.Reshape(r.constants[in], wire.WithRank(in.Value.Shape, rank))
		moved := r.add(r.param(in.Name, r.Transpose(a, wire.Inverse(order))))
		moved.Trainable, sunk.Inputs = in.Trainable, append(sunk.Inputs, moved)
	}
	sunk.Attrs = n.Renumbered(func(axis int) int { return order[(axis+rank)%rank] })
	if slices.Sort(sunk.Dims); n.Op == graph.Pad {
		sunk.Pad = permutedPadding(n.Pad, wire.Inverse(order))
	}
	back := r.on(n.Inputs[first], r.add(&sunk))
	back.SetType(n.Type())
	return back
}

func permutedPadding(p *graph.Padding, order []int) *graph.Padding {
	move := func(amounts []int) []int {
		return wire.Permuted(append(make([]int, len(order)-len(amounts)), amounts...), order)
	}
	before, after := move(p.Before), move(p.After)
	for len(before) > 0 && before[0] == 0 && after[0] == 0 { // leading axes without padding are left out
		before, after = before[1:], after[1:]
	}
	return &graph.Padding{Before: before, After: after, Mode: p.Mode, Fill: p.Fill}
}

// matchPixelShuffle finds one that is spelled as a reshape, a transpose and a reshape.
func matchPixelShuffle(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Reshape || n.Inputs[0].Op != graph.Transpose || n.Inputs[0].Inputs[0].Op != graph.Reshape {
		return nil
	}
	transpose := n.Inputs[0]
	x := transpose.Inputs[0].Inputs[0]
	if len(r.shapes[x]) < 3 || len(transpose.Dims) != 2*len(r.shapes[x])-2 {
		return nil
	}
	for _, blocksFirst := range []bool{false, true} {
		attrs := graph.Attrs{Block: r.shapes[transpose][3], BlocksFirst: blocksFirst}
		shuffle := &graph.Node{Name: n.Name, Op: graph.PixelShuffle, Attrs: attrs, Inputs: []*graph.Node{x}, Element: n.Element, Codes: n.Codes}
		split, order := wire.ShuffleSteps(r.shapes[x], attrs.Block, blocksFirst)
		if shape, err := shuffle.Shape(r.shapes[x]); err == nil && slices.Equal(shape, r.shapes[n]) &&
			slices.Equal(split, r.shapes[transpose.Inputs[0]]) && slices.Equal(order, transpose.Dims) {
			return r.add(shuffle)
		}
	}
	return nil
}

// absorbBias makes an Add of a constant per channel the bias of the layer before it.
func absorbBias(r *rewriter, n *graph.Node) *graph.Node {
	x, a := r.withConstant(n)
	if n.Op != graph.Add || a == nil || r.uses[x] != 1 {
		return nil
	}
	// A MatMul of a vector ends in a reshape.
	layer, axis := x, 1
	if x.Op == graph.Reshape && len(x.Dims) > 0 && r.private(x.Inputs[0], graph.AddMM) && x.Inputs[0].Rank == 0 {
		layer, axis = x.Inputs[0], len(x.Dims)-1
	}
	if !layer.Op.Weighted() || layer.Input(graph.SlotBias) != nil || !liesAlong(a, r.shapes[x], axis) ||
		a.Len() != r.shapes[layer][1] {
		return nil
	}
	bias := r.add(r.param(layer.Name, r.Reshape(a, []int{a.Len()})))
	bias.Trainable = true
	biased := r.on(layer, layer.Inputs[graph.SlotX], layer.Inputs[graph.SlotWeight], bias)
	if layer == x {
		return biased
	}
	return r.on(x, biased)
}

// absorbPadding moves zeros around the spatial axes into the convolution that reads them.
func absorbPadding(r *rewriter, n *graph.Node) *graph.Node {
	padded := *n
	if padded.Window = geometry.AbsorbedPadding(n); padded.Window == nil {
		return nil
	}
	return r.on(&padded, n.Inputs[0].Inputs[0])
}
