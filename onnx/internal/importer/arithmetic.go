package importer

import (
	"errors"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// aligned gives the shape of a second operand its place in a rank. Before opset 7, an attribute
// could put it elsewhere than at the end.
func (c *call) aligned(shape size.Shape, rank int) size.Shape {
	if axis := c.integer("axis", -1); c.opset < 7 && c.integer("broadcast", 0) != 0 && axis >= 0 {
		return slices.Concat(shape, withRank(nil, rank-axis-len(shape)))
	}
	return shape
}

func arithmetic(op graph.Op) builder {
	return func(c *call) (_ *value, err error) {
		y := c.in[0]
		for _, next := range c.in[1:] {
			if next == nil {
				return nil, errors.New("an input is missing")
			}
			if next, err = c.helper("align").reshapeTo(next, c.aligned(next.shape, y.rank())); err != nil {
				return nil, err
			}
			if e := y.element; e.IsCode() && op != graph.Div {
				y, err = spelled(func(r *recipe) *value { return r.wrapped(r.node(op, graph.Attrs{}, y, next), e) })(c)
			} else {
				y, err = c.binary(op, y, next)
			}
			if err != nil {
				return nil, err
			}
		}
		return y, nil
	}
}

// binary places arithmetic, whose broadcasting stands in for an Expand of either operand.
func (c *call) binary(op graph.Op, a, b *value) (*value, error) {
	if a.expanded == nil && b.expanded == nil || c.notes.Version > 0 {
		return c.compute(op, graph.Attrs{}, a, b)
	}
	if _, err := wire.Broadcast(a.shape.Ints(), b.shape.Ints()); err != nil {
		return nil, err
	}
	y, err := c.compute(op, graph.Attrs{}, a.compact(), b.compact())
	if err != nil {
		return nil, err
	}
	return c.helper("expand").expand(y, broadcast(a.shape, b.shape))
}

func spellNeg(r *recipe) *value { return r.op("Mul", r.in[0], -1.0) }

// scaled gives x times a number, and keeps the codes of a constant.
func (r *recipe) scaled(x *value, factor float32) *value {
	switch {
	case factor == 1 || r.err != nil:
		return x
	case x.isFixed():
		a, err := r.Times(x.known, factor)
		if r.fail(err) {
			return nil
		}
		return constant(a)
	}
	return r.op("Mul", x, float64(factor))
}

// truncated rounds toward zero.
func (r *recipe) truncated(x *value, to wire.Element) *value {
	apply := func(op graph.Op, operands ...*value) *value { return r.node(op, graph.Attrs{}, operands...) }
	return r.typed(apply(graph.Mul, apply(graph.Sign, x), apply(graph.RoundToFloor, apply(graph.Abs, x))), to)
}

// wrapped drops the bits that a narrow integer has no room for.
func (r *recipe) wrapped(x *value, to wire.Element) *value {
	limits := wire.Elements[to]
	return r.op("Add", r.op("Mod", r.op("Sub", x, limits.Lo), limits.Hi-limits.Lo+1), limits.Lo)
}

func spellDiv(r *recipe) *value {
	if r.in[0].element.IsFloat() {
		return r.keep(arithmetic(graph.Div)(r.call))
	}
	y := r.node(graph.Div, graph.Attrs{}, r.in[0], r.in[1])
	if r.err != nil {
		return nil
	}
	return r.truncated(y, y.element)
}

func spellMod(r *recipe) *value {
	a, b := r.in[0], r.in[1]
	times := r.node(graph.Div, graph.Attrs{}, a, b)
	if r.integer("fmod", 0) != 0 {
		times = r.truncated(times, wire.F32)
	} else {
		times = r.node(graph.RoundToFloor, graph.Attrs{}, times)
	}
	return r.node(graph.Sub, graph.Attrs{}, a, r.node(graph.Mul, graph.Attrs{}, times, b))
}

func spellPow(r *recipe) *value {
	x, y := r.in[0], r.in[1]
	exponent, is := y.uniform()
	switch is = is && y.isFixed() && y.known.Len() == 1 && y.rank() <= x.rank() && r.notes.Version == 0; {
	case is && exponent == 1:
		return x
	case is && exponent == 2:
		return r.op("Mul", x, x)
	case is && exponent == 3:
		return r.op("Mul", r.op("Mul", x, x), x)
	case is && exponent == 0.5 && x.element.IsFloat():
		return r.op("Sqrt", x)
	}
	power := r.node(graph.Pow, graph.Attrs{}, x, y)
	if x.element.Whole() != "" && y.element.Whole() != "" {
		return r.node(graph.RoundToEven, graph.Attrs{}, power)
	} else if x.element.Whole() != "" {
		return r.truncated(r.node(graph.Mul, graph.Attrs{}, power, constant(wire.Scalar(wire.F32, 1+0x1p-20))), x.element) // which may be just short
	}
	return power
}

// extreme makes a Clip of the Max or Min of a tensor and a number, which is how some exporters clamp.
func extreme(op graph.Op) builder {
	return spelled(func(r *recipe) *value {
		y := r.in[0]
		for _, next := range r.in[1:] {
			if next == nil || r.err != nil {
				r.fail(errors.New("an input is missing"))
				return nil
			}
			if y.isFixed() {
				y, next = next, y
			}
			switch bound, is := next.uniform(); {
			case is && next.isFixed() && op == graph.Maximum && bound == -math.MaxFloat32 && r.notes.Version > 0: // a fence
			case !is || !next.isFixed() || next.known.Len() > 1 || next.rank() > y.rank() || r.notes.Version > 0:
				y = r.node(op, graph.Attrs{}, y, next)
			case op == graph.Maximum:
				y = r.keep(r.clip(y, bound, math.MaxFloat32))
			default:
				y = r.keep(r.clip(y, -math.MaxFloat32, bound))
			}
		}
		return y
	})
}

func comparing(op graph.Op) builder {
	return spelled(func(r *recipe) *value { return r.typed(r.node(op, graph.Attrs{}, r.in[0], r.in[1]), wire.Bool) })
}

func spellWhere(r *recipe) *value {
	return r.node(graph.Where, graph.Attrs{}, r.in[0], r.in[1], r.in[2])
}
