package importer

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/function"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// activation imports an operator that is a function of one value.
func activation(operator string) builder {
	return func(c *call) (*value, error) {
		for _, f := range function.All {
			if o := f.ONNX; o.Name == operator && c.text(o.Variant[0], o.Variant[1]) == o.Variant[1] {
				return c.compute(graph.Op(f.Name), graph.Attrs{Alpha: c.float("alpha", o.Alpha), Beta: c.float("beta", o.Beta)}, c.in[0])
			}
		}
		return nil, errors.New("its attributes ask for a variant that is unknown")
	}
}

func buildSwish(c *call) (*value, error) {
	scaled, err := c.helper("alpha").scaled(c.in[0], c.float("alpha", 1))
	if err != nil {
		return nil, err
	}
	gate, err := c.helper("sigmoid").compute(graph.Sigmoid, graph.Attrs{}, scaled)
	if err != nil {
		return nil, err
	}
	return c.compute(graph.Mul, graph.Attrs{}, c.in[0], gate)
}

func (c *call) clipLimits() (lo, hi float32, err error) {
	var errs [2]error
	lo, errs[0] = c.number(1, "minimum", c.float("min", -math.MaxFloat32))
	hi, errs[1] = c.number(2, "maximum", c.float("max", math.MaxFloat32))
	return lo, hi, errors.Join(errs[:]...)
}

func buildClip(c *call) (*value, error) {
	lo, hi, err := c.clipLimits()
	if err != nil {
		return nil, err
	}
	return c.clip(c.in[0], lo, hi)
}

func buildReLU(c *call) (*value, error) { return c.clip(c.in[0], 0, math.MaxFloat32) }

func (c *call) clip(x *value, lo, hi float32) (*value, error) {
	finite := func(v float32) float32 { return min(max(v, -math.MaxFloat32), math.MaxFloat32) }
	bounds := &graph.Bounds{Lo: finite(min(lo, hi)), Hi: finite(hi)}
	if !(bounds.Lo <= bounds.Hi) {
		return nil, errors.New("a bound is NaN")
	}
	if x.element.IsCode() {
		return c.clipCodes(x, bounds)
	}
	return c.compute(graph.Clip, graph.Attrs{Clip: bounds}, x)
}

// buildExtreme imports the Max or Min of a tensor and a number, which is how some exporters clamp.
func buildExtreme(c *call) (*value, error) {
	slot := int(wire.Truth(!c.in[0].isConstant()))
	if len(c.in) != 2 || c.in[1] == nil || c.in[slot].rank() > c.in[1-slot].rank() {
		return nil, errors.New("it is supported for one tensor and one number")
	}
	bound, err := c.number(slot, "bound", float32(math.NaN()))
	if err != nil {
		return nil, err
	}
	if c.source.GetOp() == "Max" {
		return c.clip(c.in[1-slot], bound, math.MaxFloat32)
	}
	return c.clip(c.in[1-slot], -math.MaxFloat32, bound)
}

func softmax(op graph.Op) builder {
	return func(c *call) (*value, error) {
		x := c.in[0]
		if c.integer("opset", c.opset) >= 13 {
			return c.compute(op, graph.Attrs{Axis: c.integer("axis", -1)}, x)
		}
		// Older opsets normalize over all axes from this one on.
		axis, err := graph.ResolveAxis(c.integer("axis", 1), x.shapes[nominal])
		if err != nil {
			return nil, err
		}
		if axis == x.rank()-1 {
			return c.compute(op, graph.Attrs{Axis: axis}, x)
		}
		y, err := c.helper("flatten").move(graph.Flatten, graph.Attrs{Axis: axis}, x)
		if err == nil {
			y, err = c.compute(op, graph.Attrs{Axis: axis}, y)
		}
		if err != nil {
			return nil, err
		}
		return c.helper("reshape").reshapeTo(y, func(p probe) ([]int, error) { return x.shapes[p], nil })
	}
}

func buildIdentity(c *call) (*value, error) { return c.in[0], nil }

