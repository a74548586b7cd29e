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
		if describe(n) != describe(twin.Nodes[i]) {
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

// describe gives all of a node that training does not change.
func describe(n *graph.Node) string {
	text := fmt.Sprintln(n.Name, n.Op, fixedPart(n))
	for slot, in := range n.Inputs {
		if in != nil {
			text += fmt.Sprintln(slot, in.Name)
		}
	}
	return text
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

// storeTwin adds to a checkpoint the parameters of another state of its model, and gives the observers.
func storeTwin(f *modelfile.File, prefix string, twin *graph.Graph) map[string]*graph.Observer {
	observers := map[string]*graph.Observer{}
	for _, n := range twin.Nodes {
		if n.Value != nil {
			f.Tensors[prefix+n.Name] = n.Value
		}
		if n.Observer != nil {
			observers[n.Name] = new(*n.Observer)
			observers[n.Name].Compensation = nil // which is large, and the same in both
		}
	}
	return observers
}

func hasTwin(f *modelfile.File, prefix string) bool {
	return slices.ContainsFunc(f.Graph.Nodes, func(n *graph.Node) bool { return f.Tensors[prefix+n.Name] != nil })
}

// loadTwin undoes storeTwin.
func loadTwin(f *modelfile.File, prefix string, observers map[string]*graph.Observer) (*graph.Graph, error) {
	twin := f.Graph.Clone()
	for _, n := range twin.Nodes {
		value, observer := f.Tensors[prefix+n.Name], observers[n.Name]
		if (n.Value != nil) != (value != nil) || (n.Observer != nil) != (observer != nil) {
			return nil, fmt.Errorf("it lacks %q", prefix+n.Name)
		}
		if n.Value = value; observer != nil {
			compensation := n.Observer.Compensation
			*n.Observer = *observer
			n.Observer.Compensation = compensation
		}
	}
	return twin, twin.Verify()
}
