package wire

import (
	"slices"

	"github.com/qatkit/qatkit/internal/naming"
	"github.com/qatkit/qatkit/onnx/internal/pb"
)

// Draft is a graph that is being written.
type Draft struct {
	Model                  *pb.Graph
	TensorNames, NodeNames naming.Set
}

// NewDraft starts a graph.
func NewDraft() Draft {
	return Draft{&pb.Graph{Name: new("main")}, naming.Set{}, naming.Set{}}
}

// Emit appends an operator with exactly the given name, and gives the name of its result.
func (e *Draft) Emit(name, op string, inputs []string, attributes ...*pb.Attribute) string {
	result := e.TensorNames.Claim(name)
	e.Model.Nodes = append(e.Model.Nodes, &pb.Node{
		Name: &name, Op: &op, Inputs: slices.Clone(inputs), Outputs: []string{result}, Attributes: attributes,
	})
	return result
}

// Helper is emit for an operator that serves the one that has the name.
func (e *Draft) Helper(name, op string, inputs []string, attributes ...*pb.Attribute) string {
	return e.Emit(e.NodeNames.Claim(name+"."+op), op, inputs, attributes...)
}

// Initializer stores a constant, and gives its name.
func (e *Draft) Initializer(name string, a *Array) string {
	t := &pb.Tensor{Name: new(e.TensorNames.Claim(name)), Element: new(int32(a.Element)), Dims: widen(a.Shape), Raw: a.Data}
	if width := Elements[a.Element].Bits / 8; width < a.Element.Size() {
		t.Raw = nil
		for element := range slices.Chunk(a.Data, a.Element.Size()) {
			t.Raw = append(t.Raw, element[:width]...)
		}
	}
	e.Model.Initializers = append(e.Model.Initializers, t)
	return t.GetName()
}

func widen(list []int) []int64 {
	result := make([]int64, len(list))
	for i, v := range list {
		result[i] = int64(v)
	}
	return result
}

// IntAttribute gives an attribute of one integer.
func IntAttribute(name string, v int) *pb.Attribute {
	return &pb.Attribute{Name: &name, Kind: pb.Attribute_INT.Enum(), Int: new(int64(v))}
}

// IntsAttribute gives one of a list.
func IntsAttribute(name string, v []int) *pb.Attribute {
	return &pb.Attribute{Name: &name, Kind: pb.Attribute_INTS.Enum(), Ints: widen(v)}
}

// FloatAttribute gives one of a float.
func FloatAttribute(name string, v float32) *pb.Attribute {
	return &pb.Attribute{Name: &name, Kind: pb.Attribute_FLOAT.Enum(), Float: &v}
}

// TextAttribute gives one of a string.
func TextAttribute(name, v string) *pb.Attribute {
	return &pb.Attribute{Name: &name, Kind: pb.Attribute_STRING.Enum(), Text: []byte(v)}
}

// AllNodes lists those of a graph and of its branches.
func AllNodes(g *pb.Graph) (nodes []*pb.Node) {
	for _, n := range g.GetNodes() {
		nodes = append(nodes, n)
		for _, a := range n.GetAttributes() {
			nodes = append(nodes, AllNodes(a.GetGraph())...)
		}
	}
	return nodes
}