// buildDropout keeps dropout for fine-tuning, which a quantized model is past.
func buildDropout(c *call) (*value, error) {
	rate, err := c.dropoutRate()
	if err != nil || c.quantized {
		return c.in[0], err
	}
	return c.compute(graph.Dropout, graph.Attrs{Alpha: rate}, c.in[0])
}

func foldDropout(c *call, in []*wire.Array) (*wire.Array, error) {
	_, err := c.dropoutRate()
	return in[0], err
}

func (c *call) dropoutRate() (float32, error) {
	rate, rateErr := c.number(1, "ratio", c.float("ratio", 0.5))
	training, modeErr := c.number(2, "training mode", 0)
	if training != 0 && rate != 0 {
		return 0, errors.New("it drops values at random in inference too; export the model in evaluation mode")
	}
	return rate, errors.Join(rateErr, modeErr)
}

func buildCast(c *call) (*value, error) { return c.cast(c.in[0], wire.Element(c.integer("to", 0))) }

func buildCastLike(c *call) (*value, error) {
	like := c.in[1]
	if like.isConstant() {
		return c.cast(c.in[0], like.known[nominal].Element)
	}
	if c.in[0].isConstant() {
		return c.with(c.in[0], constant(wire.Scalar(like.element, 0))).run(operator{fold: foldCast})
	}
	return c.cast(c.in[0], like.element)
}

func (c *call) cast(x *value, to wire.Element) (*value, error) {
	switch {
	case x.element == to || x.element.IsFloat() && to.IsFloat():
		return x, nil
	case x.element.IsCode() && to.IsFloat():
		return c.dequantize(x, constant(wire.Scalar(wire.F32, 1)), nil)
	case x.element.IsCode() && (to == wire.I32 || to == wire.I64):
		index := *x
		index.widened = true
		return &index, nil
	}
	return nil, fmt.Errorf("a cast of a computed tensor from %v to %v is not supported", x.element, to)
}

// aligned gives the shape of a second operand its place in a rank. Before opset 7, an attribute
// could put it elsewhere than at the end.
func (c *call) aligned(shape []int, rank int) []int {
	if axis := c.integer("axis", -1); c.opset < 7 && c.integer("broadcast", 0) != 0 && axis >= 0 {
		return slices.Concat(shape, wire.Ones(rank-axis-len(shape)))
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
			if rank := y.rank(); len(c.aligned(next.shapes[nominal], rank)) != next.rank() {
				next, err = c.helper("align").reshapeTo(next, func(p probe) ([]int, error) { return c.aligned(next.shapes[p], rank), nil })
				if err != nil {
					return nil, err
				}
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
	y, err := c.compute(op, graph.Attrs{}, a.compact(), b.compact())
	if err != nil || a.expanded == nil && b.expanded == nil {
		return y, err
	}
	return c.expand(y, func(p probe) ([]int, error) { return wire.Broadcast(a.shapes[p], b.shapes[p]) })
}

// compact gives what v was before an Expand.
func (v *value) compact() *value {
	if v.expanded != nil {
		return v.expanded
	}
	return v
}

func buildExpand(c *call) (*value, error) {
	if err := c.settings(); err != nil {
		return nil, err
	}
	return c.expand(c.in[0], func(p probe) ([]int, error) { return wire.Broadcast(c.in[0].shapes[p], c.in[1].known[p].Ints()) })
}

func (c *call) expand(x *value, to func(probe) ([]int, error)) (*value, error) {
	s, err := c.shapesAtProbes(to)
	if err != nil || c.always(func(p probe) bool { return slices.Equal(s[p], x.shapes[p]) }) {
		return x, err
	}
	return &value{shapes: s, node: x.node, element: x.element, expanded: x.compact()}, graph.CheckShape(s[nominal])
}

func buildNeg(c *call) (*value, error) { return c.scaled(c.in[0], -1) }

// scaled gives x times a number.
func (c *call) scaled(x *value, factor float32) (*value, error) {
	if factor == 1 {
		return x, nil
	}
	if x.isConstant() {
		return c.constantAtProbes(func(p probe) (*wire.Array, error) { return c.Times(x.known[p], factor) })
	}
	return c.binary(graph.Mul, x, constant(wire.Scalar(wire.F32, float64(factor))))
}
