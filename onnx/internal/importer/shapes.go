package importer

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// This file gives the shape of a node as expressions. Its errors are those of package graph, at the nominal sizes.

var zero, one = size.Of(0), size.Of(1)

// shapeOf takes the shapes of the model's inputs, and of the operands slot by slot.
func shapeOf(n *graph.Node, inputs, in []size.Shape) (size.Shape, error) {
	ints := func(shapes []size.Shape) (list [][]int) {
		for _, s := range shapes {
			list = append(list, s.Ints())
		}
		return list
	}
	sized, err := n.At(ints(inputs))
	if err != nil {
		return nil, err
	}
	nominal, err := sized.Shape(ints(in)...)
	if err != nil || n.Sizes == nil && !slices.ContainsFunc(in, size.Shape.Varies) {
		return size.Fixed(nominal...), err
	}
	stated := make(size.Shape, len(n.Sizes))
	for i, text := range n.Sizes {
		if text != "" {
			stated[i], _ = size.Parse(text, inputs) // which At has read
		}
	}
	// setting gives entry i of Sizes, or else its plain value.
	setting := func(i int, plain float64) size.Expr {
		if n.Sizes == nil || n.Sizes[i] == "" {
			return size.Of(plain)
		}
		return stated[i]
	}
	shape := follow(n, in, size.Fixed(nominal...), setting)
	for axis := range shape {
		shape[axis] = shape[axis].AsSize()
	}
	if !slices.Equal(shape.Ints(), nominal) {
		return nil, errVaries
	}
	return shape, nil
}

func axisIn(axis int, shape size.Shape) int { return (axis + len(shape)) % len(shape) }

// follow gives the shape of a node that fits its operands. An operation that it does not name keeps its operand's.
func follow(n *graph.Node, in []size.Shape, nominal size.Shape, setting func(int, float64) size.Expr) size.Shape {
	if n.Op == graph.Size {
		return nominal
	}
	x := slices.Clone(in[0])
	dims := func() (list size.Shape) {
		for i, d := range n.Dims {
			list = append(list, setting(i, float64(d)))
		}
		return list
	}
	switch n.Op {
	case graph.Conv, graph.ConvTranspose, graph.MaxPool, graph.AvgPool:
		for i := range x[2:] {
			x[2+i] = underWindow(n, i, x[2+i])
		}
		if n.Op.Weighted() {
			x[1] = nominal[1]
		}
	case graph.AddMM, graph.Linear, graph.LSTM, graph.GRU, graph.BatchNorm, graph.Affine:
		x[1] = nominal[1]
	case graph.GlobalAvgPool, graph.GlobalMaxPool:
		copy(x[2:], nominal[2:])
	case graph.Resize:
		for i := range x[2:] {
			if r := n.Resize; r.Sizes != nil {
				x[2+i] = setting(i, float64(r.Sizes[i]))
			} else {
				at := min(i, len(r.Factors)-1)
				x[2+i] = size.Apply("floor", rounded(wire.F32, size.Apply("*", x[2+i], setting(at, float64(r.Factors[at])))))
			}
		}
	case graph.PixelShuffle, graph.PixelUnshuffle:
		block := size.Of(n.Block)
		for i := 2; i < len(x); i++ {
			from, to := 1, i
			if n.Op == graph.PixelUnshuffle {
				from, to = i, 1
			}
			x[from], x[to] = x[from].Over(block), x[to].Times(block)
		}
	case graph.Concat:
		return joined(axisIn(n.Axis, x), in)
	case graph.Slice:
		for i, span := range n.Spans {
			axis := axisIn(span.Axis, x)
			x[axis] = spanned(x[axis], setting(2*i, float64(span.Start)), setting(2*i+1, float64(span.End)), span.Step)
		}
	case graph.Gather:
		x[axisIn(n.Axis, x)] = size.Of(len(n.Dims))
	case graph.Pad:
		count := len(n.Pad.Before)
		for i, tail := 0, x[len(x)-count:]; i < count; i++ {
			tail[i] = tail[i].Plus(setting(i, float64(n.Pad.Before[i]))).Plus(setting(count+i, float64(n.Pad.After[i])))
		}
	case graph.Reshape:
		return resolved(dims(), x)
	case graph.Expand:
		return broadcast(x, dims())
	case graph.Flatten:
		return append(x[:axisIn(n.Axis, x)], in[0][axisIn(n.Axis, x):].Product())
	case graph.Transpose:
		return wire.Permuted(x, n.Dims)
	case graph.ReduceSum, graph.ReduceMean, graph.ReduceMin, graph.ReduceMax, graph.ArgMax:
		axes, _ := graph.ResolveAxes(n.Dims, x.Ints())
		for _, axis := range slices.Backward(axes) {
			if x[axis] = one; n.Drop {
				x = slices.Delete(x, axis, axis+1)
			}
		}
	case graph.MatMul:
		b := in[1]
		return append(broadcast(x[:len(x)-2], b[:len(b)-2]), x[len(x)-2], b[len(b)-1])
	case graph.Take:
		return slices.Concat(x[:axisIn(n.Axis, x)], in[1], x[axisIn(n.Axis, x)+1:])
	case graph.Choose:
		for i := range x {
			x[i] = size.If(setting(0, float64(n.Axis)), in[1][i], x[i])
		}
	default:
		if n.Traits().Reach == op.Value {
			return broadcast(in[:len(n.Activations())]...)
		}
	}
	return x
}

