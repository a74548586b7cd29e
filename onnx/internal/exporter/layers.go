package exporter

import (
	"errors"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// window gives the attributes for the geometry of n.
func (e *exporter) window(n *graph.Node) []*pb.Attribute {
	w, transposed := n.Window, n.Op == graph.ConvTranspose
	axes, err := w.Axes(e.shapes[n.Inputs[0]][2:], transposed)
	panics.Refuse(err)
	var strides, dilations, before, after, extra []int
	for _, a := range axes {
		extra = append(extra, a.Out+a.Before+a.After-(a.In-1)*a.Stride-a.Reach())
		strides, dilations = append(strides, a.Stride), append(dilations, a.Dilation)
		before, after = append(before, a.Before), append(after, a.After)
	}
	attributes := []*pb.Attribute{wire.IntsAttribute("kernel_shape", w.Size), wire.IntsAttribute("strides", strides)}
	if n.Op != graph.AvgPool || slices.Max(dilations) > 1 { // which ONNX Runtime's integer average refuses
		attributes = append(attributes, wire.IntsAttribute("dilations", dilations))
	}
	if transposed && slices.Max(extra) > 0 {
		attributes = append(attributes, wire.IntsAttribute("output_padding", extra))
	}
	if w.Ceil && !n.Op.Weighted() && w.Same == "" {
		if attributes = append(attributes, wire.IntAttribute("ceil_mode", 1)); slices.ContainsFunc(axes, mayStartInPadding) {
			e.opset = ceilOpset
		}
	}
	// Only with strides does "same" padding depend on the size. ONNX Runtime refuses it with dilation, and lets it be negative.
	if w.Same != "" && !transposed && slices.Max(strides) > 1 {
		if slices.Max(dilations) == 1 && !slices.ContainsFunc(axes, func(a graph.Axis) bool { return a.Stride > a.Size+1 }) {
			mode := map[graph.Same]string{graph.SameUpper: "SAME_UPPER", graph.SameLower: "SAME_LOWER"}[w.Same]
			return append(attributes, wire.TextAttribute("auto_pad", mode))
		}
		e.pinned = e.pinned || slices.Max(w.Size) > 1
	}
	return append(attributes, wire.IntsAttribute("pads", slices.Concat(before, after)))
}

// mayStartInPadding holds if, at some size, the last window in ceil mode would.
func mayStartInPadding(a graph.Axis) bool { return a.Reach()-a.After < a.Stride }

// givesRowsOfFloats holds for a pointwise convolution from codes with one scale to floats. ONNX Runtime runs that in
// integers only as a MatMul.
func givesRowsOfFloats(n *graph.Node) bool {
	x := n.Inputs[graph.SlotX].Type()
	for i := range n.Window.Size {
		if a := n.Window.Axis(i); a.Size != 1 || a.Stride != 1 || a.Before+a.After != 0 {
			return false
		}
	}
	return n.Op == graph.Conv && n.Groups == 1 && n.Type().IsFloat() && x.IsCodes() && !x.IsPerChannel()
}

func writeConv(e *exporter, n *graph.Node, in []string) string {
	if givesRowsOfFloats(n) {
		return writeRows(e, n, in)
	}
	attributes := e.window(n)
	attributes = append(attributes, wire.IntAttribute("group", n.Groups))
	if n.Op == graph.Conv {
		return e.Emit(n.Name, "Conv", e.withBias(n, in[0], e.weight(n, n.Inputs[graph.SlotWeight])), attributes...)
	}
	return e.Emit(n.Name, "ConvTranspose", e.withBias(n, in[0], e.transposedWeight(n)), attributes...)
}

// writeRows writes a linear layer with spatial axes as a product along the last axis.
func writeRows(e *exporter, n *graph.Node, in []string) string {
	w, order := lowering.OutputMajor(n), wire.ToChannelsLast(len(e.shapes[n]))
	var matrix string
	switch {
	case w == nil || w.Op != graph.Param:
		if matrix = e.tensor(n.Inputs[graph.SlotWeight]); n.Op == graph.Linear {
			matrix = e.transposed(n.Name, matrix, 1, 0)
		}
	case w.Value.DType.IsFloat():
		matrix = e.Initializer(w.Name, wire.ArrayOf(wire.F32, lowering.Transposed(w.Value).Floats, w.Value.Shape[1], w.Value.Shape[0]))
	default:
		codes := e.Transpose(wire.ArrayOf(wire.I8, w.Value.Int8s, w.Value.Shape[:2]...), []int{1, 0})
		matrix = e.dequantizedWeight(n, e.Initializer(w.Name, codes), 1)
	}
	operands := e.withBias(n, e.transposed(n.Name, in[0], order...), matrix)
	y := e.Emit(n.Name, "MatMul", operands[:2])
	if len(operands) > 2 {
		y = e.Helper(n.Name, "Add", []string{y, operands[2]})
	}
	e.notes.Spelled[n.Name] = true
	return e.transposed(n.Name, y, wire.Inverse(order)...)
}

func writeLinear(e *exporter, n *graph.Node, in []string) string {
	if n.Rank > 0 {
		return writeRows(e, n, in)
	}
	if weight := lowering.OutputMajor(n); weight != nil {
		return e.Emit(n.Name, "Gemm", e.withBias(n, in[0], e.weight(n, weight)), wire.IntAttribute("transB", 1))
	}
	return e.Emit(n.Name, "Gemm", e.withBias(n, in[0], e.tensor(n.Inputs[graph.SlotWeight])))
}

// evened gives the input of a layer divided by the shares that its weights were multiplied by.
func (e *exporter) evened(n *graph.Node, x string) string {
	in := n.Inputs[graph.SlotX]
	factors := fold.InputsOf(n, in.Type()).Inverses(len(in.Channels))
	shape := append([]int{1, len(factors)}, wire.Ones(len(e.shapes[in])-2)...)
	return e.Helper(n.Name, "Mul", []string{x, e.Initializer(n.Name+".input_factors", wire.ArrayOf(wire.F32, factors, shape...))})
}

// weight gives the name of the weights of a layer as floats, output channels first.
func (e *exporter) weight(layer, w *graph.Node) string {
	if layer.Inputs[graph.SlotX].Type().IsFloat() {
		return e.tensor(w)
	}
	return e.dequantizedWeight(layer, e.codes(w), 0)
}

func (e *exporter) dequantizedWeight(layer *graph.Node, codes string, axis int) string {
	name, w := layer.Inputs[graph.SlotWeight].Name, layer.Inputs[graph.SlotWeight].Value
	zeros := make([]int8, len(w.Scales))
	copy(zeros, w.Zeros)
	if w.Bits < 8 {
		e.notes.Bits[layer.Name] = w.Bits
	}
	return e.Helper(name, "DequantizeLinear", []string{
		codes,
		e.Initializer(name+".scale", wire.FloatVector(w.Scales...)),
		e.Initializer(name+".zero_point", wire.ArrayOf(wire.I8, zeros, len(zeros))),
	}, wire.IntAttribute("axis", axis))
}

// transposedWeight gives the weights of a transposed convolution input channels first. With groups
// that order has no axis of output channels, so codes are dequantized before they are put into it.
func (e *exporter) transposedWeight(n *graph.Node) string {
	w, quantized := n.Inputs[graph.SlotWeight], n.Inputs[graph.SlotX].Type().IsCodes()
	switch {
	case w.Op != graph.Param || quantized && n.Groups > 1:
		split, order, joined := wire.ChannelSwap(e.shapes[w], n.Groups)
		y := e.Helper(w.Name, "Reshape", []string{e.weight(n, w), e.Initializer(w.Name+".split", wire.IntVector(split...))})
		y = e.Helper(w.Name, "Transpose", []string{y}, wire.IntsAttribute("perm", order))
		return e.Helper(w.Name, "Reshape", []string{y, e.Initializer(w.Name+".joined", wire.IntVector(joined...))})
	case quantized:
		codes := e.SwapChannels(wire.ArrayOf(wire.I8, w.Value.Int8s, w.Value.Shape...), 1)
		return e.dequantizedWeight(n, e.Initializer(w.Name, codes), 1)
	}
	floats := e.SwapChannels(wire.ArrayOf(wire.F32, w.Value.Floats, w.Value.Shape...), n.Groups)
	return e.Initializer(w.Name, floats)
}

// withBias gives the inputs of a layer.
func (e *exporter) withBias(n *graph.Node, x, weight string) []string {
	bias, codes := n.Input(graph.SlotBias), n.Inputs[graph.SlotX].Codes
	switch {
	case bias == nil:
		return []string{x, weight}
	case codes == nil:
		return []string{x, weight, e.tensor(bias)}
	}
	scales := slices.Clone(n.Inputs[graph.SlotWeight].Value.Scales)
	inputs := fold.InputsOf(n, n.Inputs[graph.SlotX].Type())
	for c := range scales {
		scales[c] *= inputs.Scale(c, len(scales))
	}
	const exact = 1 << 22 // below which a product with its scale still gives a code back
	if codes := bias.Value.Int32s; e.symmetric && slices.Min(codes) > -exact && slices.Max(codes) < exact {
		for c, code := range codes {
			scales[c] *= float32(code)
		}
		return []string{x, weight, e.Initializer(bias.Name, wire.FloatVector(scales...))}
	}
	return []string{x, weight, e.Helper(bias.Name, "DequantizeLinear", []string{
		e.Initializer(bias.Name, wire.ArrayOf(wire.I32, bias.Value.Int32s, len(scales))),
		e.Initializer(bias.Name+".scale", wire.FloatVector(scales...)),
	}, wire.IntAttribute("axis", 0))}
}

func writeBatchNorm(e *exporter, n *graph.Node, in []string) string {
	return e.batchNorm(n.Name, n, in[0])
}

func (e *exporter) batchNorm(name string, n *graph.Node, x string) string {
	if n.Input(graph.SlotMean) == nil {
		panics.Refuse(errors.New("a batch norm without running statistics cannot be exported"))
	}
	inputs := []string{x}
	for _, param := range n.Inputs[graph.SlotGamma:] {
		inputs = append(inputs, e.tensor(param))
	}
	return e.Emit(name, "BatchNormalization", inputs, wire.FloatAttribute("epsilon", n.Epsilon), wire.FloatAttribute("momentum", 1-n.Momentum))
}

// writeAffine writes a batch norm with the mean 0 and the variance 1.
func writeAffine(e *exporter, n *graph.Node, in []string) string {
	gains, offsets, err := lowering.AffineTerms(n)
	panics.Refuse(err)
	if n.Type().IsCodes() {
		e.notes.Affine[n.Name] = [2][]float32{slices.Clone(gains), slices.Clone(offsets)}
		sx, sy := float64(n.Inputs[0].Codes.Scale), float64(n.Codes.Scale)
		for c := range gains {
			gains[c], offsets[c] = float32(float64(gains[c])*sy/sx), float32(float64(offsets[c])*sy)
		}
	}
	return e.Emit(n.Name, "BatchNormalization", []string{
		in[0], e.Initializer(n.Name+".weight", wire.FloatVector(gains...)), e.Initializer(n.Name+".bias", wire.FloatVector(offsets...)),
		e.Initializer(n.Name+".running_mean", wire.FloatVector(make([]float32, len(gains))...)),
		e.Initializer(n.Name+".running_var", wire.ArrayOf(wire.F32, wire.Ones(len(gains)), len(gains))),
	}, wire.FloatAttribute("epsilon", 0))
}

func writePReLU(e *exporter, n *graph.Node, in []string) string {
	slope := n.Inputs[graph.SlotWeight]
	if slope.Op != graph.Param {
		panics.Refuse(errors.New("its slope must be a parameter"))
	}
	shape := append([]int{len(slope.Value.Floats)}, wire.Ones(len(e.shapes[n])-2)...)
	return e.Emit(n.Name, "PRelu", []string{in[0], e.Initializer(slope.Name, wire.ArrayOf(wire.F32, slope.Value.Floats, shape...))})
}

// writeEmbedding gathers codes and their scales, since ONNX Runtime would dequantize a whole table at every call.
func writeEmbedding(e *exporter, n *graph.Node, in []string) string {
	name, table, indices := n.Inputs[graph.SlotWeight].Name, n.Inputs[graph.SlotWeight].Value, in[0]
	if n.Inputs[graph.SlotX].Element != graph.I64 {
		indices = e.cast(n.Name, indices, wire.I64)
	}
	codes := e.Helper(n.Name, "Gather", []string{e.codes(n.Inputs[graph.SlotWeight]), indices})
	whole := e.Helper(n.Name, "DequantizeLinear", []string{codes, e.Initializer(name+".one", wire.Scalar(wire.F32, 1)), e.Initializer(name+".zero_point", wire.Scalar(wire.I8, 0))})
	scales := e.Helper(n.Name, "Gather", []string{e.Initializer(name+".scale", wire.ArrayOf(wire.F32, table.Scales, len(table.Scales), 1)), indices})
	return e.Emit(n.Name, "Mul", []string{whole, scales})
}

// codes gives the name of int8 weights as they are stored, which tied layers share.
func (e *exporter) codes(w *graph.Node) string {
	if e.tensors[w] == "" {
		e.tensors[w] = e.Initializer(w.Name, wire.ArrayOf(wire.I8, w.Value.Int8s, w.Value.Shape...))
	}
	return e.tensors[w]
}
