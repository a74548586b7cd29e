package train

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
)

// adopt copies into the trainer's graph all that training has changed in a twin of it, and starts
// a new optimizer. Tensors keep their memory, which modules share.
func (t *Trainer) adopt(twin *graph.Graph) error {
	if len(twin.Nodes) != len(t.graph.Nodes) || twin.Stage != t.graph.Stage {
		return fmt.Errorf("it holds another model: a %s one of %d nodes, not a %s one of %d",
			twin.Stage, len(twin.Nodes), t.graph.Stage, len(t.graph.Nodes))
	}
	for i, n := range t.graph.Nodes {
		if !alike(n, twin.Nodes[i]) {
			return fmt.Errorf("it holds another model, which differs at node %q", n.Name)
		}
	}
	for i, n := range t.graph.Nodes {
		from := twin.Nodes[i]
		n.Frozen, n.Dims = from.Frozen, slices.Clone(from.Dims)
		if n.Value != nil {
			copy(n.Value.Floats, from.Value.Floats)
		}
		if n.Observer != nil {
			*n.Observer = *from.Observer.Clone()
		}
	}
	return t.start()
}

// alike reports whether two nodes differ only in what training changes.
func alike(a, b *graph.Node) bool {
	sameOperand := func(slot int) bool {
		x, y := a.Input(slot), b.Input(slot)
		return x == y || x != nil && y != nil && x.Name == y.Name
	}
	for slot := range max(len(a.Inputs), len(b.Inputs)) {
		if !sameOperand(slot) {
			return false
		}
	}
	return a.Name == b.Name && a.Op == b.Op && fixedPart(a) == fixedPart(b)
}

// fixedPart describes the attributes, the shape of a value and the kind of an observer. As text, a
// list that is empty equals one that is missing.
func fixedPart(n *graph.Node) string {
	attrs := n.Attrs
	if attrs.Frozen = false; n.Op == graph.Input {
		attrs.Dims = nil
	}
	text, _ := json.Marshal(attrs) // a verified node's attributes are finite
	switch {
	case n.Value != nil:
		return fmt.Sprint(string(text), n.Value.DType, n.Value.Shape)
	case n.Observer != nil:
		o := n.Observer
		return fmt.Sprint(o.Kind, o.Options, o.Bits, o.Weight, o.PerChannel, o.Axis)
	default:
		return string(text)
	}
}

// storeBest adds to a checkpoint the parameters of the best model so far, and gives its observers.
func storeBest(f *modelfile.File, best *graph.Graph) map[string]*graph.Observer {
	observers := map[string]*graph.Observer{}
	for _, n := range best.Nodes {
		if n.Value != nil {
			f.Tensors[prefixBest+n.Name] = n.Value
		}
		if n.Observer != nil {
			observers[n.Name] = n.Observer
		}
	}
	return observers
}

// loadBest undoes storeBest.
func loadBest(f *modelfile.File, observers map[string]*graph.Observer) (*graph.Graph, error) {
	best := f.Graph.Clone()
	for _, n := range best.Nodes {
		value, observer := f.Tensors[prefixBest+n.Name], observers[n.Name]
		if (n.Value != nil) != (value != nil) || (n.Observer != nil) != (observer != nil) {
			return nil, fmt.Errorf("its best model lacks %q", n.Name)
		}
		if n.Value = value; observer != nil {
			*n.Observer = *observer
		}
	}
	return best, best.Verify()
}
