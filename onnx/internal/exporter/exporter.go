// Package exporter turns a graph into an ONNX model.
package exporter

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// The opset of an export is the oldest with dilated average pooling and circular padding. A pooling
// in ceil mode needs the later one, before which ONNX defined a last window that no runtime gives.
const (
	exportOpset = 19
	ceilOpset   = 22
)

// exporter writes one graph. A node on codes is written as the float operator that it stands for,
// between the DequantizeLinear nodes of its operands and a QuantizeLinear of its own.
type exporter struct {
	wire.Budget
	wire.Draft
	notes  wire.Notes
	opset  int64
	shapes map[*graph.Node][]int
	// pinned is set once an operator has been written that holds only at the nominal sizes.
	pinned bool

	// tensors has the name of each value as the graph has it, and floats as dequantized.
	tensors, floats map[*graph.Node]string
	grids           map[*graph.Node][]string
}

// Export writes a float or converted graph.
func Export(g *graph.Graph) (*pb.Model, error) {
	if g.Stage == graph.Prepared {
		return nil, errors.New("a prepared model cannot be exported; convert it first")
	}
	if err := g.Verify(); err != nil {
		return nil, err
	}
	g = g.Clone()
	g.RemoveDeadCode()
	shapes, err := g.Shapes(nil)
	if err != nil {
		return nil, err
	}
	e := &exporter{
		Budget: wire.Budget{Left: math.MaxInt64}, Draft: wire.NewDraft(), opset: exportOpset, shapes: shapes,
		tensors: map[*graph.Node]string{}, floats: map[*graph.Node]string{}, grids: map[*graph.Node][]string{},
		notes: wire.Notes{
			Version: 1, Shapes: map[string][]int{}, Outputs: map[string]string{},
			Floats: map[string]bool{}, Bits: map[string]int{}, Affine: map[string][2][]float32{},
		},
	}
	if err := e.writeGraph(g); err != nil {
		return nil, err
	}
	metadata, err := wire.WriteMetadata(g.Meta, e.notes)
	return &pb.Model{
		IrVersion: new(map[bool]int64{false: 9, true: 10}[e.opset >= ceilOpset]), Producer: new("qatkit"),
		Opsets: []*pb.Opset{{Domain: new(""), Version: &e.opset}}, Graph: e.Model, Metadata: metadata,
	}, err
}

func (e *exporter) writeGraph(g *graph.Graph) error {
	for _, in := range g.Inputs() {
		e.tensors[in], e.notes.Shapes[in.Name] = e.TensorNames.Claim(in.Name), in.Dims
	}
	outputs := make([]string, len(g.Outputs))
	for i, out := range g.Outputs {
		if outputs[i] = e.TensorNames.Claim(out.Name); outputs[i] != out.Name {
			e.notes.Outputs[outputs[i]] = out.Name
		}
	}
	for _, n := range g.Nodes {
		e.NodeNames.Claim(n.Name)
	}
	for _, n := range g.Nodes {
		if err := e.writeNode(n); err != nil {
			return n.Wrap(err)
		}
	}
	results := make([]string, len(g.Outputs))
	for i, out := range g.Outputs {
		if results[i] = e.tensor(out.Node); out.Node.Type().IsCodes() && out.Signed != isSigned(out.Node) {
			results[i] = e.Helper(out.Name, "QuantizeLinear", append([]string{e.dequantized(out.Node)}, e.newGrid(out.Node, out.Signed)...))
		}
	}
	e.nameOutputs(results, outputs)
	e.declare(g, outputs)
	return nil
}

// nameOutputs renames each result, or copies it if it is an input, a constant or another output.
func (e *exporter) nameOutputs(results, outputs []string) {
	names := map[string]string{}
	for _, n := range e.Model.Nodes {
		names[n.Outputs[0]] = n.Outputs[0]
	}
	for i, result := range results {
		if names[result] == result {
			names[result] = outputs[i]
		} else {
			names[e.Helper(outputs[i], "Identity", []string{result})] = outputs[i]
		}
	}
	for _, n := range e.Model.Nodes {
		for _, list := range [][]string{n.Inputs, n.Outputs} {
			for i, name := range list {
				if renamed, found := names[name]; found {
					list[i] = renamed
				}
			}
		}
	}
}

// declare writes the inputs and outputs. An axis is dynamic if the model also runs with that axis of
// every input doubled.
func (e *exporter) declare(g *graph.Graph, outputs []string) {
	inputs := g.Inputs()
	var others []map[*graph.Node][]int
	var axes []int
	for axis := 0; axis < graph.MaxRank && (axis == 0 || !e.pinned); axis++ {
		doubled := map[string][]int{}
		for _, in := range inputs {
			if axis < len(in.Dims) {
				doubled[in.Name] = slices.Clone(in.Dims)
				doubled[in.Name][axis] *= 2
			}
		}
		if shapes, err := g.Shapes(doubled); err == nil {
			others, axes = append(others, shapes), append(axes, axis)
		}
	}
	describe := func(name string, n *graph.Node, signed bool) *pb.Value {
		shape := new(pb.Shape)
		for axis, size := range e.shapes[n] {
			dim := &pb.Dimension{Size: new(int64(size))}
			if i := slices.IndexFunc(others, func(s map[*graph.Node][]int) bool { return s[n][axis] != size }); i >= 0 {
				if dim = (&pb.Dimension{Symbol: new(fmt.Sprintf("%s_%d", name, axis))}); axis == 0 && axes[i] == 0 && size == inputs[0].Dims[0] {
					dim.Symbol = new("batch")
				}
			}
			shape.Dims = append(shape.Dims, dim)
		}
		kind := wire.F32
		if n.Type().IsCodes() {
			kind = codeType(signed)
		}
		return &pb.Value{Name: &name, Type: &pb.Type{Tensor: &pb.TensorType{Element: new(int32(kind)), Shape: shape}}}
	}
	for _, in := range inputs {
		e.Model.Inputs = append(e.Model.Inputs, describe(in.Name, in, in.Signed))
	}
	for i, out := range g.Outputs {
		e.Model.Outputs = append(e.Model.Outputs, describe(outputs[i], out.Node, out.Signed))
	}
}
