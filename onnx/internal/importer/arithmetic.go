package importer

import (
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
	return func(c *call) *value {
		y := c.in[0]
		for _, next := range c.in[1:] {
			if next == nil {
				refusef("an input is missing")
			}
			next = c.helper("align").reshapeTo(next, c.aligned(next.shape, y.rank()))
			y = c.binary(op, y, next)
		}
		return y
	}
}

// binary places arithmetic, whose broadcasting stands in for an Expand of either operand.
func (c *call) binary(op graph.Op, a, b *value) *value {
	c.requireRanges(a.shape, b.shape)
	if a.expanded == nil && b.expanded == nil || c.notes.Version > 0 {
		return c.compute(op, graph.Attrs{}, a, b)
	}
	shape := must(size.Broadcast(a.shape, b.shape))
	y := c.compute(op, graph.Attrs{}, a.compact(), b.compact())
	return c.helper("expand").expand(y, shape)
}

func spellNeg(c *call) *value { return c.op("Mul", c.in[0], -1.0) }

// scaled gives x times a number, and keeps the codes of a constant.
func (c *call) scaled(x *value, factor float32) *value {
	switch {
	case factor == 1:
		return x
	case x.isFixed():
		a := c.Times(x.known, factor)
		return constant(a)
	}
	return c.op("Mul", x, float64(factor))
}

func buildMod(c *call) *value { return c.compute(modulo(c), graph.Attrs{}, c.in[:2]...) }

func modulo(c *call) graph.Op {
	if c.integer("fmod", 0) != 0 {
		return graph.FMod
	}
	return graph.Remainder
}

func buildShift(c *call) *value {
	op, known := map[string]graph.Op{"LEFT": graph.ShiftLeft, "RIGHT": graph.ShiftRight}[c.text("direction", "")]
	if !known {
		refusef("its direction must be LEFT or RIGHT")
	}
	return c.compute(op, graph.Attrs{}, c.in[:2]...)
}

func spellPow(c *call) *value {
	x, y := c.in[0], c.in[1]
	exponent, is := y.uniform()
	switch is = is && y.isFixed() && y.known.Len() == 1 && y.rank() <= x.rank() && c.notes.Version == 0; {
	case is && exponent == 1:
		return x
	case is && exponent == 2:
		return c.op("Mul", x, x)
	case is && exponent == 3:
		return c.op("Mul", c.op("Mul", x, x), x)
	case is && exponent == 0.5 && x.element.IsFloat():
		return c.op("Sqrt", x)
	}
	if x.element.IsFloat() || !y.element.IsFloat() {
		return c.node(graph.Pow, graph.Attrs{}, x, c.castTo(y, x.element))
	}
	power := c.node(graph.Pow, graph.Attrs{}, c.castTo(x, wire.F32), y)
	return c.castTo(c.op("Mul", power, 1+0x1p-20), x.element) // which may be just short
}

// extreme makes a Clip of the Max or Min of a tensor and a number, which is how some exporters clamp.
func extreme(op graph.Op) builder {
	return spelled(func(c *call) *value {
		y := c.in[0]
		for _, next := range c.in[1:] {
			if next == nil {
				refusef("an input is missing")
			}
			if y.isFixed() {
				y, next = next, y
			}
			switch bound, is := next.uniform(); {
			case is && next.isFixed() && op == graph.Maximum && bound == -math.MaxFloat32 && c.notes.Version > 0: // a fence
			case !is || y.isInteger() || !next.isFixed() || next.known.Len() > 1 || next.rank() > y.rank() || c.notes.Version > 0:
				y = c.node(op, graph.Attrs{}, y, next)
			case op == graph.Maximum:
				y = c.clip(y, bound, math.MaxFloat32)
			default:
				y = c.clip(y, -math.MaxFloat32, bound)
			}
		}
		return y
	})
}

func comparing(op graph.Op) builder {
	return spelled(func(c *call) *value { return c.node(op, graph.Attrs{}, c.in[0], c.in[1]) })
}

func spellWhere(c *call) *value {
	return c.node(graph.Where, graph.Attrs{}, c.in[0], c.in[1], c.in[2])
}
