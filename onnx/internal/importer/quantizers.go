package importer

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant"
)

// toCode gives the graph's unsigned code for an integer of the file, saturated to its type.
func toCode(e wire.Element, v float64) uint8 {
	return uint8(min(max(v, wire.Elements[e].Lo), wire.Elements[e].Hi) + 128*wire.Truth(e.IsSigned()))
}

func paramsFor(e wire.Element, scale float32, zero float64) quant.Params {
	return quant.Params{Scale: scale, Zero: toCode(e, zero), Lo: toCode(e, math.Inf(-1)), Hi: toCode(e, math.Inf(1))}
}

func sameGrid(a, b quant.Params) bool { return a.Scale == b.Scale && a.Zero == b.Zero }

// covering gives the parameters of the first node, with room for the codes of all.
func covering(nodes []*graph.Node) *quant.Params {
	p := *nodes[0].Codes
	for _, n := range nodes {
		p.Lo, p.Hi = min(p.Lo, n.Codes.Lo), max(p.Hi, n.Codes.Hi)
	}
	return &p
}

// rawCodes gives parameters for codes that get their scale from whatever dequantizes them first.
// The nodes that move these codes in the meantime share the pointer.
func (im *importer) rawCodes(e wire.Element) *quant.Params {
	p := paramsFor(e, 1, 0)
	im.unscaled[&p] = true
	return &p
}

// settle gives the parameters of x for good.
func (im *importer) settle(x *value) *quant.Params {
	delete(im.unscaled, x.node.Codes)
	return x.node.Codes
}

// reinterpret gives the codes of x the scale and zero point of p.
func (c *call) reinterpret(x *value, p quant.Params) *value {
	if c.unscaled[x.node.Codes] {
		x.node.Codes.Scale, x.node.Codes.Zero = p.Scale, p.Zero
	}
	if sameGrid(*c.settle(x), p) {
		return x
	}
	p.Lo, p.Hi = 0, math.MaxUint8
	return c.helper("rescale").mapCodes(x, wire.ArrayOf(wire.U8, wire.Sequence(0, 256)).Data, x.element, &p)
}

func tableParam(codes []uint8) *graph.Node {
	return &graph.Node{Op: graph.Param, Value: &graph.Tensor{DType: graph.U8, Shape: []int{len(codes)}, Uint8s: codes}}
}

func (c *call) mapCodes(x *value, table []uint8, e wire.Element, p *quant.Params) *value {
	y := c.place(graph.Lookup, graph.Attrs{}, x, &value{node: c.graph.Add(tableParam(table))})
	y.element, y.node.Codes = e, p
	return y
}

// table imports a Gather from 256 codes. A negative index counts from the end.
func (c *call) table(a *wire.Array, index *value) *value {
	codes := make([]uint8, 256)
	for i := range codes {
		codes[i] = toCode(a.Element, a.At(int(uint8(i)-toCode(index.element, 0))))
	}
	p := c.rawCodes(a.Element)
	p.Lo, p.Hi = slices.Min(codes), slices.Max(codes)
	return c.mapCodes(index, codes, a.Element, p)
}

// storedTable gives a constant of bytes as raw codes.
func (c *call) storedTable(a *wire.Array) *value {
	check(graph.CheckShape(a.Shape))
	c.Spend(int64(a.Len()))
	n := c.graph.Add(&graph.Node{Name: c.name + ".table", Op: graph.Param, Value: codesOf(a), Codes: c.rawCodes(a.Element)})
	return &value{node: n, shape: size.Fixed(a.Shape...), element: a.Element}
}

func codesOf(a *wire.Array) *graph.Tensor {
	t := &graph.Tensor{DType: graph.U8, Shape: wire.WithRank(a.Shape, 1), Uint8s: make([]uint8, a.Len())}
	for i := range t.Uint8s {
		t.Uint8s[i] = toCode(a.Element, a.At(i))
	}
	return t
}

// clipCodes gives raw codes new limits, which is how files state widths under 8 bits.
func (c *call) clipCodes(x *value, bounds *graph.Bounds) *value {
	p := *c.settle(x)
	lo, hi := bounds.Limits()
	p.Lo, p.Hi = toCode(x.element, float64(lo)), toCode(x.element, float64(hi))
	if x.node.Type().IsPerChannel() {
		return c.narrowChannels(x, p.Lo, p.Hi)
	}
	y := c.move(graph.Quantize, graph.Attrs{}, x)
	y.node.Codes = &p
	return y
}

// activationParams reads the one scale and zero point of a computed tensor.
func (c *call) activationParams(e wire.Element, scale, zero *value) quant.Params {
	if !e.IsCode() {
		refusef("activations of %v are not supported; quantize them to 8 bits or fewer", e)
	}
	settings := c.with(scale, zero)
	var s, z float32
	if err := wire.Try(func() { s, z = settings.number(0, "scale", 0), settings.number(1, "zero point", 0) }); err != nil {
		refusef("activations are quantized per tensor: %w", err)
	}
	check(quant.ValidateScale(s))
	return paramsFor(e, s, float64(z))
}

