package exporter

import (
	"bytes"
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant/function"
)

func codeType(signed bool) wire.Element {
	if signed {
		return wire.I8
	}
	return wire.U8
}

// isSigned reports whether the codes of n are int8 in the file: those of a symmetric model, and of an input that says so.
func (e *exporter) isSigned(n *graph.Node) bool {
	if n.Op == graph.Input {
		return n.Signed
	}
	return e.symmetric && n.Type().IsCodes() && !n.Type().IsPerChannel() && isMiddle(n.Codes.Zero)
}

// isMiddle holds for the zero point of symmetric codes of any width.
func isMiddle(zero uint8) bool { return bits.OnesCount8(zero) == 1 }

// offset gives how far below those of n the codes in the file are.
func (e *exporter) offset(n *graph.Node, signed bool) float64 {
	if signed && n.Op != graph.Input && e.isSigned(n) {
		return float64(n.Codes.Zero)
	}
	return 128 * wire.Truth(signed)
}

func (e *exporter) writeNode(n *graph.Node) {
	switch n.Op {
	case graph.Input, graph.Param: // the latter is written in the form that its first user needs
		return
	case graph.Dequantize:
		e.tensors[n] = e.dequantized(n.Inputs[0])
		return
	case graph.Lookup:
		if f := functionOf(n); f != nil {
			e.writeOperator(f)
			e.tensors[n] = e.tensors[f]
			return
		}
		e.tensors[n] = e.writeLookup(n)
		return
	case graph.Pad: // of which ONNX Runtime has no form between quantizers
		if x := n.Inputs[0]; keepsAllCodes(n) && n.Pad.Fill == 0 && !e.symmetric {
			e.tensors[n] = e.pad(n, e.tensor(x), wire.Scalar(wire.U8, float64(n.Codes.Zero)))
			return
		}
	case graph.Transpose:
		if n.Inputs[0].Op == graph.Param && n.Type().IsFloat() { // as is this, which a Gemm does without
			return
		}
	}
	if len(n.Inputs) == 2 && n.Inputs[1].Type().IsInteger() && n.Type().IsCodes() && *n.Codes == *n.Inputs[0].Codes && e.isSigned(n.Inputs[0]) == e.isSigned(n) {
		e.tensors[n] = writers[n.Op](e, n, []string{e.tensor(n.Inputs[0]), e.tensor(n.Inputs[1])}) // a table of codes is indexed as it is
		return
	}
	e.writeOperator(n)
}

// keepsAllCodes holds for a move whose operand has the same one scale, and all 256 codes.
func keepsAllCodes(n *graph.Node) bool {
	x := n.Inputs[0]
	return n.Type().IsCodes() && !n.Type().IsPerChannel() && n.Clip == nil && *n.Codes == *x.Codes && n.Codes.Lo == 0 && n.Codes.Hi == math.MaxUint8 &&
		x.Op != graph.Input && x.Op != graph.Param && x.Op != graph.Lookup // whose scales only a DequantizeLinear tells
}

func (e *exporter) writeOperator(n *graph.Node) {
	write := writers[n.Op]
	if write == nil {
		panics.Refuse(errors.New("it has no form in ONNX"))
	}
	if reach := n.Traits().Reach; reach != op.Copy && reach != op.Source && n.Op != graph.Cast && n.Op != graph.Resize && n.Op != graph.Embedding &&
		n.Activations()[len(n.Activations())-1].Type().IsInteger() {
		write = widened(write)
	}
	var in []string
	for _, x := range n.Activations() {
		in = append(in, e.dequantized(x))
	}
	if n.Op.Weighted() && n.Inputs[graph.SlotX].Type().IsPerChannel() {
		in[0] = e.evened(n, in[0])
	}
	y := write(e, n, in)
	if n.Op.Weighted() && n.Normalizes() {
		y = e.batchNorm(e.NodeNames.Claim(n.Name+".bn"), n, y)
	}
	if n.Clip != nil && n.Op != graph.Clip {
		name := e.NodeNames.Claim(n.Name + ".clip")
		y, e.notes.Floats[name] = e.clip(name, y, n.Clip), !n.Type().IsPerChannel()
	}
	if n.Type().IsCodes() {
		y = e.quantized(n, y)
	} else {
		e.notes.Floats[n.Name] = true
	}
	e.tensors[n] = y
}

// tensor gives the name of the value of n.
func (e *exporter) tensor(n *graph.Node) string {
	switch {
	case e.tensors[n] != "":
	case n.Op == graph.Transpose:
		e.tensors[n] = e.Emit(n.Name, "Transpose", []string{e.tensor(n.Inputs[0])}, wire.IntsAttribute("perm", n.Dims))
	case e.isSigned(n):
		e.tensors[n] = e.Initializer(n.Name, wire.ArrayOf(wire.I8, lessZero(n.Value.Uint8s, n.Codes.Zero), n.Value.Shape...))
	case n.Value.DType == graph.U8:
		e.tensors[n] = e.Initializer(n.Name, wire.ArrayOf(wire.U8, n.Value.Uint8s, n.Value.Shape...))
	default:
		e.tensors[n] = e.Initializer(n.Name, wire.FromTensor(wire.ElementOf(n.Element), n.Value, n.Value.Shape))
	}
	return e.tensors[n]
}

// dequantized gives the name of the value of n, as floats if it is codes.
func (e *exporter) dequantized(n *graph.Node) string {
	if !n.Type().IsCodes() {
		return e.tensor(n)
	}
	if e.floats[n] == "" {
		e.floats[n] = e.fenced(n, e.Helper(n.Name, "DequantizeLinear", append([]string{e.tensor(n)}, e.grid(n)...)))
	}
	return e.floats[n]
}

