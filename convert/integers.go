package convert

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// integers carries out the plan of a prepared graph.
type integers struct {
	plan  *lowering.Plan
	types map[*graph.Node]graph.Type
	// floats holds the Dequantize of each new node that gives codes. Only those that are read are kept.
	floats map[*graph.Node]*graph.Node
	// first holds the new layer whose codes the other readers of an Observe of weights share.
	first map[*graph.Node]*graph.Node
}

func lowerIntegers(g *graph.Graph) error {
	plan, types, err := lowering.AnalyzeTypes(g)
	if err != nil {
		return err
	}
	s := integers{plan, types, map[*graph.Node]*graph.Node{}, map[*graph.Node]*graph.Node{}}
	if err := g.Rewrite(s.visit); err != nil {
		return err
	}
	names := make(naming.Set, len(g.Nodes))
	for _, n := range g.Nodes {
		names.Claim(n.Name)
	}
	for i, out := range g.Outputs {
		if s.floats[out.Node] != nil {
			last := dequantize(out.Node)
			last.Name = names.Claim(last.Name)
			g.Outputs[i].Node = g.Add(last)
		}
	}
	return nil
}

func (s integers) visit(n *graph.Node) (*graph.Node, error) {
	switch role := s.plan.Role(n); {
	case role == lowering.Weight:
		return n, nil // its layer reads through it, and leaves it dead
	case role == lowering.Absorbed, role == lowering.Moves && n.Op == graph.Dropout:
		return n.Inputs[0], nil
	case role == lowering.Float:
		for i, in := range n.Inputs {
			if floats := s.floats[in]; floats != nil {
				n.Inputs[i] = floats
			}
		}
		return n, nil
	}
	out := s.types[n]
	if x := n.Inputs[0]; n.Op == graph.Observe && x.Type().IsCodes() && (out.IsPerChannel() || x.Type().IsPerChannel()) {
		n.Inputs[0] = s.floats[x]
	}
	lowered, err := lowering.On(n, n.Activations(), out)
	if out.IsCodes() && err == nil {
		s.floats[lowered] = dequantize(lowered)
	}
	if _, observe := lowering.Weights(n); observe != nil && err == nil {
		s.share(observe, lowered)
	}
	return lowered, err
}

// share has a tied layer read the codes of the first, unless its bias has widened the scale of a row. For a row of zeros, an
// embedding does not mind which scale it has.
func (s integers) share(observe, layer *graph.Node) {
	first, own := s.first[observe], layer.Inputs[graph.SlotWeight].Value
	if first == nil {
		s.first[observe] = layer
		return
	}
	table := first.Inputs[graph.SlotWeight]
	for i, code := range own.Int8s {
		row := i / own.Shape[1]
		if code != table.Value.Int8s[i] || own.Scales[row] != table.Value.Scales[row] && (code != 0 || first.Op != graph.Embedding) {
			return
		}
	}
	if layer.Inputs[graph.SlotWeight] = table; layer.Op != graph.Embedding {
		table.Value.Scales, s.first[observe] = own.Scales, layer
	}
}

func dequantize(n *graph.Node) *graph.Node {
	return &graph.Node{Name: n.Name + ".float", Op: graph.Dequantize, Inputs: []*graph.Node{n}}
}
