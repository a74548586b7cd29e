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
		return slices.Concat(shape, ones(rank-axis-len(shape)))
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
			if y, err = c.binary(op, y, next); err != nil {
				return nil, err
			}
		}
		return y, nil
	}
}

// binary places arithmetic, whose broadcasting stands in for an Expand of either operand.
func (c *call) binary(op graph.Op, a, b *value) (*value, error) {
	c.requireRanges(a.shape, b.shape)
	if a.expanded == nil && b.expanded == nil || c.notes.Version > 0 {
		return c.compute(op, graph.Attrs{}, a, b)
	}
	shape, err := size.Broadcast(a.shape, b.shape)
	if err != nil {
		return nil, err
	}
	y, err := c.compute(op, graph.Attrs{}, a.compact(), b.compact())
	if err != nil {
		return nil, err
	}
	return c.helper("expand").expand(y, shape)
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

func buildMod(c *call) (*value, error) { return c.compute(modulo(c), graph.Attrs{}, c.in[:2]...) }

func modulo(c *call) graph.Op {
	if c.integer("fmod", 0) != 0 {
		return graph.FMod
	}
	return graph.Remainder
}

func buildShift(c *call) (*value, error) {
	op, known := map[string]graph.Op{"LEFT": graph.ShiftLeft, "RIGHT": graph.ShiftRight}[c.text("direction", "")]
	if !known {
		return nil, errors.New("its direction must be LEFT or RIGHT")
	}
	return c.compute(op, graph.Attrs{}, c.in[:2]...)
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
	if x.element.IsFloat() || !y.element.IsFloat() {
		return r.node(graph.Pow, graph.Attrs{}, x, r.castTo(y, x.element))
	}
	power := r.node(graph.Pow, graph.Attrs{}, r.castTo(x, wire.F32), y)
	return r.castTo(r.op("Mul", power, 1+0x1p-20), x.element) // which may be just short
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
			case !is || y.isInteger() || !next.isFixed() || next.known.Len() > 1 || next.rank() > y.rank() || r.notes.Version > 0:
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
	return spelled(func(r *recipe) *value { return r.node(op, graph.Attrs{}, r.in[0], r.in[1]) })
}

func spellWhere(r *recipe) *value {
	return r.node(graph.Where, graph.Attrs{}, r.in[0], r.in[1], r.in[2])
}
