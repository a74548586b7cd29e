package graph

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/internal/naming"
)

// Pass is one step of a stage. It changes the graph that it is given.
type Pass struct {
	Name string
	Run  func(*Graph) error
}

// Apply runs passes on a copy of g, and the verifier after each.
func Apply(g *Graph, passes ...Pass) (*Graph, error) { return apply(g, (*Graph).Clone, passes) }

// ApplyToView is Apply on a View, for passes that change no tensor in place.
func ApplyToView(g *Graph, passes ...Pass) (*Graph, error) { return apply(g, (*Graph).View, passes) }

func apply(g *Graph, copyOf func(*Graph) *Graph, passes []Pass) (*Graph, error) {
	if err := g.Verify(); err != nil {
		return nil, err
	}
	g = copyOf(g)
	for _, pass := range passes {
		if err := pass.Run(g); err != nil {
			return nil, err
		}
		if err := g.Verify(); err != nil {
			return nil, fmt.Errorf("after the pass %q: %w", pass.Name, err)
		}
	}
	return g, nil
}

// Rewrite visits the nodes in order, and replaces all uses of each by what replace returns. A node arrives with its
// operands already replaced. Replace may change it, give it new operands, or return another node, old or new. New nodes
// are inserted before their first user, with a suffix if their name is taken.
func (g *Graph) Rewrite(replace func(*Node) (*Node, error)) error {
	old := g.Nodes
	g.Nodes = make([]*Node, 0, len(old))
	placed := make(map[*Node]bool, len(old))
	standIn := make(map[*Node]*Node, len(old))
	for _, n := range old {
		for i, in := range n.Inputs {
			n.Inputs[i] = standIn[in]
		}
		next, err := replace(n)
		if err != nil {
			return n.Wrap(err)
		}
		standIn[n] = next
		g.place(next, placed)
	}
	for i, out := range g.Outputs {
		g.Outputs[i].Node = standIn[out.Node]
	}
	names := make(naming.Set, len(g.Nodes))
	for _, isOld := range []bool{true, false} { // old nodes keep their names
		for _, n := range g.Nodes {
			if (standIn[n] != nil) == isOld {
				n.Name = names.Claim(n.Name)
			}
		}
	}
	return nil
}

// place appends n after its operands, and skips the nodes that are placed already.
func (g *Graph) place(n *Node, placed map[*Node]bool) {
	if n == nil || placed[n] {
		return
	}
	placed[n] = true
	for _, in := range n.Inputs {
		g.place(in, placed)
	}
	g.Add(n)
}

// RemoveDeadCode drops the nodes that no output needs. Inputs stay, since callers name them.
func (g *Graph) RemoveDeadCode() {
	live := make(map[*Node]bool, len(g.Nodes))
	for _, out := range g.Outputs {
		live[out.Node] = true
	}
	for _, n := range slices.Backward(g.Nodes) {
		if live[n] {
			for _, in := range n.Inputs {
				live[in] = true
			}
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *Node) bool { return !live[n] && n.Op != Input })
}

// DeadCode gives RemoveDeadCode as a pass.
func DeadCode() Pass {
	return Pass{"remove dead code", func(g *Graph) error {
		g.RemoveDeadCode()
		return nil
	}}
}
