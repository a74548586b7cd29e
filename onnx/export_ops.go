package onnx

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/pb"
)

// writer emits the float operator of a node, given the names of its activations.
type writer func(e *exporter, n *graph.Node, in []string) (string, error)

var writers = map[graph.Op]writer{
	graph.Quantize:      func(_ *exporter, _ *graph.Node, in []string) (string, error) { return in[0], nil },
	graph.Conv:          writeConv,
	graph.ConvTranspose: writeConv,
	graph.AddMM:         writeLinear,
	graph.Linear:        writeLinear,
	graph.BatchNorm:     writeBatchNorm,
	graph.Affine:        writeAffine,
	graph.PReLU:         writePReLU,
	graph.Clip:          writeClip,
	graph.LeakyReLU:     direct("LeakyRelu", alphaOf),
	graph.HardSigmoid:   direct("HardSigmoid", alphaOf, betaOf),
	graph.HardSwish:     direct("HardSwish"),
	graph.Sigmoid:       direct("Sigmoid"),
	graph.SiLU:          writeSiLU,
	graph.Tanh:          direct("Tanh"),
	graph.Exp:           direct("Exp"),
	graph.Dropout:       writeDropout,
	graph.Add:           direct("Add"),
	graph.Sub:           direct("Sub"),
	graph.Mul:           direct("Mul"),
	graph.Div:           direct("Div"),
	graph.MaxPool:       writePool,
	graph.AvgPool:       writePool,
	graph.GlobalMaxPool: direct("GlobalMaxPool"),
	graph.GlobalAvgPool: direct("GlobalAveragePool"),
	graph.Resize:        writeResize,
	graph.PixelShuffle:  writePixelShuffle,
	graph.Concat:        direct("Concat", axisOf),
	graph.Slice:         writeSlice,
	graph.Pad:           writePad,
	graph.Reshape:       writeReshape,
	graph.Flatten:       writeFlatten,
	graph.Transpose:     direct("Transpose", orderOf),
	graph.Softmax:       direct("Softmax", axisOf),
	graph.LogSoftmax:    direct("LogSoftmax", axisOf),
}

func axisOf(n *graph.Node) *pb.Attribute  { return intAttribute("axis", n.Axis) }
func alphaOf(n *graph.Node) *pb.Attribute { return floatAttribute("alpha", n.Alpha) }
func betaOf(n *graph.Node) *pb.Attribute  { return floatAttribute("beta", n.Beta) }
func orderOf(n *graph.Node) *pb.Attribute { return intsAttribute("perm", n.Dims) }

// direct writes an operation that is one operator.
func direct(op string, attributes ...func(*graph.Node) *pb.Attribute) writer {
	return func(e *exporter, n *graph.Node, in []string) (string, error) {
		var list []*pb.Attribute
		for _, attribute := range attributes {
			list = append(list, attribute(n))
		}
		return e.emit(n.Name, op, in, list...), nil
	}
}

func writeClip(e *exporter, n *graph.Node, in []string) (string, error) {
	return e.clip(n.Name, in[0], n.Clip), nil
}

func (e *exporter) clip(name, x string, b *graph.Bounds) string {
	if *b == *graph.ReLU() {
		return e.emit(name, "Relu", []string{x})
	}
	return e.emit(name, "Clip", []string{
		x, e.initializer(name+".min", scalar(f32, float64(b.Lo))), e.initializer(name+".max", scalar(f32, float64(b.Hi))),
	})
}

func writeSiLU(e *exporter, n *graph.Node, in []string) (string, error) {
	return e.emit(n.Name, "Mul", []string{in[0], e.helper(n.Name, "Sigmoid", in)}), nil
}

func writeDropout(e *exporter, n *graph.Node, in []string) (string, error) {
	return e.emit(n.Name, "Dropout", []string{in[0], e.initializer(n.Name+".ratio", scalar(f32, float64(n.Alpha)))}), nil
}

func writePool(e *exporter, n *graph.Node, in []string) (string, error) {
	attributes, err := e.window(n)
	if n.Op == graph.MaxPool {
		return e.emit(n.Name, "MaxPool", in, attributes...), err
	}
	return e.emit(n.Name, "AveragePool", in, append(attributes, intAttribute("count_include_pad", int(truth(n.CountPad))))...), err
}

