// Package exporter turns a graph into an ONNX model.
package exporter

import (
	"errors"
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/prepare"
)

// The opset of an export is the oldest with dilated average pooling and circular padding. A pooling in ceil mode
// needs the later one if its last window can start in the padding: before it, ONNX kept such a window, as no runtime does.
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
	users  map[*graph.Node][]*graph.Node
	// inputs has the names of the model's, and sizes those of their axes that expressions have read.
	inputs []string
	sizes  map[[2]int]string
	// pinned is set once an operator has been written that holds only at the nominal sizes.
	pinned bool
	// symmetric has activations written as int8 with the zero point 0, and biases as floats, as TensorRT takes them.
	symmetric bool

	// tensors has the name of each value as the graph has it, and floats as dequantized.
	tensors, floats map[*graph.Node]string
	grids           map[*graph.Node][]string
}

// Export writes a float or converted graph.
func Export(g *graph.Graph) (_ *pb.Model, err error) {
	defer panics.Refused(&err)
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
		Budget: wire.Budget{Left: math.MaxInt64}, Draft: wire.NewDraft(), opset: exportOpset, symmetric: prepare.IsSymmetric(g), shapes: shapes, users: g.Users(), sizes: map[[2]int]string{},
		tensors: map[*graph.Node]string{}, floats: map[*graph.Node]string{}, grids: map[*graph.Node][]string{},
		notes: wire.Notes{
			Version: 1, Shapes: map[string][]int{}, Outputs: map[string]string{},
			Floats: map[string]bool{}, Bits: map[string]int{}, Affine: map[string][2][]float32{}, Scales: map[string][]float32{}, Idle: map[string]bool{}, Gates: map[string]bool{}, Spelled: map[string]bool{}, Axes: map[string]int{},
		},
	}
	e.writeGraph(g)
	metadata, err := wire.WriteMetadata(g.Meta, e.notes)
	return &pb.Model{
		IrVersion: new(map[bool]int64{false: 9, true: 10}[e.opset >= ceilOpset]), Producer: new("qatkit"),
		Opsets: []*pb.Opset{{Domain: new(""), Version: &e.opset}}, Graph: e.Model, Metadata: metadata,
	}, err
}

func (e *exporter) writeGraph(g *graph.Graph) {
	for _, in := range g.Inputs() {
		e.tensors[in], e.notes.Shapes[in.Name] = e.TensorNames.Claim(in.Name), in.Dims
		if e.inputs, e.notes.Requires = append(e.inputs, e.tensors[in]), append(e.notes.Requires, in.Requires...); in.Axis != 0 {
			e.notes.Axes[in.Name] = in.Axis
		}
	}
	batch, others := e.freeAxes(g)
	outputs := make([]string, len(g.Outputs))
	for i, out := range g.Outputs {
		if outputs[i] = e.TensorNames.Claim(out.Name); outputs[i] != out.Name {
			e.notes.Outputs[outputs[i]] = out.Name
		}
	}
	for _, n := range g.Nodes {
		e.NodeNames.Claim(n.Name)
	}
	e.writeConditions(g, append(others, batch))
	for _, n := range g.Nodes {
		if err := wire.Try(func() { e.writeNode(n) }); err != nil {
			panics.Refuse(n.Wrap(err))
		}
	}
	results := make([]string, len(g.Outputs))
	for i, out := range g.Outputs {
		if results[i] = e.tensor(out.Node); out.Node.Type().IsCodes() && out.Signed != e.isSigned(out.Node) {
			results[i] = e.Helper(out.Name, "QuantizeLinear", append([]string{e.dequantized(out.Node)}, e.newGrid(out.Node, out.Signed)...))
		}
	}
	e.nameOutputs(results, outputs)
	if e.pinned {
		others = nil
	}
	e.declare(g, outputs, batch, others)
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
	for _, n := range wire.AllNodes(e.Model) {
		for _, list := range [][]string{n.Inputs, n.Outputs} {
			for i, name := range list {
				if renamed, found := names[name]; found {
					list[i] = renamed
				}
			}
		}
	}
}
