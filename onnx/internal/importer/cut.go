package importer

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// cutGraph keeps what the chosen outputs need, from the chosen inputs on.
func cutGraph(model *pb.Model, bytes int, options Options) {
	if len(options.Inputs)+len(options.Outputs) == 0 {
		return
	}
	g := model.GetGraph()
	made, inputs := producers(g), slices.Clone(g.GetInputs())
	for _, name := range slices.Concat(options.Inputs, options.Outputs) {
		if (name == "" || made[name] == nil) && !slices.ContainsFunc(inputs, named(name)) {
			if at := slices.IndexFunc(g.GetNodes(), func(n *pb.Node) bool { return n.GetName() == name }); at >= 0 {
				refusef("%q is a node, but a cut is at a tensor; that node gives %q", name, g.GetNodes()[at].GetOutputs())
			}
			refusef("it has no tensor %q to cut at; a viewer such as Netron shows their names", name)
		}
	}
	for _, name := range options.Inputs {
		if !slices.ContainsFunc(inputs, named(name)) {
			inputs = append(inputs, describe(model, bytes, options, name))
		}
	}
	outputs := g.GetOutputs()
	if len(options.Outputs) > 0 {
		outputs = nil
		for _, name := range options.Outputs {
			outputs = append(outputs, &pb.Value{Name: &name})
		}
	}
	model.Graph = between(g, inputs, outputs)
	for _, name := range options.Inputs {
		if !slices.ContainsFunc(model.Graph.GetInputs(), named(name)) {
			refusef("no output depends on %q, so it cannot be an input", name)
		}
	}
}

func named(name string) func(*pb.Value) bool {
	return func(v *pb.Value) bool { return v.GetName() == name }
}

func between(g *pb.Graph, inputs, outputs []*pb.Value) *pb.Graph {
	part, needed, given := &pb.Graph{Initializers: g.GetInitializers(), Outputs: outputs}, map[string]bool{}, map[string]bool{"": true}
	for _, in := range inputs {
		given[in.GetName()] = true
	}
	for _, out := range outputs {
		needed[out.GetName()] = true
	}
	for _, n := range slices.Backward(g.GetNodes()) {
		if !slices.ContainsFunc(n.GetOutputs(), func(name string) bool { return needed[name] && !given[name] }) {
			continue
		}
		for _, name := range reads(n) {
			needed[name] = true
		}
		if slices.ContainsFunc(n.GetOutputs(), func(name string) bool { return name != "" && given[name] }) {
			n = proto.CloneOf(n)
			for i, name := range n.Outputs {
				if given[name] {
					n.Outputs[i] = ""
				}
			}
		}
		part.Nodes = append(part.Nodes, n)
	}
	slices.Reverse(part.Nodes)
	part.Inputs = slices.DeleteFunc(slices.Clone(inputs), func(in *pb.Value) bool { return !needed[in.GetName()] })
	return part
}

// describe gives the type and the shape of a tensor: as the file states them, or as what comes before it gives them.
// If neither does, it is of floats, and needs a shape from the caller.
func describe(model *pb.Model, bytes int, options Options, name string) *pb.Value {
	g := model.GetGraph()
	stated := &pb.Value{Name: &name, Type: &pb.Type{Tensor: &pb.TensorType{Element: new(int32(wire.F32))}}}
	if at := slices.IndexFunc(g.GetDescribed(), named(name)); at >= 0 {
		stated = g.GetDescribed()[at]
	}
	if stated.GetType().GetTensor().GetShape() != nil {
		return stated
	}
	before := &pb.Model{Opsets: model.GetOpsets(), Functions: model.GetFunctions(), Graph: between(g, g.GetInputs(), []*pb.Value{stated})}
	im, err := translated(before, bytes, Options{Path: options.Path, OnRead: options.OnRead})
	if err != nil {
		return stated
	}
	v, shape := im.values[name], new(pb.Shape)
	for _, e := range v.shape {
		dim := new(pb.Dimension)
		if !e.Varies() || im.onlyFixed(e) {
			dim.Size = new(int64(e.Int()))
		}
		shape.Dims = append(shape.Dims, dim)
	}
	return &pb.Value{Name: &name, Type: &pb.Type{Tensor: &pb.TensorType{Element: new(int32(v.element)), Shape: shape}}}
}

// Cut names tensors at which a graph can be cut, so as to leave out some nodes.
type Cut struct{ Inputs, Outputs []string }

// cutAround gives the cut that keeps the most layers: ahead of the nodes, or after them.
func cutAround(g *pb.Graph, left ...*pb.Node) Cut {
	computed := computedTensors(g)
	after, before, bad := map[string]bool{}, map[string]bool{}, map[*pb.Node]bool{}
	for _, n := range left {
		bad[n] = true
	}
	var ahead, behind Cut
	var layersAhead, layersBehind int
	for _, n := range g.GetNodes() {
		lost := bad[n] || slices.ContainsFunc(reads(n), func(name string) bool { return after[name] })
		for _, name := range n.GetOutputs() {
			after[name] = lost && name != ""
		}
		if lost {
			ahead.Outputs = append(ahead.Outputs, slices.DeleteFunc(reads(n), func(name string) bool { return after[name] || !computed[name] })...)
		} else if weightSlot(n) > 0 {
			layersAhead++
		}
	}
	for _, out := range g.GetOutputs() {
		if !after[out.GetName()] {
			ahead.Outputs = append(ahead.Outputs, out.GetName())
		}
	}
	kept := map[string]bool{}
	for _, n := range slices.Backward(g.GetNodes()) {
		lost := bad[n] || slices.ContainsFunc(n.GetOutputs(), func(name string) bool { return before[name] })
		for _, name := range reads(n) {
			before[name], kept[name] = before[name] || lost && computed[name], kept[name] || !lost
		}
		if lost {
			behind.Inputs = append(behind.Inputs, slices.DeleteFunc(slices.Clone(n.GetOutputs()), func(name string) bool { return !kept[name] || !computed[name] })...)
		} else if weightSlot(n) > 0 {
			layersBehind++
		}
	}
	switch {
	case layersAhead+layersBehind == 0:
		return Cut{}
	case layersBehind > layersAhead:
		return Cut{Inputs: slices.Compact(slices.Sorted(slices.Values(behind.Inputs)))}
	}
	return Cut{Outputs: slices.Compact(slices.Sorted(slices.Values(ahead.Outputs)))}
}

// computedTensors marks those that depend on the values of an input.
func computedTensors(g *pb.Graph) map[string]bool {
	computed := map[string]bool{}
	for _, in := range g.GetInputs() {
		computed[in.GetName()] = true
	}
	for _, t := range g.GetInitializers() {
		computed[t.GetName()] = false
	}
	for _, n := range g.GetNodes() {
		names := reads(n)
		switch operatorName(n) {
		case "Shape", "Size":
			names = nil
		case "CastLike":
			names = names[:min(len(names), 1)]
		}
		for _, out := range n.GetOutputs() {
			computed[out] = out != "" && slices.ContainsFunc(names, func(name string) bool { return computed[name] })
		}
	}
	return computed
}

// Advice gives the end of an error message, or nothing for no cut.
func (c Cut) Advice() string {
	switch {
	case len(c.Inputs) > 0:
		return fmt.Sprintf("\nto import what comes after, cut it with --inputs '%s', or onnx.Inputs", strings.Join(c.Inputs, ","))
	case len(c.Outputs) > 0:
		return fmt.Sprintf("\nto import what comes before, cut it with --outputs '%s', or onnx.Outputs", strings.Join(c.Outputs, ","))
	}
	return ""
}
