package convert

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/lowering"
	"github.com/qatkit/qatkit/internal/naming"
	"github.com/qatkit/qatkit/quant"
)

// integers carries out the plan of a prepared graph.
type integers struct {
	plan *lowering.Plan
	// floats holds the Dequantize of each new node that gives codes. Only those that are read are kept.
	floats map[*graph.Node]*graph.Node
}

func lowerIntegers(g *graph.Graph) error {
	plan, err := lowering.Analyze(g)
	if err != nil {
		return err
	}
	for _, n := range g.Nodes { // so that the error is about the first tensor, not the layer after it
		if _, err := codesOf(plan, n); err != nil {
			return err
		}
	}
	s := integers{plan, map[*graph.Node]*graph.Node{}}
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
	out, err := codesOf(s.plan, n)
	if err != nil {
		return nil, err
	}
	lowered, err := lowering.On(n, n.Activations(), out)
	if out != nil && err == nil {
		s.floats[lowered] = dequantize(lowered)
	}
	return lowered, err
}

// codesOf gives nil for a node that gives floats.
func codesOf(plan *lowering.Plan, n *graph.Node) (codes *quant.Params, err error) {
	if plan.Grid(n) != nil {
		codes = new(quant.Params)
		*codes, err = plan.Codes(n)
	}
	return codes, err
}

func dequantize(n *graph.Node) *graph.Node {
	return &graph.Node{Name: n.Name + ".float", Op: graph.Dequantize, Inputs: []*graph.Node{n}}
}
