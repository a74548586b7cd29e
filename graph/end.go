package graph

import "github.com/qatkit/qatkit/internal/naming"

// EndWith makes n the only output. It adds the new nodes that n depends on, with a suffix if a name is taken, and
// removes dead code.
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
