package importer

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// reducing imports a reduction, with an operator before it and one after. A Pow squares.
func reducing(op graph.Op, before, after string) builder {
	return spelled(func(c *call) *value {
		x := c.in[0]
		axes := c.list("axes", 1)
		if len(axes) == 0 && c.integer("noop_with_empty_axes", 0) == 0 {
			axes = wire.Sequence(0, x.rank())
		}
		axes = must(graph.ResolveAxes(axes, x.shape.Ints()))
		if before != "" {
			x = c.op(before, x, 2.0)
		}
		if len(axes) > 0 {
			x = c.reduce(op, x, axes, c.integer("keepdims", 1) == 0)
		}
		if after != "" {
			x = c.op(after, x)
		}
		return x
	})
}

// reduce makes a global pooling of a mean or a maximum over the spatial axes, since that has an integer form.
func (c *call) reduce(op graph.Op, x *value, axes []int, drop bool) *value {
	pool, rank := map[graph.Op]graph.Op{graph.ReduceMean: graph.GlobalAvgPool, graph.ReduceMax: graph.GlobalMaxPool}[op], x.rank()
	apply := func(x *value) *value { return c.pool(pool, graph.Attrs{}, x) }
	var y *value
	switch pools := pool != "" && !x.isInteger() && rank > 2 && c.notes.Version == 0; {
	case op == graph.ReduceMean && !x.element.IsFloat():
		count := sized(x.element, size.Shape{wire.Permuted(x.shape, axes).Product()})
		return c.op("Div", c.reduce(graph.ReduceSum, x, axes, drop), count)
	case pools && slices.Equal(axes, wire.Sequence(2, rank)):
		y = apply(x)
	case pools && rank > 3 && slices.Equal(axes, wire.Sequence(1, rank-1)):
		y = c.channelsFirst(x, apply)
	default:
		return c.node(op, graph.Attrs{Dims: axes, Drop: drop}, x)
	}
	if drop {
		return c.op("Squeeze", y, axes)
	}
	return y
}

func spellArgMax(c *call) *value {
	x := c.in[0]
	axis, last := c.axis(c.integer("axis", 0), x), c.integer("select_last_index", 0) != 0
	if c.source.GetOp() == "ArgMin" {
		x = c.reversed(x)
	}
	if last {
		x = c.flip(x, axis)
	}
	y := c.node(graph.ArgMax, graph.Attrs{Dims: []int{axis}, Drop: c.integer("keepdims", 1) == 0}, x)
	if last {
		return c.op("Sub", sized(wire.I64, size.Shape{x.shape[axis].Minus(one)}), y)
	}
	return y
}

func spellTopK(c *call) *value {
	x := c.in[0]
	axis := c.axis(c.integer("axis", -1), x)
	k := c.sizes("k", 1)
	if c.input(1) == nil {
		k = size.Fixed(c.integer("k", 0))
	}
	if len(k) != 1 {
		refusef("it needs one number of values to keep")
	}
	indices := c.node(graph.TopK, graph.Attrs{Axis: axis, Dims: k.Ints(), Sizes: k.Texts(), Ascending: c.integer("largest", 1) == 0}, x)
	c.more = []*value{indices}
	return c.index(graph.GatherElements, graph.Attrs{Axis: axis}, x, indices)
}

// reversed gives values in the opposite order. Negating integers would not do for the least, nor for unsigned ones.
func (c *call) reversed(x *value) *value {
	if !x.element.IsFloat() {
		return c.op("BitwiseNot", x)
	}
	return c.node(graph.Mul, graph.Attrs{}, x, constant(wire.Scalar(wire.F32, -1)))
}

func spellCumSum(c *call) *value {
	x := c.in[0]
	axes := c.list("axis", 1)
	if len(axes) != 1 {
		refusef("it needs one axis")
	}
	axis, backward := c.axis(axes[0], x), c.integer("reverse", 0) != 0
	if backward {
		x = c.flip(x, axis)
	}
	if c.integer("exclusive", 0) != 0 {
		x = c.op("Pad", x, []int{1, -1}, 0.0, []int{axis})
	}
	if x = c.node(graph.CumSum, graph.Attrs{Axis: axis}, x); backward {
		return c.flip(x, axis)
	}
	return x
}
