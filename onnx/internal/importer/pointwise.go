package importer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant/function"
)

// activation imports an operator that is a function of one value.
func activation(operator string) builder {
	return func(c *call) (*value, error) {
		if !c.in[0].element.IsFloat() {
			return spelled(func(r *recipe) *value { return r.integerFunction(operator, r.in[0]) })(c)
		}
		for _, f := range function.All {
			if o := f.ONNX; o.Name == operator && c.text(o.Variant[0], o.Variant[1]) == o.Variant[1] {
				return c.compute(graph.Op(f.Name), graph.Attrs{Alpha: c.float("alpha", o.Alpha), Beta: c.float("beta", o.Beta)}, c.in[0])
			}
		}
		return nil, errors.New("its attributes ask for a variant that is unknown")
	}
}

func (r *recipe) integerFunction(operator string, x *value) *value {
	switch signed := x.element.Integer().IsSigned(); {
	case operator == "Abs" && signed:
		return r.op("Max", x, r.op("Neg", x))
	case operator == "Sign" && signed:
		return r.op("Min", r.op("Max", x, -1.0), 1.0)
	case operator == "Sign":
		return r.op("Min", x, 1.0)
	case slices.Contains([]string{"Abs", "Floor", "Ceil", "Round"}, operator):
		return x
	}
	return r.castTo(r.op(operator, r.castTo(x, wire.F32)), x.element)
}

// clipBound gives the minimum of a Clip for 0 and its maximum for 1, or nil.
func (c *call) clipBound(which int) *value {
	if a := c.attribute([]string{"min", "max"}[which]); a != nil {
		return constant(wire.Scalar(c.in[0].element, float64(a.GetFloat())))
	}
	return c.input(1 + which)
}

func (c *call) clipLimits() (lo, hi float32, err error) {
	var errs [2]error
	lo, errs[0] = c.number(1, "minimum", c.float("min", -math.MaxFloat32))
	hi, errs[1] = c.number(2, "maximum", c.float("max", math.MaxFloat32))
	return lo, hi, errors.Join(errs[:]...)
}

func buildReLU(c *call) (*value, error) {
	if x := c.in[0]; x.isInteger() {
		return spelled(func(r *recipe) *value { return r.op("Max", x, 0.0) })(c)
	}
	return c.clip(c.in[0], 0, math.MaxFloat32)
}

func (c *call) clip(x *value, lo, hi float32) (*value, error) {
	finite := func(v float32) float32 { return min(max(v, -math.MaxFloat32), math.MaxFloat32) }
	bounds := &graph.Bounds{Lo: finite(min(lo, hi)), Hi: finite(hi)}
	if !(bounds.Lo <= bounds.Hi) {
		return nil, errors.New("a bound is NaN")
	}
	if x.isCodes() {
		return c.clipCodes(x, bounds)
	}
	return c.compute(graph.Clip, graph.Attrs{Clip: bounds}, x)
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

func spellSwish(r *recipe) *value {
	return r.op("Mul", r.in[0], r.op("Sigmoid", r.scaled(r.in[0], r.float("alpha", 1))))
}

func spellSELU(r *recipe) *value {
	return r.scaled(r.op("Elu", r.in[0], wire.FloatAttribute("alpha", r.float("alpha", 1.67326319))), r.float("gamma", 1.05070102))
}

func spellSoftsign(r *recipe) *value {
	return r.op("Div", r.in[0], r.op("Add", r.op("Abs", r.in[0]), 1.0))
}

func spellClip(r *recipe) *value {
	x, lo, hi := r.in[0], r.input(1), r.input(2)
	if x.isComputed() && !x.isInteger() && (lo == nil || lo.isFixed()) && (hi == nil || hi.isFixed()) {
		lo, hi, err := r.clipLimits()
		if r.fail(err) {
			return nil
		}
		return r.keep(r.clip(x, lo, hi))
	}
	for slot, name := range []string{"Max", "Min"} {
		if bound := r.clipBound(slot); bound != nil {
			x = r.op(name, x, bound)
		}
	}
	return x
}

func softmax(op graph.Op) builder {
	return spelled(func(r *recipe) *value {
		x := r.in[0]
		if r.integer("opset", r.opset) >= 13 {
			return r.keep(r.compute(op, graph.Attrs{Axis: r.integer("axis", -1)}, x))
		}
		// Older opsets normalize over all axes from this one on.
		first := 1
		if r.attribute("opset") != nil { // QLinearSoftmax, whose default is the last axis at every opset
			first = -1
		}
		axis := r.axis(r.integer("axis", first), x)
		rows := r.reshape(x, slices.Concat(x.shape[:axis], size.Shape{x.shape[axis:].Product()}))
		return r.reshape(r.node(op, graph.Attrs{Axis: axis}, rows), x.shape)
	})
}

func spellCastLike(r *recipe) *value {
	if like := r.in[1]; like.isConstant() && like.known.Scale == nil {
		return r.castTo(r.in[0], like.known.Element)
	}
	return r.castTo(r.in[0], r.in[1].element)
}

// cast takes no node between floats, nor yet for codes that may be on their way to index a table.
func (c *call) cast(x *value, to wire.Element) (*value, error) {
	switch codes := cmp.Or(x.widened, x); {
	case wire.Elements[to].Bits == 0:
		return nil, fmt.Errorf("a cast to %v is not supported", to)
	case wire.Elements[to].Bits == 4: // which the graph holds in bytes
		return spelled(func(r *recipe) *value {
			lowest := wire.Elements[to].Lo
			return r.op("Add", r.op("BitwiseAnd", r.op("Sub", r.castTo(x, wire.ElementOf(to.Integer())), lowest), 15.0), lowest)
		})(c)
	case x.element == to || x.element.IsFloat() && to.IsFloat():
		return x, nil
	case codes.isCodes() && (to == wire.I32 || to == wire.I64):
		return &value{node: codes.node, shape: x.shape, element: to, widened: codes}, nil
	default:
		return c.convert(codes, to)
	}
}

// convert places a cast. Codes become the numbers that they are in the file.
func (c *call) convert(x *value, to wire.Element) (_ *value, err error) {
	if x.isCodes() {
		if x, err = c.dequantize(x, constant(wire.Scalar(wire.F32, 1)), nil); err != nil || to.IsFloat() {
			return x, err
		}
	}
	return c.placeAs(to, graph.Cast, graph.Attrs{}, x)
}
