package lowering

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// Readers lists the nodes of a prepared graph that compute on quantized values. All quantization error reaches the outputs through
// them.
func Readers(g *graph.Graph) ([]*graph.Node, error) {
	plan, err := Analyze(g)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n *graph.Node) bool {
		return n.Op == graph.Observe || MovesCodes(n) || n.Op == graph.Concat ||
			n.Bits == 0 && !Quantized(n) && !slices.ContainsFunc(n.Activations(), func(x *graph.Node) bool { return plan.Grid(x) != nil })
	}), nil
}

// Unround returns a View of a prepared graph in which the named Readers compute in float, from
// unquantized operands.
func Unround(g *graph.Graph, names []string) (*graph.Graph, error) {
	g = g.View()
	plan, err := Analyze(g)
	if err != nil {
		return nil, err
	}
	floats := map[*graph.Node]*graph.Node{}
	var unrounded func(x *graph.Node) *graph.Node
	unrounded = func(x *graph.Node) *graph.Node {
		switch {
		case floats[x] != nil:
		case x.Op == graph.Observe:
			floats[x] = unrounded(x.Inputs[0])
		case plan.Role(x) == Moves || plan.Role(x) == Weight || x.Op == graph.Concat:
			floats[x] = &graph.Node{Name: x.Name + ".unrounded", Op: x.Op, Attrs: x.Attrs, Element: x.Element}
			for _, in := range x.Inputs {
				floats[x].Inputs = append(floats[x].Inputs, unrounded(in))
			}
		default:
			return x
		}
		return floats[x]
	}
	sites, named := CountSites(g), map[string]bool{}
	for _, name := range names {
		named[name] = true
	}
	for _, tied := range Tied(g) { // or the file would hold their table twice
		if slices.ContainsFunc(tied, func(n *graph.Node) bool { return named[n.Name] }) {
			for _, n := range tied {
				named[n.Name] = true
			}
		}
	}
	err = g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		for slot, in := range n.Inputs {
			if named[n.Name] && (slot < len(n.Activations()) || n.Op.HasWeights() && slot == graph.SlotWeight) {
				n.Inputs[slot], n.Bits = unrounded(in), 0
			}
		}
		AsTake(n)
		return n, nil
	})
	g.RemoveDeadCode()
	for o, count := range CountSites(g) {
		if o != nil && count != sites[o] {
			o.State = nil // it had a track for each node that shared it
		}
	}
	return g, err
}

// CountSites returns how many nodes share each observer.
func CountSites(g *graph.Graph) map[*graph.Observer]int {
	sites := map[*graph.Observer]int{}
	for _, n := range g.Nodes {
		sites[n.Observer]++
	}
	return sites
}