// idleReshape writes a Reshape that is there only for other runtimes.
func (e *exporter) idleReshape(name, x, shape string) string {
	name = e.NodeNames.Claim(name)
	e.notes.Idle[name] = true
	return e.Emit(name, "Reshape", []string{x, shape})
}

// fenced puts a Max that changes nothing beside a quantizer with a scale for each channel. ONNX Runtime and
// OpenVINO would else take that into kernels and rewrites that know one scale, and then refuse the model.
func (e *exporter) fenced(n *graph.Node, x string) string {
	if !n.Type().IsPerChannel() {
		return x
	}
	// Its shape tells OpenVINO the number of channels, without which that puts the scales on the last axis.
	shape := append([]int{1, len(n.Channels)}, wire.Ones(len(e.shapes[n])-2)...)
	lowest := wire.ArrayOf(wire.F32, slices.Repeat([]float32{-math.MaxFloat32}, len(n.Channels)), shape...)
	return e.Helper(n.Name, "Max", []string{x, e.Initializer(n.Name+".lowest", lowest)})
}

// grid gives the names of the scale and the zero point of n.
func (e *exporter) grid(n *graph.Node) []string {
	if e.grids[n] == nil {
		e.grids[n] = e.newGrid(n, e.isSigned(n))
	}
	return e.grids[n]
}

func (e *exporter) newGrid(n *graph.Node, signed bool) []string {
	if n.Type().IsPerChannel() { // along axis 1, which is ONNX's default
		var scales []float32
		var zeros []uint8
		for _, p := range n.Channels {
			scales, zeros = append(scales, p.Scale), append(zeros, p.Zero)
		}
		return []string{
			e.Initializer(n.Name+".scale", wire.FloatVector(scales...)), e.Initializer(n.Name+".zero_point", wire.ArrayOf(wire.U8, zeros, len(zeros))),
		}
	}
	return []string{
		e.Initializer(n.Name+".scale", wire.Scalar(wire.F32, float64(n.Codes.Scale))),
		e.Initializer(n.Name+".zero_point", wire.Scalar(codeType(signed), float64(n.Codes.Zero)-e.offset(n, signed))),
	}
}

// quantized writes the quantizer of n. Limits are a Clip of the codes, which leaves the pattern that
// runtimes fuse into an integer kernel whole.
func (e *exporter) quantized(n *graph.Node, y string) string {
	whole := n.Codes.Lo == 0 && n.Codes.Hi == math.MaxUint8 || lowering.MovesCodes(n) && *n.Codes == *n.Inputs[0].Codes && !n.Type().IsPerChannel()
	if e.isSigned(n) && !whole { // TensorRT has no Clip of codes
		bounds := graph.Bounds{Lo: n.Codes.Dequantize(n.Codes.Lo), Hi: n.Codes.Dequantize(n.Codes.Hi)}
		if bounds.Lo == 0 && n.Codes.Hi == math.MaxUint8 {
			bounds = *graph.ReLU()
		}
		y, whole = e.clip(e.NodeNames.Claim(n.Name+".clip"), y, &bounds), true
	}
	inputs := append([]string{e.fenced(n, y)}, e.grid(n)...)
	if n.Op == graph.Quantize {
		y = e.Emit(n.Name, "QuantizeLinear", inputs)
	} else {
		y = e.Helper(n.Name, "QuantizeLinear", inputs)
	}
	if whole {
		return y
	}
	return e.Helper(n.Name, "Clip", []string{
		y, e.Initializer(n.Name+".lo", wire.Scalar(wire.U8, float64(n.Codes.Lo))), e.Initializer(n.Name+".hi", wire.Scalar(wire.U8, float64(n.Codes.Hi))),
	})
}

// functionOf gives a node of the function whose table n has, or nil. Other runtimes are faster with that.
func functionOf(n *graph.Node) *graph.Node {
	for _, f := range function.All {
		candidate := &graph.Node{Name: n.Name, Op: graph.Op(f.Name), Attrs: n.Attrs, Inputs: n.Inputs[:1], Codes: n.Codes}
		if lowered, err := lowering.On(candidate, candidate.Inputs, n.Type()); err == nil && bytes.Equal(lowered.Inputs[1].Value.Uint8s, n.Inputs[1].Value.Uint8s) {
			return candidate
		}
	}
	return nil
}

// writeLookup writes any other table as a Gather.
func (e *exporter) writeLookup(n *graph.Node) string {
	x, table := n.Inputs[0], n.Inputs[1].Value.Uint8s
	if e.isSigned(x) { // a negative index counts from the end
		zero := int(e.offset(x, true))
		table = slices.Concat(table[zero:], table[:zero])
	}
	index, values := e.Helper(n.Name, "Cast", []string{e.tensor(x)}, wire.IntAttribute("to", int(wire.I32))), wire.ArrayOf(wire.U8, table, len(table))
	if e.isSigned(n) {
		values = wire.ArrayOf(wire.I8, lessZero(table, n.Codes.Zero), len(table))
	}
	return e.Emit(n.Name, "Gather", []string{e.Initializer(n.Inputs[1].Name, values), index})
}

func lessZero(codes []uint8, zero uint8) []int8 {
	signed := make([]int8, len(codes))
	for i, code := range codes {
		signed[i] = int8(code - zero)
	}
	return signed
}
