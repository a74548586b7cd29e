package importer

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// The QLinear operators are imported as the QDQ patterns that define them, so that there is one way
// from quantizers to integer nodes.

// dequantizedInput gives the input in a slot, whose scale and zero point follow it. Per-channel
// scales of a constant lie along axis.
func (c *call) dequantizedInput(slot, axis int) *value {
	x, scale, zero := c.input(slot), c.input(slot+1), c.input(slot+2)
	if x == nil || !scale.isConstant() || zero != nil && !zero.isConstant() {
		refusef("each operand needs a constant scale and zero point")
	}
	if !x.isConstant() {
		return c.helper("dequantize").dequantize(x, scale, zero)
	}
	fold := func(c *call, in []*wire.Array) *wire.Array { return c.dequantized(in, axis) }
	return c.with(x, scale, zero).run(operator{fold: fold})
}

// requantized builds the float operator and quantizes its result by the scale in a slot.
func (c *call) requantized(build builder, slot int, operands ...*value) *value {
	y := build(c.with(operands...))
	e := c.in[0].element
	if zero := c.input(slot + 1); zero != nil {
		e = c.codeElement(zero)
	}
	return c.helper("quantize").quantize(y, e, c.input(slot), c.input(slot+1))
}

// qlinear imports an operator whose operands each come with a scale and a zero point, followed by
// those of the result.
func qlinear(operands int, build builder) builder {
	return func(c *call) *value {
		in := make([]*value, operands)
		for i := range in {
			in[i] = c.dequantizedInput(3*i, -1)
		}
		return c.requantized(build, 3*operands, in...)
	}
}

func buildQLinearConcat(c *call) *value {
	var in []*value
	for slot := 2; slot < len(c.in); slot += 3 {
		part := c.dequantizedInput(slot, -1)
		in = append(in, part)
	}
	return c.requantized(buildConcat, 0, in...)
}

func buildQLinearWhere(c *call) *value {
	choose := func(values *call) *value {
		return spelled(spellWhere)(c.with(c.in[0], values.in[0], values.in[1]))
	}
	return qlinear(2, choose)(c.with(c.in[1:]...))
}

// layerInputs gives the input, the weight and the bias of a layer. The bias has no scale of its
// own: it is at that of the products.
func (c *call) layerInputs(weightAxis, biasSlot int, alpha float32) []*value {
	x := c.dequantizedInput(0, -1)
	weight := c.dequantizedInput(3, weightAxis)
	bias := c.fixed(c.input(biasSlot), "bias")
	sx := c.number(1, "scale", 0)
	if bias == nil {
		return []*value{x, weight}
	}
	scales := c.Times(c.in[4].known, sx*alpha)
	return []*value{x, weight, constant(c.dequantized([]*wire.Array{bias, scales}, -1))}
}

func buildQLinearConv(c *call) *value {
	in := c.layerInputs(0, 8, 1)
	return c.requantized(convolution(graph.Conv), 6, in...)
}

func buildQGemm(c *call) *value {
	in := c.layerInputs(int(wire.Truth(c.integer("transB", 0) == 0)), 6, c.float("alpha", 1))
	if c.input(7) == nil {
		return spelled(spellGemm)(c.with(in...))
	}
	return c.requantized(spelled(spellGemm), 7, in...)
}
