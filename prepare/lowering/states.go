package lowering

import (
	"maps"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
)

// States marks the inputs of a graph of any stage that are fed back from its outputs.
//
// No file marks them, so they are inferred. A state and another input together compute a value that is copied into
// an output of the state's shape, and every layer on the way reads the state directly, as recurrent weights do.
// That rules out image-to-image models, whose deeper layers read only other layers.
func States(g *graph.Graph) map[*graph.Node]bool {
	states := map[*graph.Node]bool{}
	for _, c := range findCells(g) {
		states[c.state] = true
	}
	return states
}

// NextStates marks the values that a state is updated to.
func NextStates(g *graph.Graph) map[*graph.Node]bool {
	next := map[*graph.Node]bool{}
	for _, c := range findCells(g) {
		maps.Copy(next, c.updates)
	}
	return next
}

// StateReaders marks the layers with weights that update a state from its old value.
func StateReaders(g *graph.Graph) map[*graph.Node]bool {
	readers := map[*graph.Node]bool{}
	for _, c := range findCells(g) {
		for _, n := range c.readers(g) {
			readers[n] = true
		}
	}
	return readers
}

// cell is a state and what updates it.
type cell struct {
	state *graph.Node
	// updates marks the new values of the state.
	updates map[*graph.Node]bool
	// carried is set if the state reaches its first update through no layer, as the c of an LSTM does.
	carried bool
}

func findCells(g *graph.Graph) (cells []cell) {
	inputs := g.Inputs()
	if len(inputs) < 2 {
		return nil
	}
	shapes, _ := g.Shapes(nil) // none if an input has no nominal shape, and then any output may be the one
	joint := jointValues(g)
	for _, in := range inputs {
		c := cell{state: in, updates: map[*graph.Node]bool{}}
		for _, out := range g.Outputs {
			if slices.Equal(shapes[in], shapes[out.Node]) {
				c.addUpdates(out.Node, joint)
			}
		}
		// Without shapes, a lone output that layers compute from an input is more likely a result than a state.
		if c.isUpdated(g) && (shapes != nil || c.carried || len(g.Outputs) > 1) {
			cells = append(cells, c)
		}
	}
	if len(cells) == len(inputs) { // the signal has the shape of a state, and by convention comes first
		signal := max(slices.IndexFunc(cells, func(c cell) bool { return !c.carried }), 0)
		return slices.Delete(cells, signal, signal+1)
	}
	return cells
}

// jointValues marks the values that depend on two inputs or more.
func jointValues(g *graph.Graph) map[*graph.Node]bool {
	joint, source := map[*graph.Node]bool{}, map[*graph.Node]*graph.Node{}
	for _, n := range g.Nodes {
		if n.Op == graph.Input {
			source[n] = n
		}
		for _, x := range n.Activations() {
			if source[x] != nil {
				joint[n], source[n] = joint[n] || joint[x] || source[n] != nil && source[n] != source[x], source[x]
			}
		}
	}
	return joint
}

// addUpdates marks n and all that is copied into it, as far as they depend on several inputs.
func (c *cell) addUpdates(n *graph.Node, joint map[*graph.Node]bool) {
	if !joint[n] || c.updates[n] {
		return
	}
	c.updates[n] = true
	if n.Traits().Reach == op.Copy || n.Op == graph.Observe || n.Op == graph.Quantize || n.Op == graph.Dequantize {
		for _, x := range n.Activations() {
			c.addUpdates(x, joint)
		}
	}
}

// paths says by which kinds of path a state reaches a value.
type paths uint8

const (
	direct  paths = 1 << iota // through no layer
	shallow                   // through layers that the state reaches directly
	deep                      // through any other layer
)

// isUpdated reports whether the state reaches an update, and by no deep path. It sets carried.
func (c *cell) isUpdated(g *graph.Graph) bool {
	if len(c.updates) == 0 {
		return false
	}
	reached := map[*graph.Node]paths{c.state: direct}
	for _, n := range g.Nodes {
		var p paths
		for _, x := range n.Activations() {
			p |= reached[x]
		}
		switch {
		case p == 0:
			continue
		case !IsLayer(n):
		case p&direct != 0:
			p = p&^direct | shallow
		default:
			p = deep
		}
		if reached[n] = p; c.updates[n] && p&deep == 0 {
			c.carried = p&direct != 0
			return true
		}
	}
	return false
}

// readers lists the layers with weights that read the old state and lead to an update with no other layer between.
func (c *cell) readers(g *graph.Graph) (readers []*graph.Node) {
	old := map[*graph.Node]bool{c.state: true}
	readsOld := func(n *graph.Node) bool {
		return slices.ContainsFunc(n.Activations(), func(x *graph.Node) bool { return old[x] })
	}
	for _, n := range g.Nodes {
		old[n] = old[n] || !IsLayer(n) && !c.updates[n] && readsOld(n)
	}
	leads := map[*graph.Node]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		if !leads[n] && !c.updates[n] || IsLayer(n) && !readsOld(n) {
			continue
		}
		if n.Op.Weighted() {
			readers = append(readers, n)
		}
		for _, x := range n.Activations() {
			leads[x] = true
		}
	}
	return readers
}

// IsLayer reports whether n has weights to quantize, as a recurrent layer does too.
func IsLayer(n *graph.Node) bool { return n.Op.Weighted() || n.Op.Recurrent() }
