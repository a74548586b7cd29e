package exporter

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/quant/function"
)

// writer emits the float operator of a node, given the names of its activations.
type writer func(e *exporter, n *graph.Node, in []string) string

var writers = map[graph.Op]writer{
	graph.Quantize:      func(_ *exporter, _ *graph.Node, in []string) string { return in[0] },
	graph.Conv:          writeConv,
	graph.ConvTranspose: writeConv,
	graph.AddMM:         writeLinear,
	graph.Linear:        writeLinear,
	graph.BatchNorm:     writeBatchNorm,
	graph.Affine:        writeAffine,
	graph.PReLU:         writePReLU,
	graph.Clip:          writeClip,
	graph.SiLU:          writeSiLU,
	graph.Dropout:       writeDropout,
	graph.Detach:        direct("Identity"),
	graph.Add:           direct("Add"),
	graph.Sub:           direct("Sub"),
	graph.Mul:           direct("Mul"),
	graph.Div:           direct("Div"),
	graph.MaxPool:       writePool,
	graph.AvgPool:       writePool,
	graph.GlobalMaxPool: direct("GlobalMaxPool"),
	graph.GlobalAvgPool: direct("GlobalAveragePool"),
	graph.Resize:        writeResize,
	graph.GridSample:    writeGridSample,
	graph.PixelShuffle:  writePixelShuffle,
	graph.Concat:        direct("Concat", axisOf),
	graph.Slice:         writeSlice,
	graph.Gather:        writeGather,
	graph.Pad:           writePad,
	graph.Reshape:       writeReshape,
	graph.Flatten:       writeFlatten,
	graph.Transpose:     direct("Transpose", orderOf),
	graph.Softmax:       direct("Softmax", axisOf),
	graph.LogSoftmax:    direct("LogSoftmax", axisOf),

	graph.Cast:       writeCast,
	graph.Remainder:  writeRemainder,
	graph.FMod:       direct("Mod", func(*graph.Node) *pb.Attribute { return wire.IntAttribute("fmod", 1) }),
	graph.BitwiseAnd: direct("BitwiseAnd"),
	graph.BitwiseOr:  direct("BitwiseOr"),
	graph.BitwiseXor: direct("BitwiseXor"),
	graph.ShiftLeft:  shift("LEFT"),
	graph.ShiftRight: shift("RIGHT"),

	graph.Size:           writeSize,
	graph.Choose:         writeChoose,
	graph.Expand:         writeExpand,
	graph.PixelUnshuffle: writePixelUnshuffle,
	graph.Take:           indexing("Gather", "axis"),
	graph.Embedding:      writeEmbedding,
	graph.GatherElements: indexing("GatherElements", "axis"),
	graph.GatherND:       indexing("GatherND", "batch_dims"),
	graph.NMS:            writeNMS,
	graph.TopK:           writeTopK,
	graph.ReduceSum:      reduction("ReduceSum"),
	graph.ReduceMean:     reduction("ReduceMean"),
	graph.ReduceMin:      reduction("ReduceMin"),
	graph.ReduceMax:      reduction("ReduceMax"),
	graph.ArgMax:         writeArgMax,
	graph.CumSum:         writeCumSum,
	graph.LayerNorm:      writeLayerNorm,
	graph.GroupNorm:      writeGroupNorm,
	graph.MatMul:         direct("MatMul"),
	graph.LSTM:           writeRecurrent,
	graph.GRU:            writeRecurrent,
}

func init() {
	for _, f := range function.All {
		if f.ONNX.Name != "" {
			writers[graph.Op(f.Name)] = writeFunction
		}
	}
	for _, f := range function.Combinations {
		writers[graph.Op(f.Name)] = direct(f.ONNX)
	}
}

func writeFunction(e *exporter, n *graph.Node, in []string) string {
	var attributes []*pb.Attribute
	o := function.All[function.Index(n.Op)].ONNX
	if o.Alpha != 0 {
		attributes = append(attributes, wire.FloatAttribute("alpha", n.Alpha))
	}
	if o.Beta != 0 {
		attributes = append(attributes, wire.FloatAttribute("beta", n.Beta))
	}
	if o.Variant[0] != "" {
		attributes = append(attributes, wire.TextAttribute(o.Variant[0], o.Variant[1]))
	}
	e.opset = max(e.opset, int64(o.Opset))
	return e.Emit(n.Name, o.Name, in, attributes...)
}

