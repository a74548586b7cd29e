// Package geometry holds the reasoning about shapes and windows that several stages share.
package geometry

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
)

// Batch merges the spatial axes of a shape. One with fewer than two axes is a column.
func Batch(shape []int) kernels.Shape {
	if len(shape) < 2 {
		return kernels.Shape{Batch: 1, Pixels: graph.Elements(shape), Channels: 1}
	}
	return kernels.Shape{Batch: shape[0], Pixels: graph.Elements(shape[2:]), Channels: shape[1]}
}

// Pool gives the geometry of a pooling node on an input that it fits.
func Pool(n *graph.Node, input []int) kernels.Pool {
	pool := kernels.GlobalPool(Batch(input))
	if n.Op == graph.MaxPool || n.Op == graph.AvgPool {
		pool.Axes, _ = n.Window.Axes(input[2:], false)
		pool.CountPad = n.CountPad
	}
	return pool
}

// Squeezed gives a shape without its axes of size 1.
func Squeezed(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size == 1 })
}

// AbsorbedPadding gives the window with which a convolution can skip the Pad of zeros that it reads, or
// nil if it reads none.
func AbsorbedPadding(conv *graph.Node) *graph.Window {
	if conv.Op != graph.Conv || conv.Window.Same != "" || conv.Window.Ceil || !padsWithZeros(conv.Inputs[graph.SlotX]) {
		return nil
	}
	window, pad, rank := *conv.Window, conv.Inputs[graph.SlotX].Pad, len(conv.Window.Size)
	window.Before, window.After = make([]int, rank), make([]int, rank)
	for axis := range rank {
		window.Before[axis], window.After[axis] = conv.Window.Axis(axis).Before, conv.Window.Axis(axis).After
	}
	for i, before := range pad.Before {
		switch axis, after := rank-len(pad.Before)+i, pad.After[i]; {
		case before < 0 || after < 0 || axis < 0 && before+after > 0:
			return nil
		case axis >= 0:
			window.Before[axis] += before
			window.After[axis] += after
		}
	}
	if window.Validate() != nil {
		return nil
	}
	return &window
}

func padsWithZeros(n *graph.Node) bool {
	if n.Op != graph.Pad || n.Pad.Mode != graph.Constant || n.Clip != nil || n.Sizes != nil {
		return false
	}
	if n.Type().IsFloat() || n.Type().IsPerChannel() {
		return n.Pad.Fill == 0
	}
	return KeepsCodes(n.Inputs[0].Type(), n.Type()) && n.Codes.Quantize(n.Pad.Fill) == n.Codes.Zero
}

// KeepsCodes reports whether requantizing from one type of codes to another would change none.
func KeepsCodes(from, to graph.Type) bool {
	in, out := from.Codes, to.Codes
	return in.Scale == out.Scale && in.Zero == out.Zero && in.Lo >= out.Lo && in.Hi <= out.Hi
}

// Remember makes the shapes of a batch, input by input, the nominal ones of a model. The nominal batch
// stays as it was, or becomes 1, unless the model would not fit that.
func Remember(g *graph.Graph, shapes [][]int) {
	inputs := g.Inputs()
	for i, in := range inputs {
		batch := slices.Concat(in.Dims, []int{1})[in.Axis]
		if in.Dims = slices.Clone(shapes[i]); in.Axis < len(in.Dims) {
			in.Dims[in.Axis] = batch
		}
	}
	if _, err := g.Shapes(nil); err != nil {
		for i, in := range inputs {
			copy(in.Dims, shapes[i])
		}
	}
}

// Select gives the operation that keeps some indices of an axis: a Slice if they are evenly spaced, since that costs
// nothing, and otherwise a Gather.
func Select(axis int, indices []int) (graph.Op, graph.Attrs) {
	span, last := graph.Span{Axis: axis, Start: indices[0], Step: 1}, indices[len(indices)-1]
	if len(indices) > 1 {
		span.Step = indices[1] - indices[0]
	}
	for i, index := range indices {
		if span.Step == 0 || index != span.Start+i*span.Step || (index < 0) != (last < 0) {
			return graph.Gather, graph.Attrs{Axis: axis, Dims: indices}
		}
	}
	direction := min(max(span.Step, -1), 1)
	if span.End = last + direction; (span.End < 0) != (last < 0) {
		span.End = direction * graph.ToEnd
	}
	return graph.Slice, graph.Attrs{Spans: []graph.Span{span}}
}

// MACs counts the multiplications of a layer, of a recurrent one and of a product of matrices. Any other node has none.
func MACs(n *graph.Node, shapes map[*graph.Node][]int) int64 {
	positions, weights := shapes[n], n.Input(graph.SlotWeight)
	switch {
	case n.Op == graph.MatMul:
		left := shapes[n.Inputs[0]]
		return int64(graph.Elements(shapes[n])) * int64(left[len(left)-1])
	case n.Op == graph.ConvTranspose:
		positions = shapes[n.Inputs[graph.SlotX]]
	case n.Op.Recurrent():
		weights = n.Inputs[graph.SlotRecurrentWeight]
	case !n.Op.Weighted():
		return 0
	}
	return int64(graph.Elements(positions)/positions[1]) * int64(graph.Elements(shapes[weights]))
}

// Unbroadcast gives the row-major index into the leading axes of part that an index into whole reads.
func Unbroadcast(index int, whole, part []int) (at int) {
	stride := 1
	for axis, size := range slices.Backward(whole) {
		at, stride, index = at+index%size%part[axis]*stride, stride*part[axis], index/size
	}
	return at
}
