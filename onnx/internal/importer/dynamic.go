package importer

import (
	"slices"

	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// ONNX Runtime's dynamic quantization takes a scale from each batch, so a sample's result depends on the others. Such a
// file is read as the float model with its rounded weights, which calibration can then quantize.

// roundedWeights is a DequantizeLinear of a constant that, unlike that, does not make the model a quantized one.
const roundedWeights = "RoundedWeights"

// dynamicFile finds the node that gives a tensor.
type dynamicFile struct {
	producers map[string]*pb.Node
	stored    map[string]*pb.Tensor
	nodes     []*pb.Node
}

func undoDynamicQuantization(g *pb.Graph) {
	f := dynamicFile{producers: map[string]*pb.Node{}, stored: map[string]*pb.Tensor{}}
	if !slices.ContainsFunc(g.GetNodes(), func(n *pb.Node) bool { return operatorName(n) == "DynamicQuantizeLinear" }) {
		return
	}
	for _, t := range g.GetInitializers() {
		f.stored[t.GetName()] = t
	}
	for _, n := range g.GetNodes() {
		for _, out := range n.GetOutputs() {
			f.producers[out] = n
		}
		if len(n.GetOutputs()) != 1 || !f.layer(n) && !f.embedding(n) {
			f.nodes = append(f.nodes, n)
		}
	}
	// What the patterns leave unread goes, and any other use of their operators is then refused.
	g.Nodes = between(&pb.Graph{Nodes: f.nodes}, nil, g.GetOutputs()).Nodes
}

// operand gives the node behind an input of n if that is of an operator with so many inputs, and otherwise nil.
func (f *dynamicFile) operand(n *pb.Node, slot int, op string, inputs int) *pb.Node {
	if slot < len(n.GetInputs()) {
		if p := f.producers[n.GetInputs()[slot]]; p != nil && operatorName(p) == op && len(p.GetInputs()) == inputs {
			return p
		}
	}
	return nil
}

// layer replaces Mul(Cast(MatMulInteger(a, b, a's zero, b's zero)), Mul(a's scale, b's scale)), or the same with ConvInteger.
func (f *dynamicFile) layer(n *pb.Node) bool {
	cast, scales := f.operand(n, 0, "Cast", 1), f.operand(n, 1, "Mul", 2)
	op, axis, product := "MatMul", -1, f.operand(cast, 0, "MatMulInteger", 4)
	if product == nil {
		op, axis, product = "Conv", 0, f.operand(cast, 0, "ConvInteger", 4)
	}
	if operatorName(n) != "Mul" || product == nil || scales == nil {
		return false
	}
	var floats []string
	for side, codes := range product.Inputs[:2] {
		parts := []string{codes, scales.Inputs[side], product.Inputs[2+side]}
		if quantizer := f.operand(product, side, "DynamicQuantizeLinear", 1); quantizer != nil && slices.Equal(quantizer.Outputs, parts) {
			floats = append(floats, quantizer.Inputs[0])
		} else if f.stored[parts[0]] != nil && f.stored[parts[1]] != nil {
			floats = append(floats, f.weights(parts, axis))
		} else {
			return false
		}
	}
	f.nodes = append(f.nodes, &pb.Node{Name: product.Name, Op: &op, Inputs: floats, Outputs: n.Outputs, Attributes: product.Attributes})
	return true
}

// embedding replaces DequantizeLinear(Gather(table, ids), scale, zero).
func (f *dynamicFile) embedding(n *pb.Node) bool {
	gather := f.operand(n, 0, "Gather", 2)
	if operatorName(n) != "DequantizeLinear" || gather == nil || len(n.Inputs) < 2 || f.stored[gather.Inputs[0]] == nil ||
		f.stored[n.Inputs[1]] == nil || len(f.stored[n.Inputs[1]].GetDims()) > 0 {
		return false
	}
	table := f.weights(slices.Concat(gather.Inputs[:1], n.Inputs[1:]), 0)
	f.nodes = append(f.nodes, &pb.Node{Name: gather.Name, Op: gather.Op, Inputs: []string{table, gather.Inputs[1]}, Outputs: n.Outputs, Attributes: gather.Attributes})
	return true
}

// weights gives the tensor of floats for codes, a scale and a zero point. Weights that are shared stay so.
func (f *dynamicFile) weights(parts []string, axis int) string {
	n := &pb.Node{Op: new(roundedWeights), Inputs: parts, Outputs: []string{parts[0] + "*" + parts[1]}, Attributes: []*pb.Attribute{wire.IntAttribute("axis", axis)}}
	if name := n.Outputs[0]; f.producers[name] == nil {
		f.producers[name], f.nodes = n, append(f.nodes, n)
	}
	return n.Outputs[0]
}
