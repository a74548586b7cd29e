package graph

import "github.com/qatkit/qatkit/internal/naming"

// EndWith makes n the only output. It adds the new nodes that n needs, with a suffix if their name is taken, and drops those that it does not.
func (g *Graph) EndWith(output string, n *Node) error {
	names, placed := naming.Set{}, map[*Node]bool{nil: true}
	var place func(*Node)
	place = func(n *Node) {
		if !placed[n] {
			for _, in := range n.Inputs {
				place(in)
			}
			n.Name, placed[n] = names.Claim(n.Name), true
			g.Add(n)
		}
	}
	old := g.Nodes
	g.Nodes, g.Outputs = nil, []Output{{Name: output, Node: n}}
	for _, n := range append(old, n) {
		place(n)
	}
	g.RemoveDeadCode()
	return g.Verify()
}