func axisOf(n *graph.Node) *pb.Attribute  { return wire.IntAttribute("axis", n.Axis) }
func orderOf(n *graph.Node) *pb.Attribute { return wire.IntsAttribute("perm", n.Dims) }

// direct writes an operation that is one operator.
func direct(op string, attributes ...func(*graph.Node) *pb.Attribute) writer {
	return func(e *exporter, n *graph.Node, in []string) string {
		var list []*pb.Attribute
		for _, attribute := range attributes {
			list = append(list, attribute(n))
		}
		return e.Emit(n.Name, op, in, list...)
	}
}

func writeClip(e *exporter, n *graph.Node, in []string) string {
	return e.clip(n.Name, in[0], n.Clip)
}

func (e *exporter) clip(name, x string, b *graph.Bounds) string {
	if *b == *graph.ReLU() {
		return e.Emit(name, "Relu", []string{x})
	}
	return e.Emit(name, "Clip", []string{
		x, e.Initializer(name+".min", wire.Scalar(wire.F32, float64(b.Lo))), e.Initializer(name+".max", wire.Scalar(wire.F32, float64(b.Hi))),
	})
}

// writeSiLU rounds the gate of one on codes, since ONNX Runtime then has integer kernels for both parts.
func writeSiLU(e *exporter, n *graph.Node, in []string) string {
	gate := e.Helper(n.Name, "Sigmoid", in)
	if n.Type().IsCodes() && !e.symmetric {
		grid := e.newGrid(&graph.Node{Name: n.Name + ".gate", Codes: &quant.Params{Scale: 1.0 / math.MaxUint8}}, false)
		gate = e.Helper(n.Name, "DequantizeLinear", append([]string{e.Helper(n.Name, "QuantizeLinear", append([]string{gate}, grid...))}, grid...))
		e.notes.Gates[n.Name] = true
	}
	return e.Emit(n.Name, "Mul", []string{in[0], gate})
}

func writeDropout(e *exporter, n *graph.Node, in []string) string {
	return e.Emit(n.Name, "Dropout", []string{in[0], e.Initializer(n.Name+".ratio", wire.Scalar(wire.F32, float64(n.Alpha)))})
}

func writePool(e *exporter, n *graph.Node, in []string) string {
	if n.Op == graph.AvgPool && n.CountPad {
		n, in[0] = e.padApart(n, in[0])
	}
	attributes := e.window(n)
	if n.Op == graph.MaxPool {
		return e.Emit(n.Name, "MaxPool", in, attributes...)
	}
	return e.Emit(n.Name, "AveragePool", in, append(attributes, wire.IntAttribute("count_include_pad", int(wire.Truth(n.CountPad))))...)
}

// padApart writes the padding that an average counts as a Pad, if it differs between sides or axes: ONNX Runtime gets that wrong.
// It gives the average that is left, and its operand.
func (e *exporter) padApart(n *graph.Node, x string) (*graph.Node, string) {
	shape := slices.Clone(e.shapes[n.Inputs[0]])
	axes, _ := n.Window.Axes(shape[2:], false)
	before, after, strided := []int{0, 0}, []int{0, 0}, false
	for i, a := range axes {
		before, after, shape[2+i], strided = append(before, a.Before), append(after, a.After), a.In+a.Before+a.After, strided || a.Stride > 1
	}
	sized := n.Window.Same != "" && strided
	if all := slices.Concat(before[2:], after[2:]); slices.Min(all) == slices.Max(all) && !sized || n.Window.Ceil && slices.ContainsFunc(axes, mayStartInPadding) {
		return n, x
	}
	rest, padded := *n, new(graph.Node)
	rest.Window, rest.CountPad = &graph.Window{Size: n.Window.Size, Stride: n.Window.Stride, Dilation: n.Window.Dilation, Ceil: n.Window.Ceil && n.Window.Same == ""}, false
	rest.Inputs, e.shapes[padded], e.pinned = []*graph.Node{padded}, shape, e.pinned || sized
	return &rest, e.Helper(n.Name, "Pad", []string{x, e.integers(n.Name+".pads", slices.Concat(before, after)...)})
}

