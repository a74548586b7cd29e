package graph

import "github.com/qatkit/qatkit/internal/naming"

// EndWith makes n the only output. It adds the new nodes that n needs, with a suffix if their name is taken, and drops those that it does not.
func (g *Graph) EndWith(output string, n *Node) error {
	names, placed := naming.Set{}, map[*Node]bool{}
	old := g.Nodes
	g.Nodes, g.Outputs = nil, []Output{{Name: output, Node: n}}
	for _, n := range append(old, n) {
		g.place(n, placed)
	}
	for _, n := range g.Nodes {
		n.Name = names.Claim(n.Name)
	}
	g.RemoveDeadCode()
	return g.Verify()
}
