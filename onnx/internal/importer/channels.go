package importer

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// This file is about activations with a scale and a zero point for each channel.

func manyScales(scale *value) bool { return scale.isConstant() && scale.known.Len() > 1 }

// channelType reads the scales and zero points of a computed tensor x.
func (c *call) channelType(x *value, e wire.Element, scale, zero *value) graph.Type {
	scales, shape := scale.known, x.shape.Ints()
	zeros := wire.ArrayOf(wire.U8, make([]uint8, scales.Len()), scales.Len())
	if zero != nil {
		zeros = c.fixed(zero, "zero point")
	}
	axis, _ := graph.ResolveAxis(c.integer("axis", 1), shape)
	if axis != 1 || c.integer("block_size", 0) != 0 || scales.Len() != shape[1] || zeros.Len() != shape[1] || wire.Elements[e].Bits != 8 {
		refusef("activations of shape %v are quantized per tensor, or to 8 bits along axis 1", shape)
	}
	channels := make([]quant.Params, shape[1])
	for i := range channels {
		channels[i] = paramsFor(e, float32(scales.At(i)), zeros.At(i))
	}
	return graph.PerChannel(channels)
}

func (c *call) dequantizeChannels(x, scale, zero *value) *value {
	t := c.channelType(x, x.element, scale, zero)
	if !slices.EqualFunc(t.Channels, x.node.Channels, sameGrid) {
		refusef("its scales and zero points for each channel must be those of the QuantizeLinear before it")
	}
	return c.place(graph.Dequantize, graph.Attrs{}, x)
}

// narrowChannels gives the codes of a quantizer a highest one.
func (c *call) narrowChannels(x *value, lo, hi uint8) *value {
	if lo != 0 || hi < x.node.Codes.Zero {
		refusef("codes with a scale for each channel can be clipped only from above, and not below a zero point")
	}
	channels := slices.Clone(x.node.Channels)
	for i := range channels {
		channels[i].Hi = min(channels[i].Hi, hi)
	}
	floats := &value{node: x.node.Inputs[0], shape: x.shape, element: wire.F32}
	return c.quantizeTo(floats, x.element, graph.PerChannel(channels))
}

// channelCodes gives the codes that a layer reads, if they have a scale for each channel and reach it as
// its integer form takes them: at the largest scale of each group.
func (r *rewriter) channelCodes(layer *graph.Node) *graph.Node {
	x, factors := layer.Inputs[graph.SlotX], []float32(nil)
	if inner, a := r.withConstant(x); x.Op == graph.Mul && a != nil && liesAlong(a, r.shapes[x], 1) {
		x, factors = inner, a.Floats()
	}
	if x.Op != graph.Dequantize || !x.Inputs[0].Type().IsPerChannel() {
		return nil
	}
	x = x.Inputs[0]
	if factors == nil {
		factors = slices.Repeat([]float32{1}, len(x.Channels))
	}
	if !slices.EqualFunc(factors, fold.InputsOf(layer, x.Type()).Inverses(len(factors)), near) {
		return nil
	}
	return x
}

// claimChannels gives the layer or the move that a quantizer and its operand are together, or nil.
func (r *rewriter) claimChannels(quantizer *graph.Node) *graph.Node {
	n, clip := quantizer.Inputs[0], (*graph.Bounds)(nil)
	if n.Op == graph.Clip && r.open(n) {
		n, clip = n.Inputs[0], n.Clip
	}
	if !r.open(n) {
		return nil
	}
	claimed := *n
	claimed.SetType(quantizer.Type())
	if claimed.Clip = clip; n.Op.Weighted() && n.Inputs[graph.SlotX].Type().IsCodes() {
		return r.add(&claimed)
	}
	if clip != nil || !lowering.MovesCodes(n) && n.Op != graph.Concat || n.Op == graph.Dropout {
		return nil
	}
	var types []graph.Type
	claimed.Inputs = nil
	for _, in := range n.Inputs {
		if in.Op != graph.Dequantize {
			return nil
		}
		claimed.Inputs, types = append(claimed.Inputs, in.Inputs[0]), append(types, in.Inputs[0].Type())
	}
	moved, ok := geometry.MovedType(n, lowering.OperandShapes(n, r.shapes), r.shapes[n], types)
	if !ok || !slices.Equal(moved.Channels, quantizer.Channels) || n.Op != graph.Concat && !types[0].IsPerChannel() {
		return nil
	}
	return r.add(&claimed)
}