func writeResize(e *exporter, n *graph.Node, in []string) string {
	r, rank := n.Resize, len(e.shapes[n])
	attributes := []*pb.Attribute{wire.TextAttribute("coordinate_transformation_mode", string(r.Alignment))}
	switch r.Sampling {
	case graph.Interpolate:
		attributes = append(attributes, wire.TextAttribute("mode", "linear"))
	case graph.Cubic:
		attributes = append(attributes, wire.TextAttribute("mode", "cubic"), wire.FloatAttribute("cubic_coeff_a", r.CubicA),
			wire.IntAttribute("exclude_outside", int(wire.Truth(r.ExcludeOutside))))
	default:
		attributes = append(attributes, wire.TextAttribute("mode", "nearest"), wire.TextAttribute("nearest_mode", string(r.Sampling)))
	}
	if r.Sizes != nil {
		inputs := []string{in[0], "", "", e.settings(n.Name+".sizes", wire.IntVector(r.Sizes...), n.Sizes)}
		return e.Emit(n.Name, "Resize", inputs, append(attributes, wire.IntsAttribute("axes", wire.Sequence(2, rank)))...)
	}
	scales, computed := []float32{1, 1}, []string{"", ""}
	for axis := range rank - 2 {
		at := min(axis, len(r.Factors)-1)
		scales, computed = append(scales, r.Factors[at]), append(computed, texts(n, len(r.Factors))[at])
	}
	factors := e.settings(n.Name+".scales", wire.FloatVector(scales...), computed)
	if op := func(name string, in ...string) string { return e.Helper(n.Name, name, in) }; r.CopiesEqual {
		sizes := e.cast(n.Name, op("Shape", in[0]), wire.F32)
		factors = op("Where", op("Equal", op("Floor", op("Mul", sizes, factors)), sizes), e.Initializer(n.Name+".one", wire.Scalar(wire.F32, 1)), factors)
	}
	return e.Emit(n.Name, "Resize", []string{in[0], "", factors}, attributes...)
}

func writeGridSample(e *exporter, n *graph.Node, in []string) string {
	e.opset = max(e.opset, 20) // which takes any rank, and has these names for the modes
	mode := map[graph.Sampling]string{graph.Interpolate: "linear", graph.Cubic: "cubic", graph.RoundEven: "nearest"}[n.Resize.Sampling]
	outside := map[graph.PadMode]string{graph.Constant: "zeros", graph.Replicate: "border", graph.Reflect: "reflection"}[n.Pad.Mode]
	return e.Emit(n.Name, "GridSample", in, wire.TextAttribute("mode", mode), wire.TextAttribute("padding_mode", outside),
		wire.IntAttribute("align_corners", int(wire.Truth(n.Resize.Alignment == graph.AlignCorners))))
}

// writePixelShuffle spells out the ranks that DepthToSpace does not have.
func writePixelShuffle(e *exporter, n *graph.Node, in []string) string {
	if len(e.shapes[n]) == 4 {
		mode := map[bool]string{false: "CRD", true: "DCR"}[n.BlocksFirst]
		return e.Emit(n.Name, "DepthToSpace", in, wire.IntAttribute("blocksize", n.Block), wire.TextAttribute("mode", mode))
	}
	split, order := wire.ShuffleSteps(e.shapes[n.Inputs[0]], n.Block, n.BlocksFirst)
	split[0], e.pinned = 0, true
	y := e.Helper(n.Name, "Reshape", []string{in[0], e.Initializer(n.Name+".split", wire.IntVector(split...))})
	y = e.Helper(n.Name, "Transpose", []string{y}, wire.IntsAttribute("perm", order))
	return e.reshapeAs(n, y, append([]int{0}, e.shapes[n][1:]...))
}

