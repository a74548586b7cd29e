package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
	"github.com/qatkit/qatkit/onnx/internal/pb"
)

// namer finds the module path of a node, as far as the exporter has left traces of it.
type namer struct {
	// verbatim is set for our own files, whose names need no work.
	verbatim bool
	// taken has the paths of layers and containers, which no other node may go by.
	taken map[string]bool
}

func newNamer(g *pb.Graph, verbatim bool) *namer {
	nm := &namer{verbatim: verbatim, taken: map[string]bool{"": true}}
	for _, n := range g.GetNodes() {
		path, _ := modulePath(n)
		if weightSlot(n) > 0 {
			nm.taken[path] = true
		}
		for i := range len(path) {
			if path[i] == '.' {
				nm.taken[path[:i]] = true
			}
		}
	}
	return nm
}

// weightSlot gives the input that holds the weight of a layer, and 0 for other nodes.
func weightSlot(n *pb.Node) int {
	switch n.GetOp() {
	case "Conv", "ConvTranspose", "FusedConv", "Gemm", "FusedGemm", "MatMul", "BatchNormalization", "PRelu", "LSTM", "GRU":
		return 1
	case "QLinearConv", "QLinearMatMul", "QGemm":
		return 3
	default:
		return 0
	}
}

func (nm *namer) name(n *pb.Node) string {
	op := strings.ToLower(n.GetOp())
	if nm.verbatim {
		return cmp.Or(label(n), op)
	}
	path, scoped := modulePath(n)
	slot := weightSlot(n)
	if slot > 0 && slot < len(n.GetInputs()) {
		if owner, found := strings.CutSuffix(n.GetInputs()[slot], ".weight"); found && owner != "" {
			return owner
		}
	}
	switch {
	case strings.HasSuffix(op, "quantizelinear"):
		return strings.TrimSuffix(op, "linear")
	case !scoped:
		return shortName(cmp.Or(n.GetName(), op))
	case path != "" && (slot > 0 || !nm.taken[path]):
		return path
	}
	return strings.TrimPrefix(path+"."+op, ".")
}

// shortName keeps the first of the names that TensorFlow Lite joins when it fuses nodes.
func shortName(name string) string {
	first, _, _ := strings.Cut(name, ";")
	return cmp.Or(first, name)
}

// modulePath reads the scope that PyTorch gives a node. Its tracing exporter writes
// "/layer1/layer1.0/conv1/Conv", where an index repeats the scope before it. Its dynamo exporter
// lists the paths of all enclosing modules, and then the node's own name.
func modulePath(n *pb.Node) (path string, found bool) {
	for _, entry := range n.GetMetadata() {
		if scopes := strings.Split(entry.GetValue(), "'"); entry.GetKey() == "pkg.torch.onnx.name_scopes" && len(scopes) >= 5 {
			return scopes[len(scopes)-4], true
		}
	}
	scopes := strings.Split(n.GetName(), "/")
	if len(scopes) < 2 || scopes[0] != "" {
		return "", false
	}
	var parts []string
	for _, scope := range scopes[1 : len(scopes)-1] {
		if last := len(parts) - 1; last >= 0 && strings.HasPrefix(scope, parts[last]+".") {
			parts = parts[:last]
		}
		parts = append(parts, scope)
	}
	return strings.Join(parts, "."), true
}

// slotNames has PyTorch's names for the parameters of a layer.
var slotNames = [...]string{
	graph.SlotWeight: "weight", graph.SlotBias: "bias", graph.SlotGamma: "weight", graph.SlotBeta: "bias",
	graph.SlotMean: "running_mean", graph.SlotVariance: "running_var",
}

// settleNames makes the names unique, with first pick for inputs and then layers, and names each
// parameter and quantizer after the node that it serves.
func settleNames(g *graph.Graph) {
	names, named := naming.Set{}, map[*graph.Node]bool{}
	claim := func(n *graph.Node, name string) {
		if !named[n] {
			n.Name, named[n] = names.Claim(name), true
		}
	}
	for _, n := range g.Inputs() {
		claim(n, n.Name)
	}
	for _, n := range g.Nodes {
		if len(n.Inputs) > len(n.Activations()) {
			claim(n, n.Name)
		}
	}
	for _, n := range g.Nodes {
		for slot, in := range n.Inputs {
			switch {
			case in == nil || slot < len(n.Activations()):
			case n.Op.Recurrent():
				claim(in, n.Name+"."+slotNames[slot-1]+"_hh")
			case n.Op == graph.Lookup:
				claim(in, n.Name+".table")
			case in.Op == graph.Transpose:
				claim(in.Inputs[0], n.Name+".weight")
			default:
				claim(in, n.Name+"."+slotNames[slot])
			}
		}
	}
	for _, n := range g.Nodes {
		if slices.Contains([]graph.Op{graph.Quantize, graph.Dequantize}, n.Op) && n.Name == string(n.Op) &&
			!strings.HasSuffix(n.Inputs[0].Name, "quantize") {
			n.Name = n.Inputs[0].Name + "." + n.Name
		}
		claim(n, n.Name)
	}
}
