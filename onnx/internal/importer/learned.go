package importer

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// markLearnedFactors makes layer scales, and the scales and shifts of norms, trainable, under the names of their initializers.
//
// A file does not say which of its tensors were learned. Those that normalize an input or decode boxes must stay
// as they are, so a factor counts only if it is a vector, and stands directly after a layer or between two.
func (im *importer) markLearnedFactors() {
	g, names := im.graph, naming.Set{}
	afterLayer, beforeLayer := lowering.AroundLayers(g)
	for _, n := range g.Nodes {
		names.Claim(n.Name)
	}
	for _, n := range slices.Backward(g.Nodes) {
		for slot, x := range n.Activations() {
			name := im.initializerOf[x.Name]
			shifts := n.Op == graph.Add && n.Inputs[1-slot].Op == graph.Mul && slices.ContainsFunc(n.Inputs[1-slot].Inputs, isNorm)
			if n.Op != graph.Mul && !shifts || x.Op != graph.Param || x.Trainable || x.Type().IsInteger() || name == "" {
				continue
			}
			other, length := n.Inputs[1-slot], graph.Elements(x.Value.Shape)
			for other.Op == graph.Reshape || other.Op == graph.Transpose || other.Op == graph.BatchNorm {
				other = other.Inputs[0]
			}
			if length > 1 && slices.Contains(x.Value.Shape, length) && (other.Op.Weighted() || isNorm(other) || shifts || afterLayer[other] && beforeLayer[n]) {
				x.Name, x.Trainable = names.Claim(name), true
			}
		}
	}
}

func isNorm(n *graph.Node) bool { return n.Op == graph.LayerNorm || n.Op == graph.GroupNorm }
