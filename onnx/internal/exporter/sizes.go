package exporter

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// expression writes one over the sizes of the inputs, in scalars of float64, as the graph computes it.
func (e *exporter) expression(text string) string {
	op := func(name string, in ...string) string { return e.Helper("size", name, in) }
	number := func(v float64) string { return e.Initializer("size.number", wire.Scalar(wire.F64, v)) }
	result, _ := size.Reader[string]{ // which the verifier has read
		Number: number,
		Axis: func(input, axis int) (string, error) {
			key := [2]int{input, axis}
			if e.sizes[key] == "" {
				e.sizes[key] = e.cast("size", op("Gather", op("Shape", e.inputs[input]), e.Initializer("size.axis", wire.Scalar(wire.I64, float64(axis)))), wire.F64)
			}
			return e.sizes[key], nil
		},
		Apply: func(word string, in ...string) string {
			switch word {
			case "//":
				return op("Floor", op("Div", in...))
			case "=":
				return e.cast("size", op("Equal", in...), wire.F64)
			case "<":
				return e.cast("size", op("Less", in...), wire.F64)
			case "f32":
				return e.cast("size", e.cast("size", in[0], wire.F32), wire.F64)
			case "if":
				return op("Where", e.cast("size", in[0], wire.Bool), in[1], in[2])
			}
			return op(map[string]string{"+": "Add", "*": "Mul", "/": "Div", "min": "Min", "max": "Max", "floor": "Floor", "sqrt": "Sqrt"}[word], in...)
		},
	}.Read(text)
	return result
}

func (e *exporter) cast(name, x string, to wire.Element) string {
	return e.Helper(name, "Cast", []string{x}, wire.IntAttribute("to", int(to)))
}

// settings gives a list of numbers, in which those with a text are computed.
func (e *exporter) settings(name string, plain *wire.Array, texts []string) string {
	if !slices.ContainsFunc(texts, func(text string) bool { return text != "" }) {
		return e.Initializer(name, plain)
	}
	parts := make([]string, plain.Len())
	for i, text := range texts {
		if text == "" {
			parts[i] = e.Initializer(name, wire.ArrayOf(plain.Element, []float64{plain.At(i)}, 1))
		} else {
			parts[i] = e.Helper(name, "Unsqueeze", []string{e.cast(name, e.expression(text), plain.Element), e.integers(name+".axis", 0)})
		}
	}
	return e.Helper(name, "Concat", parts, wire.IntAttribute("axis", 0))
}

func (e *exporter) integers(name string, list ...int) string {
	return e.Initializer(name, wire.IntVector(list...))
}

// texts gives the Sizes of a node, which has so many settings.
func texts(n *graph.Node, count int) []string {
	return append(slices.Clone(n.Sizes), make([]string, count-len(n.Sizes))...)
}

func writeSize(e *exporter, n *graph.Node, _ []string) string {
	return e.settings(n.Name, wire.ArrayOf(wire.ElementOf(n.Element), []float64{n.Number}, 1), n.Sizes)
}

func writeChoose(e *exporter, n *graph.Node, in []string) string {
	branch := func(name string, slot int) *pb.Attribute {
		result := e.TensorNames.Claim(n.Name + "." + name)
		return &pb.Attribute{Name: &name, Kind: pb.Attribute_GRAPH.Enum(), Graph: &pb.Graph{
			Name: &name, Nodes: []*pb.Node{{Op: new("Identity"), Inputs: []string{in[slot]}, Outputs: []string{result}}},
			Outputs: []*pb.Value{{Name: &result, Type: &pb.Type{Tensor: &pb.TensorType{Element: new(int32(wire.ElementOf(n.Element)))}}}},
		}}
	}
	condition := e.cast(n.Name, e.settings(n.Name+".slot", wire.IntVector(n.Axis), n.Sizes), wire.Bool)
	return e.Emit(n.Name, "If", []string{condition}, branch("else_branch", 0), branch("then_branch", 1))
}