func writeResize(e *exporter, n *graph.Node, in []string) (string, error) {
	r, rank := n.Resize, len(e.shapes[n])
	attributes := []*pb.Attribute{textAttribute("coordinate_transformation_mode", string(r.Alignment))}
	if r.Sampling == graph.Interpolate {
		attributes = append(attributes, textAttribute("mode", "linear"))
	} else {
		attributes = append(attributes, textAttribute("mode", "nearest"), textAttribute("nearest_mode", string(r.Sampling)))
	}
	if r.Sizes != nil {
		inputs := []string{in[0], "", "", e.initializer(n.Name+".sizes", intVector(r.Sizes...))}
		return e.emit(n.Name, "Resize", inputs, append(attributes, intsAttribute("axes", sequence(2, rank)))...), nil
	}
	scales := []float32{1, 1}
	for axis := range rank - 2 {
		scales = append(scales, r.Factors[min(axis, len(r.Factors)-1)])
	}
	return e.emit(n.Name, "Resize", []string{in[0], "", e.initializer(n.Name+".scales", floatVector(scales...))}, attributes...), nil
}

// writePixelShuffle spells out the ranks that DepthToSpace does not have.
func writePixelShuffle(e *exporter, n *graph.Node, in []string) (string, error) {
	if len(e.shapes[n]) == 4 {
		mode := map[bool]string{false: "CRD", true: "DCR"}[n.BlocksFirst]
		return e.emit(n.Name, "DepthToSpace", in, intAttribute("blocksize", n.Block), textAttribute("mode", mode)), nil
	}
	split, order := shuffleSteps(e.shapes[n.Inputs[0]], n.Block, n.BlocksFirst)
	split[0], e.pinned = 0, true
	y := e.helper(n.Name, "Reshape", []string{in[0], e.initializer(n.Name+".split", intVector(split...))})
	y = e.helper(n.Name, "Transpose", []string{y}, intsAttribute("perm", order))
	return e.reshapeAs(n, y, append([]int{0}, e.shapes[n][1:]...)), nil
}

func writeSlice(e *exporter, n *graph.Node, in []string) (string, error) {
	if len(n.Spans) == 0 {
		return e.emit(n.Name, "Identity", in), nil
	}
	var starts, ends, axes, steps []int
	for _, span := range n.Spans {
		starts, ends, axes, steps = append(starts, span.Start), append(ends, span.End), append(axes, span.Axis), append(steps, span.Step)
	}
	return e.emit(n.Name, "Slice", []string{
		in[0], e.initializer(n.Name+".starts", intVector(starts...)), e.initializer(n.Name+".ends", intVector(ends...)),
		e.initializer(n.Name+".axes", intVector(axes...)), e.initializer(n.Name+".steps", intVector(steps...)),
	}), nil
}

func writePad(e *exporter, n *graph.Node, in []string) (string, error) {
	emit := func(name, x string, p *graph.Padding) string {
		leading := make([]int, len(e.shapes[n])-len(p.Before))
		inputs := []string{x, e.initializer(name+".pads", intVector(slices.Concat(leading, p.Before, leading, p.After)...))}
		if p.Fill != 0 {
			inputs = append(inputs, e.initializer(name+".value", scalar(f32, float64(p.Fill))))
		}
		var mode string
		for word, meaning := range padModes {
			if meaning == p.Mode {
				mode = word
			}
		}
		return e.emit(name, "Pad", inputs, textAttribute("mode", mode))
	}
	if crop, grow := splitPadding(*n.Pad); crop != nil { // the graph crops last
		return emit(n.Name, emit(e.nodeNames.Claim(n.Name+".grow"), in[0], grow), crop), nil
	}
	return emit(n.Name, in[0], n.Pad), nil
}

func (e *exporter) reshapeAs(n *graph.Node, x string, dims []int) string {
	return e.emit(n.Name, "Reshape", []string{x, e.initializer(n.Name+".shape", intVector(dims...))})
}

func writeReshape(e *exporter, n *graph.Node, in []string) (string, error) {
	return e.reshapeAs(n, in[0], n.Dims), nil
}

// writeFlatten uses ONNX's Flatten only at axis 1, because that also merges the axes before it.
func writeFlatten(e *exporter, n *graph.Node, in []string) (string, error) {
	if axis := len(e.shapes[n]) - 1; axis != 1 {
		return e.reshapeAs(n, in[0], append(make([]int, axis), -1)), nil
	}
	return e.emit(n.Name, "Flatten", in, intAttribute("axis", 1)), nil
}
