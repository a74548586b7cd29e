package importer

import (
	"cmp"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant/function"
)

// activation imports an operator that is a function of one value.
func activation(operator string) builder {
	return func(c *call) *value {
		if !c.in[0].element.IsFloat() {
			return c.spell(func() *value { return c.integerFunction(operator, c.in[0]) })
		}
		at := slices.IndexFunc(function.All, func(f function.Function) bool {
			return f.ONNX.Name == operator && c.text(f.ONNX.Variant[0], f.ONNX.Variant[1]) == f.ONNX.Variant[1]
		})
		if at < 0 {
			refusef("its attributes ask for a variant that is unknown")
		}
		f := function.All[at]
		return c.compute(graph.Op(f.Name), graph.Attrs{Alpha: c.float("alpha", f.ONNX.Alpha), Beta: c.float("beta", f.ONNX.Beta)}, c.in[0])
	}
}

func (c *call) integerFunction(operator string, x *value) *value {
	switch signed := x.element.Integer().IsSigned(); {
	case operator == "Abs" && signed:
		return c.op("Max", x, c.op("Neg", x))
	case operator == "Sign" && signed:
		return c.op("Min", c.op("Max", x, -1.0), 1.0)
	case operator == "Sign":
		return c.op("Min", x, 1.0)
	case slices.Contains([]string{"Abs", "Floor", "Ceil", "Round"}, operator):
		return x
	}
	return c.castTo(c.op(operator, c.castTo(x, wire.F32)), x.element)
}

// clipBound gives the minimum of a Clip for 0 and its maximum for 1, or nil.
func (c *call) clipBound(which int) *value {
	if a := c.attribute([]string{"min", "max"}[which]); a != nil {
		return constant(wire.Scalar(c.in[0].element, float64(a.GetFloat())))
	}
	return c.input(1 + which)
}

func buildReLU(c *call) *value {
	if x := c.in[0]; x.isInteger() {
		return c.spell(func() *value { return c.op("Max", x, 0.0) })
	}
	return c.clip(c.in[0], 0, math.MaxFloat32)
}

func (c *call) clip(x *value, lo, hi float32) *value {
	finite := func(v float32) float32 { return min(max(v, -math.MaxFloat32), math.MaxFloat32) }
	bounds := &graph.Bounds{Lo: finite(min(lo, hi)), Hi: finite(hi)}
	if !(bounds.Lo <= bounds.Hi) {
		refusef("a bound is NaN")
	}
	if x.isCodes() {
		return c.clipCodes(x, bounds)
	}
	return c.compute(graph.Clip, graph.Attrs{Clip: bounds}, x)
}

func buildIdentity(c *call) *value { return c.in[0] }

// buildDropout keeps dropout for fine-tuning, which a quantized model is past.
func buildDropout(c *call) *value {
	rate := c.dropoutRate()
	if c.quantized {
		return c.in[0]
	}
	return c.compute(graph.Dropout, graph.Attrs{Alpha: rate}, c.in[0])
}

func foldDropout(c *call, in []*wire.Array) *wire.Array {
	c.dropoutRate()
	return in[0]
}

func (c *call) dropoutRate() float32 {
	rate := c.number(1, "ratio", c.float("ratio", 0.5))
	training := c.number(2, "training mode", 0)
	if training != 0 && rate != 0 {
		refusef("it drops values at random in inference too; export the model in evaluation mode")
	}
	return rate
}

func buildCast(c *call) *value { return c.cast(c.in[0], wire.Element(c.integer("to", 0))) }

func spellSwish(c *call) *value {
	return c.op("Mul", c.in[0], c.op("Sigmoid", c.scaled(c.in[0], c.float("alpha", 1))))
}

func spellSELU(c *call) *value {
	return c.scaled(c.op("Elu", c.in[0], wire.FloatAttribute("alpha", c.float("alpha", 1.67326319))), c.float("gamma", 1.05070102))
}

func spellSoftsign(c *call) *value {
	return c.op("Div", c.in[0], c.op("Add", c.op("Abs", c.in[0]), 1.0))
}

func spellClip(c *call) *value {
	x, lo, hi := c.in[0], c.input(1), c.input(2)
	if x.isComputed() && !x.isInteger() && (lo == nil || lo.isFixed()) && (hi == nil || hi.isFixed()) {
		return c.clip(x, c.number(1, "minimum", c.float("min", -math.MaxFloat32)), c.number(2, "maximum", c.float("max", math.MaxFloat32)))
	}
	for slot, name := range []string{"Max", "Min"} {
		if bound := c.clipBound(slot); bound != nil {
			x = c.op(name, x, bound)
		}
	}
	return x
}

func softmax(op graph.Op) builder {
	return spelled(func(c *call) *value {
		x := c.in[0]
		if c.integer("opset", c.opset) >= 13 {
			return c.compute(op, graph.Attrs{Axis: c.integer("axis", -1)}, x)
		}
		// Older opsets normalize over all axes from this one on.
		first := 1
		if c.attribute("opset") != nil { // QLinearSoftmax, whose default is the last axis at every opset
			first = -1
		}
		axis := c.axis(c.integer("axis", first), x)
		rows := c.reshape(x, slices.Concat(x.shape[:axis], size.Shape{x.shape[axis:].Product()}))
		return c.reshape(c.node(op, graph.Attrs{Axis: axis}, rows), x.shape)
	})
}

func spellCastLike(c *call) *value {
	if like := c.in[1]; like.isConstant() && like.known.Scale == nil {
		return c.castTo(c.in[0], like.known.Element)
	}
	return c.castTo(c.in[0], c.in[1].element)
}

// cast takes no node between floats, nor yet for codes that may be on their way to index a table.
func (c *call) cast(x *value, to wire.Element) *value {
	if wire.Elements[to].Bits == 0 {
		refusef("a cast to %v is not supported", to)
	}
	switch codes := cmp.Or(x.widened, x); {
	case wire.Elements[to].Bits == 4: // which the graph holds in bytes
		return c.spell(func() *value {
			lowest := wire.Elements[to].Lo
			return c.op("Add", c.op("BitwiseAnd", c.op("Sub", c.castTo(x, wire.ElementOf(to.Integer())), lowest), 15.0), lowest)
		})
	case x.element == to || x.element.IsFloat() && to.IsFloat():
		return x
	case codes.isCodes() && (to == wire.I32 || to == wire.I64):
		return &value{node: codes.node, shape: x.shape, element: to, widened: codes}
	default:
		return c.convert(codes, to)
	}
}

// convert places a cast. Codes become the numbers that they are in the file.
func (c *call) convert(x *value, to wire.Element) *value {
	if x.isCodes() {
		if x = c.dequantize(x, constant(wire.Scalar(wire.F32, 1)), nil); to.IsFloat() {
			return x
		}
	}
	return c.placeAs(to, graph.Cast, graph.Attrs{}, x)
}