func underWindow(n *graph.Node, i int, in size.Expr) size.Expr {
	w, a := n.Window, n.Window.Axis(i)
	stride, plus := size.Of(a.Stride), func(v int) size.Expr { return in.Plus(size.Of(v)) }
	switch transposed := n.Op == graph.ConvTranspose; {
	case transposed && w.Same != "":
		return in.Times(stride)
	case transposed:
		extra := slices.Concat(w.Extra, make([]int, len(w.Size)))[i]
		return plus(-1).Times(stride).Plus(size.Of(a.Reach() + extra - a.Before - a.After))
	case w.Same != "":
		return plus(a.Stride - 1).Over(stride)
	case !w.Ceil:
		return plus(a.Before + a.After - a.Reach() + a.Stride).Over(stride)
	}
	last := plus(a.Before + a.After - a.Reach() + a.Stride - 1).Over(stride)
	if a.Reach()-a.After >= a.Stride { // so that the last window starts inside the input
		return last.Plus(one)
	}
	return last.Plus(size.Less(last.Times(stride), plus(a.Before)))
}

// spanned counts the indices of a span. It leaves out the clamping that only an empty one needs.
func spanned(whole, start, end size.Expr, step int) size.Expr {
	lowest := size.Of(min(max(step, -1), 0))
	place := func(i size.Expr, below, above bool) size.Expr {
		fromEnd, fromStart := whole.Plus(i), i
		switch {
		case i.Is(graph.ToEnd) && above:
			return whole.Plus(lowest)
		case i.Is(-graph.ToEnd) && below:
			return lowest
		case below:
			fromEnd = size.Max(fromEnd, lowest)
		case above:
			fromStart = size.Min(i, whole.Plus(lowest))
		}
		return size.If(size.Less(i, zero), fromEnd, fromStart)
	}
	if step < 0 {
		start, end, step = end, start, -step
	}
	return place(end, false, true).Minus(place(start, true, false)).Plus(size.Of(step - 1)).Over(size.Of(step))
}

// joined takes a number for a size that all parts share, if any has one.
func joined(axis int, parts []size.Shape) size.Shape {
	shape := slices.Clone(parts[0])
	for _, part := range parts[1:] {
		for i, e := range part {
			if i == axis {
				shape[i] = shape[i].Plus(e)
			} else if !e.Varies() {
				shape[i] = e
			}
		}
	}
	return shape
}

// resolved replaces the 0s and the −1 of a reshape of x.
func resolved(dims, x size.Shape) size.Shape {
	shape := slices.Clone(dims)
	for i, e := range shape {
		if e.Is(0) && i < len(x) {
			shape[i] = x[i]
		}
	}
	if rest := slices.IndexFunc(shape, func(e size.Expr) bool { return e.Is(-1) }); rest >= 0 {
		shape[rest] = one
		shape[rest] = x.Product().Over(shape.Product())
	}
	return shape
}

func withRank(shape size.Shape, rank int) size.Shape {
	return append(size.Fixed(wire.Ones(rank-len(shape))...), shape...)
}

// broadcast takes shapes that do.
func broadcast(shapes ...size.Shape) (result size.Shape) {
	for _, shape := range shapes {
		result = withRank(result, len(shape))
		for i, e := range withRank(shape, len(result)) {
			switch old := result[i]; {
			case old.Is(1) || !e.Varies() && !e.Is(1):
				result[i] = e
			case old.Varies() && e.Varies():
				result[i] = size.Max(old, e)
			}
		}
	}
	return result
}
