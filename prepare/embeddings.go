package prepare

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// A table with less than smallTable of a model's parameters has the width of an edge. Such tables, of positions or of
// types, add the same error to many tokens, and would save little.
const smallTable = 0.05

// isLookup holds for a Take of the rows of a stored matrix. A row of one value would be larger with its scale.
func isLookup(n *graph.Node) bool {
	if n == nil || n.Op != graph.Take || n.Axis != 0 || !n.Type().IsFloat() || n.IsConstant() {
		return false
	}
	table := n.Inputs[0]
	return table.Op == graph.Param && len(table.Value.Shape) == 2 && table.Value.Shape[1] > 1
}

// isSmallLookup reports whether n is a lookup in a small table, of a model with so many parameters.
func isSmallLookup(n *graph.Node, parameters int) bool {
	return isLookup(n) && float64(len(n.Inputs[0].Value.Floats)) < smallTable*float64(parameters)
}

// quantizeEmbeddings gives each table one observer, which the linear layers that are tied to it share. A table
// that something reads in float stays float, since the file would else hold it twice.
func (p *preparation) quantizeEmbeddings(g *graph.Graph) error {
	users, shared := g.Users(), map[*graph.Node]*graph.Node{}
	for _, table := range g.Nodes {
		if !slices.ContainsFunc(users[table], isLookup) {
			continue
		}
		var state *graph.Observer
		for _, n := range users[table] {
			own := p.tableObserver(n, users)
			if own == nil {
				state = nil
				break
			} else if state == nil || own.Bits > state.Bits {
				state = own
			}
		}
		if state != nil {
			shared[table] = &graph.Node{Name: table.Name + ".observer", Op: graph.Observe, Inputs: []*graph.Node{table}, Observer: state}
		}
	}
	return g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		switch observe := shared[n.Input(0)]; {
		case observe != nil && n.Op == graph.Observe:
			for _, head := range users[users[n][0]] {
				oneScale(head.Inputs[graph.SlotX])
			}
			return observe, nil
		case observe != nil:
			n.Op, n.Inputs = graph.Embedding, []*graph.Node{n.Inputs[1], observe}
		}
		return n, nil
	})
}

// tableObserver gives the observer that a user of a table wants for it, or nil if that needs floats.
func (p *preparation) tableObserver(n *graph.Node, users map[*graph.Node][]*graph.Node) *graph.Observer {
	isPlainLinear := func(head *graph.Node) bool { return head != nil && head.Op == graph.AddMM && !head.Normalizes() }
	switch {
	case isLookup(n) && !p.choices[n].floatTable:
		return p.choices[n].weights.observer(true)
	case n != nil && n.Op == graph.Observe && n.Observer.Weight && isPlainLinear(users[users[n][0]][0]):
		return n.Observer
	}
	return nil
}

// oneScale keeps the input of a tied layer from having a scale for each channel, which would fold into the table.
func oneScale(x *graph.Node) {
	if x.Op == graph.Observe {
		x.Observer.Split = ""
		return
	}
	for _, in := range x.Activations() {
		oneScale(in)
	}
}