// writePixelUnshuffle is SpaceToDepth, with the channels put in PyTorch's order if need be, or is spelled out for other ranks.
func writePixelUnshuffle(e *exporter, n *graph.Node, in []string) string {
	shape := e.shapes[n]
	if len(shape) != 4 {
		split, order := wire.ShuffleSteps(shape, n.Block, n.BlocksFirst)
		split[0], e.pinned = 0, true
		y := e.Helper(n.Name, "Reshape", []string{in[0], e.integers(n.Name+".split", wire.Permuted(split, order)...)})
		return e.reshapeAs(n, e.transposed(n.Name, y, wire.Inverse(order)...), append([]int{0}, shape[1:]...))
	}
	y := e.Emit(n.Name, "SpaceToDepth", in, wire.IntAttribute("blocksize", n.Block))
	if n.BlocksFirst {
		return y
	}
	places, channels := n.Block*n.Block, make([]int, shape[1])
	for c := range channels {
		channels[c] = c%places*(shape[1]/places) + c/places
	}
	return e.Helper(n.Name, "Gather", []string{y, e.integers(n.Name+".channels", channels...)}, wire.IntAttribute("axis", 1))
}

func writeExpand(e *exporter, n *graph.Node, in []string) string {
	return e.Emit(n.Name, "Expand", []string{in[0], e.settings(n.Name+".shape", wire.IntVector(n.Dims...), n.Sizes)})
}

func writeSlice(e *exporter, n *graph.Node, in []string) string {
	if len(n.Spans) == 0 {
		return e.Emit(n.Name, "Identity", in)
	}
	var starts, ends, axes, steps []int
	var computed [2][]string
	for i, text := range n.Sizes {
		computed[i%2] = append(computed[i%2], text)
	}
	for _, span := range n.Spans {
		starts, ends, axes, steps = append(starts, span.Start), append(ends, span.End), append(axes, span.Axis), append(steps, span.Step)
	}
	return e.Emit(n.Name, "Slice", []string{
		in[0], e.settings(n.Name+".starts", wire.IntVector(starts...), computed[0]), e.settings(n.Name+".ends", wire.IntVector(ends...), computed[1]),
		e.Initializer(n.Name+".axes", wire.IntVector(axes...)), e.Initializer(n.Name+".steps", wire.IntVector(steps...)),
	})
}

func writePad(e *exporter, n *graph.Node, in []string) string {
	return e.pad(n, in[0], wire.Scalar(wire.ElementOf(n.Element), float64(n.Pad.Fill)))
}

func (e *exporter) pad(n *graph.Node, x string, fill *wire.Array) string {
	emit := func(name, x string, p *graph.Padding) string {
		leading := make([]int, len(e.shapes[n])-len(p.Before))
		plain, stated := make([]string, len(leading)), texts(n, 2*len(p.Before))
		computed := slices.Concat(plain, stated[:len(p.Before)], plain, stated[len(p.Before):])
		inputs := []string{x, e.settings(name+".pads", wire.IntVector(slices.Concat(leading, p.Before, leading, p.After)...), computed)}
		if fill.At(0) != 0 {
			inputs = append(inputs, e.Initializer(name+".value", fill))
		}
		var mode string
		for word, meaning := range wire.PadModes {
			if meaning == p.Mode {
				mode = word
			}
		}
		return e.Emit(name, "Pad", inputs, wire.TextAttribute("mode", mode))
	}
	if crop, grow := wire.SplitPadding(*n.Pad); crop != nil && n.Sizes == nil { // the graph crops last
		return emit(n.Name, emit(e.NodeNames.Claim(n.Name+".grow"), x, grow), crop)
	}
	return emit(n.Name, x, n.Pad)
}

func (e *exporter) reshapeAs(n *graph.Node, x string, dims []int) string {
	return e.Emit(n.Name, "Reshape", []string{x, e.settings(n.Name+".shape", wire.IntVector(dims...), n.Sizes)})
}

func writeGather(e *exporter, n *graph.Node, in []string) string {
	return e.Emit(n.Name, "Gather", []string{in[0], e.Initializer(n.Name+".indices", wire.IntVector(n.Dims...))}, axisOf(n))
}

func writeReshape(e *exporter, n *graph.Node, in []string) string {
	return e.reshapeAs(n, in[0], n.Dims)
}

// writeFlatten uses ONNX's Flatten only at axis 1, because that also merges the axes before it.
func writeFlatten(e *exporter, n *graph.Node, in []string) string {
	if axis := len(e.shapes[n]) - 1; axis != 1 {
		return e.reshapeAs(n, in[0], append(make([]int, axis), -1))
	}
	return e.Emit(n.Name, "Flatten", in, wire.IntAttribute("axis", 1))
}
