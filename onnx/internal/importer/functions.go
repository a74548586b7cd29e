package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// inliner writes the bodies of a model's own functions in place of their calls.
type inliner struct {
	functions map[[3]string]*pb.Function
	// calls and size count what has been written, since functions that call each other can ask for any amount.
	calls, size int
}

// maxInlined bounds the bytes of all the bodies that are written out.
const maxInlined = 64 << 20

func inlineFunctions(model *pb.Model) {
	in := inliner{functions: map[[3]string]*pb.Function{}}
	for _, f := range model.GetFunctions() {
		in.functions[[3]string{f.GetDomain(), f.GetName(), f.GetOverload()}] = f
	}
	in.expand(model.GetGraph(), 0)
}

func (in *inliner) expand(g *pb.Graph, depth int) {
	if depth > maxNesting {
		refusef("its functions and branches nest deeper than the limit of %d", maxNesting)
	}
	var nodes []*pb.Node
	for _, n := range g.GetNodes() {
		if f := in.functions[[3]string{n.GetDomain(), n.GetOp(), n.GetOverload()}]; f != nil {
			body := in.body(f, n)
			in.expand(body, depth+1)
			nodes = append(nodes, body.GetNodes()...)
			continue
		}
		for _, a := range n.GetAttributes() {
			if a.GetGraph() != nil {
				in.expand(a.GetGraph(), depth+1)
			}
		}
		nodes = append(nodes, n)
	}
	if g.Nodes = nodes; len(nodes) > maxNodes {
		refusef("with its functions written out, it has more than the limit of %d nodes", maxNodes)
	}
}

// body gives a copy of the nodes of a function, with the tensors and attributes of a call.
func (in *inliner) body(f *pb.Function, call *pb.Node) *pb.Graph {
	if in.calls, in.size = in.calls+1, in.size+proto.Size(f)+len(wire.AllNodes(&pb.Graph{Nodes: f.GetNodes()}))*proto.Size(call); in.size > maxInlined {
		refusef("written out, its functions take more than the limit of %d MiB", maxInlined>>20)
	}
	body, names := proto.CloneOf(&pb.Graph{Nodes: f.GetNodes()}), map[string]string{"": ""}
	for i, name := range f.GetInputs() {
		if names[name] = ""; i < len(call.GetInputs()) {
			names[name] = call.GetInputs()[i]
		}
	}
	for i, name := range call.GetOutputs()[:min(len(call.GetOutputs()), len(f.GetOutputs()))] {
		if _, taken := names[f.GetOutputs()[i]]; name != "" && taken {
			body.Nodes = append(body.Nodes, &pb.Node{Op: new("Identity"), Inputs: []string{f.GetOutputs()[i]}, Outputs: []string{"\x00" + name}})
			names["\x00"+name] = name
		} else if name != "" {
			names[f.GetOutputs()[i]] = name
		}
	}
	rename := func(name string) string {
		if given, found := names[name]; found {
			return given
		}
		return fmt.Sprintf("%s#%d/%s", f.GetName(), in.calls, name)
	}
	for _, n := range wire.AllNodes(body) {
		if !strings.HasPrefix(n.GetName(), "/") { // which is a whole path already
			n.Name = new(label(call) + "/" + cmp.Or(n.GetName(), n.GetOp()))
		}
		renameNode(n, rename)
		n.Attributes = bound(n.GetAttributes(), slices.Concat(call.GetAttributes(), f.GetDefaults()))
	}
	return body
}

func renameNode(n *pb.Node, rename func(string) string) {
	for _, list := range [][]string{n.Inputs, n.Outputs} {
		for i, name := range list {
			list[i] = rename(name)
		}
	}
	for _, a := range n.GetAttributes() {
		for _, t := range a.GetGraph().GetInitializers() {
			t.Name = new(rename(t.GetName()))
		}
		for _, out := range slices.Concat(a.GetGraph().GetInputs(), a.GetGraph().GetOutputs()) {
			out.Name = new(rename(out.GetName()))
		}
	}
}

// bound gives each attribute that refers to another the first value of that name, or leaves it out.
func bound(attributes, values []*pb.Attribute) (list []*pb.Attribute) {
	for _, a := range attributes {
		at := slices.IndexFunc(values, func(v *pb.Attribute) bool { return v.GetName() == a.GetReference() })
		if a.Reference == nil {
			list = append(list, a)
		} else if at >= 0 {
			list = append(list, proto.CloneOf(values[at]))
			list[len(list)-1].Name = a.Name
		}
	}
	return list
}
