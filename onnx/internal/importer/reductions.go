package importer

import (
	"errors"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// reducing imports a reduction, with an operator before it and one after. A Pow squares.
func reducing(op graph.Op, before, after string) builder {
	return spelled(func(r *recipe) *value {
		x := r.in[0]
		axes, err := r.list("axes", 1)
		if len(axes) == 0 && r.integer("noop_with_empty_axes", 0) == 0 {
			axes = wire.Sequence(0, x.rank())
		}
		if r.fail(err) {
			return nil
		}
		if axes, err = graph.ResolveAxes(axes, x.shape.Ints()); r.fail(err) {
			return nil
		}
		if before != "" {
			x = r.op(before, x, 2.0)
		}
		if len(axes) > 0 && r.err == nil {
			x = r.reduce(op, x, axes, r.integer("keepdims", 1) == 0)
		}
		if after != "" {
			x = r.op(after, x)
		}
		return x
	})
}

// reduce makes a global pooling of a mean or a maximum over the spatial axes, since that has an integer form.
func (r *recipe) reduce(op graph.Op, x *value, axes []int, drop bool) *value {
	pool, rank := map[graph.Op]graph.Op{graph.ReduceMean: graph.GlobalAvgPool, graph.ReduceMax: graph.GlobalMaxPool}[op], x.rank()
	apply := func(x *value) (*value, error) { return r.pool(pool, graph.Attrs{}, x) }
	var y *value
	switch pools := pool != "" && !x.isInteger() && rank > 2 && r.notes.Version == 0; {
	case op == graph.ReduceMean && !x.element.IsFloat():
		count := sized(x.element, size.Shape{wire.Permuted(x.shape, axes).Product()})
		return r.op("Div", r.reduce(graph.ReduceSum, x, axes, drop), count)
	case pools && slices.Equal(axes, wire.Sequence(2, rank)):
		y = r.keep(apply(x))
	case pools && rank > 3 && slices.Equal(axes, wire.Sequence(1, rank-1)):
		y = r.keep(r.channelsFirst(x, apply))
	default:
		return r.node(op, graph.Attrs{Dims: axes, Drop: drop}, x)
	}
	if drop {
		return r.op("Squeeze", y, axes)
	}
	return y
}

func spellArgMax(r *recipe) *value {
	x := r.in[0]
	axis, last := r.axis(r.integer("axis", 0), x), r.integer("select_last_index", 0) != 0
	if r.source.GetOp() == "ArgMin" {
		x = r.reversed(x)
	}
	if last {
		x = r.flip(x, axis)
	}
	y := r.node(graph.ArgMax, graph.Attrs{Dims: []int{axis}, Drop: r.integer("keepdims", 1) == 0}, x)
	if last && r.err == nil {
		return r.op("Sub", sized(wire.I64, size.Shape{x.shape[axis].Minus(one)}), y)
	}
	return y
}

func spellTopK(r *recipe) *value {
	x := r.in[0]
	axis := r.axis(r.integer("axis", -1), x)
	k, err := r.sizes("k", 1)
	if r.input(1) == nil {
		k = size.Fixed(r.integer("k", 0))
	}
	if r.fail(err) || len(k) != 1 {
		r.fail(errors.New("it needs one number of values to keep"))
		return nil
	}
	indices := r.node(graph.TopK, graph.Attrs{Axis: axis, Dims: k.Ints(), Sizes: k.Texts(), Ascending: r.integer("largest", 1) == 0}, x)
	r.more = []*value{indices}
	return r.index(graph.GatherElements, graph.Attrs{Axis: axis}, x, indices)
}

// reversed gives values in the opposite order. Negating integers would not do for the least, nor for unsigned ones.
func (r *recipe) reversed(x *value) *value {
	if !x.element.IsFloat() {
		return r.op("BitwiseNot", x)
	}
	return r.node(graph.Mul, graph.Attrs{}, x, constant(wire.Scalar(wire.F32, -1)))
}

func spellCumSum(r *recipe) *value {
	x := r.in[0]
	axes, err := r.list("axis", 1)
	if r.fail(err) || len(axes) != 1 {
		r.fail(errors.New("it needs one axis"))
		return nil
	}
	axis, backward := r.axis(axes[0], x), r.integer("reverse", 0) != 0
	if backward {
		x = r.flip(x, axis)
	}
	if r.integer("exclusive", 0) != 0 {
		x = r.op("Pad", x, []int{1, -1}, 0.0, []int{axis})
	}
	if x = r.node(graph.CumSum, graph.Attrs{Axis: axis}, x); backward {
		return r.flip(x, axis)
	}
	return x
}
