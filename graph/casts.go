package graph

import "cmp"

// InsertCasts adds the casts to a graph that was built as if every value were a float, as package nn builds one.
// Indices are cast to int64, conditions to bool, and other integers and booleans to floats. A node whose types agree
// already is left alone.
func (g *Graph) InsertCasts() error {
	type key struct {
		operand *Node
		to      DType
	}
	casts := map[key]*Node{}
	return g.Rewrite(func(n *Node) (_ *Node, err error) {
		if err := n.checkOperands(); err != nil {
			return nil, err
		}
		if element, err := n.ResultElement(); err == nil && element == n.Element {
			return n, nil
		}
		for slot, in := range n.Activations() {
			k := key{operand: in}
			switch {
			case n.Op == Where && slot == 0:
				k.to = Bool
			case indexingSpecs[n.Op].shape != nil && slot == 1:
				k.to = I64
			}
			if in.Element != k.to {
				if casts[k] == nil {
					casts[k] = CastOf(in, k.to)
				}
				n.Inputs[slot] = casts[k]
			}
		}
		n.Element, err = n.ResultElement()
		return n, err
	})
}

// CastOf gives a new node that casts x to an Element, which is empty for floats.
func CastOf(x *Node, to DType) *Node {
	return &Node{Name: x.Name + "." + string(cmp.Or(to, F32)), Op: Cast, Inputs: []*Node{x}, Element: to}
}