// codeElement gives the type that a QuantizeLinear gives.
func (c *call) codeElement(zero *value) wire.Element {
	if zero.isConstant() {
		return zero.known.Element
	}
	if e := wire.Element(c.integer("output_dtype", 0)); e != 0 {
		return e
	}
	return wire.U8
}

func buildQuantize(c *call) *value {
	return c.quantize(c.in[0], c.codeElement(c.input(2)), c.in[1], c.input(2))
}

func (c *call) quantize(x *value, e wire.Element, scale, zero *value) *value {
	if manyScales(scale) {
		return c.quantizeTo(x, e, c.channelType(x, e, scale, zero))
	}
	return c.quantizeTo(x, e, graph.Type{Codes: new(c.activationParams(e, scale, zero))})
}

func (c *call) quantizeTo(x *value, e wire.Element, t graph.Type) *value {
	y := c.compute(graph.Quantize, graph.Attrs{}, x)
	y.element = e
	y.node.SetType(t)
	return y
}

func buildDequantize(c *call) *value { return c.dequantize(c.in[0], c.in[1], c.input(2)) }

func (c *call) dequantize(x, scale, zero *value) *value {
	if !x.isComputed() {
		refusef("its input must be a computed tensor of codes, or a constant with a constant scale")
	}
	if x.isInteger() || manyScales(scale) && x.isCodes() && !x.node.Type().IsPerChannel() {
		return c.spell(func() *value { return c.dequantizeInFloats(x, scale, zero) })
	}
	if manyScales(scale) || x.node.Type().IsPerChannel() && scale.isConstant() {
		return c.dequantizeChannels(x, scale, zero)
	}
	return c.place(graph.Dequantize, graph.Attrs{}, c.reinterpret(x, c.activationParams(x.element, scale, zero)))
}

// dequantizeInFloats serves integers that were computed, and codes that get their scales along an axis only here.
func (c *call) dequantizeInFloats(x, scale, zero *value) *value {
	along := func(v *value) *value {
		if graph.Elements(v.shape.Ints()) > 1 && c.integer("block_size", 0) == 0 && v.rank() == 1 {
			return c.reshape(v, slices.Concat(v.shape, ones(x.rank()-1-c.axis(c.integer("axis", 1), x))))
		}
		return c.reshape(v, nil)
	}
	y := c.castTo(x, wire.F32)
	if zero != nil {
		y = c.op("Sub", y, along(c.castTo(zero, wire.F32)))
	}
	return c.op("Mul", y, along(scale))
}

// grid shapes the scale and the zero point of a constant so that they broadcast to it.
func (c *call) grid(in []*wire.Array, axis int) (scale, zero *wire.Array) {
	shape := in[0].Shape
	fit := func(part *wire.Array) *wire.Array {
		if part.Len() == 1 {
			return c.Reshape(part, wire.Ones(len(shape)))
		}
		axis := must(graph.ResolveAxis(axis, shape))
		if c.integer("block_size", 0) != 0 || part.Len() != shape[axis] {
			refusef("scales and zero points of shape %v are neither one per tensor nor one per index of axis %d of %v",
				part.Shape, axis, shape)
		}
		return c.Reshape(part, slices.Concat(wire.Ones(axis), shape[axis:axis+1], wire.Ones(len(shape)-axis-1)))
	}
	if zero = wire.Scalar(wire.U8, 0); len(in) > 2 && in[2] != nil {
		zero = in[2]
	}
	if in[1] == nil || in[1].Scale != nil || zero.Scale != nil {
		refusef("it needs a plain scale and zero point")
	}
	return fit(in[1]), fit(zero)
}

func foldQuantize(c *call, in []*wire.Array) *wire.Array {
	scale, zero := c.grid(in, c.integer("axis", 1))
	e := c.codeElement(c.input(2))
	if _, known := wire.Elements[e]; !known || e.IsFloat() {
		refusef("codes of %v are not supported", e)
	}
	quantize := func(x []float64) float64 { return math.RoundToEven(float64(float32(x[0])/float32(x[1]))) + x[2] }
	return c.Combine(e, quantize, in[0], scale, zero)
}

func foldDequantize(c *call, in []*wire.Array) *wire.Array {
	return c.dequantized(in, c.integer("axis", 1))
}

func (c *call) dequantized(in []*wire.Array, axis int) *wire.Array {
	a := *in[0]
	if a.Element.IsFloat() || a.Scale != nil {
		refusef("its input is not of integers")
	}
	a.Scale, a.Zero = c.grid(in, axis)
	return &a
}
