// Package graph is the one form that a model has at every stage: an ordered list of named nodes
// over a closed set of operations.
//
// Shapes are channels-first, as in PyTorch and ONNX. Batch and spatial sizes are not part of a
// model; each input only remembers a nominal shape.
package graph

import (
	"maps"
	"slices"

	"github.com/qatkit/qatkit/quant"
)

// Stage says whether a model is float, prepared or converted.
type Stage string

// The stages of a model.
const (
	// Float is a traced or imported model.
	Float Stage = "float"
	// Prepared is a model with fused layers and Observe nodes, ready to calibrate or train.
	Prepared Stage = "prepared"
	// Converted is a model that package infer runs, in integers, in float or in both.
	Converted Stage = "converted"
)

// Graph is a model.
type Graph struct {
	Stage Stage
	// Nodes lists every node after its inputs.
	Nodes   []*Node
	Outputs []Output
	// Meta travels with the model through every stage and file.
	Meta map[string]string
}

// SetMeta sets an entry of Meta, which may be nil.
func (g *Graph) SetMeta(key, value string) {
	if g.Meta == nil {
		g.Meta = map[string]string{}
	}
	g.Meta[key] = value
}

// Output names a result of a model.
type Output struct {
	Name string
	Node *Node
	// Signed marks raw codes that the caller sees as int8, 128 below the codes of Node.
	Signed bool
	// Squeeze makes package infer drop axis 0 for a batch of one, as a model that calls squeeze() does.
	Squeeze bool
}

// Node is an operation and the one value that it gives.
type Node struct {
	// Name is unique in the graph: a module path such as "layer1.0.conv1", or the key of an input.
	Name string
	Op   Op
	// Inputs holds the operands; one that is left out is nil, or missing at the end.
	Inputs []*Node
	Attrs
	// Value is the content of a Param.
	Value *Tensor
	// Observer is the state of an Observe. Nodes that must have one scale share it.
	Observer *Observer
	// Element is set when the node gives integers or booleans instead of floats.
	Element DType
	// Codes is set when the node gives uint8 codes instead of floats.
	Codes *quant.Params
	// Channels is set too if each channel of the codes has its own scale and zero point. See Type.
	Channels []quant.Params
}

// Input gives the operand in a slot, or nil if there is none.
func (n *Node) Input(slot int) *Node {
	if slot < len(n.Inputs) {
		return n.Inputs[slot]
	}
	return nil
}

// Add appends a node and returns it.
func (g *Graph) Add(n *Node) *Node {
	g.Nodes = append(g.Nodes, n)
	return n
}

// Inputs lists the Input nodes in order.
func (g *Graph) Inputs() []*Node {
	var inputs []*Node
	for _, n := range g.Nodes {
		if n.Op == Input {
			inputs = append(inputs, n)
		}
	}
	return inputs
}

// Find gives the node of that name, or nil.
func (g *Graph) Find(name string) *Node {
	if i := slices.IndexFunc(g.Nodes, func(n *Node) bool { return n.Name == name }); i >= 0 {
		return g.Nodes[i]
	}
	return nil
}

// Users lists the nodes that read each node, once per operand. A use as a model output is listed as nil.
func (g *Graph) Users() map[*Node][]*Node {
	users := make(map[*Node][]*Node, len(g.Nodes))
	for _, n := range g.Nodes {
		for _, in := range n.Inputs {
			if in != nil {
				users[in] = append(users[in], n)
			}
		}
	}
	for _, out := range g.Outputs {
		users[out.Node] = append(users[out.Node], nil)
	}
	return users
}

// Clone gives a deep copy.
func (g *Graph) Clone() *Graph { return g.copyWith((*Tensor).Clone) }

// View gives a copy that shares its tensors with g. It may be rewritten, but its tensors must not be changed in place, and
// training g changes it too.
func (g *Graph) View() *Graph { return g.copyWith(func(t *Tensor) *Tensor { return t }) }

func (g *Graph) copyWith(tensor func(*Tensor) *Tensor) *Graph {
	c := &Graph{Stage: g.Stage, Outputs: slices.Clone(g.Outputs), Meta: maps.Clone(g.Meta)}
	nodes := make(map[*Node]*Node, len(g.Nodes))
	observers := map[*Observer]*Observer{}
	for _, n := range g.Nodes {
		if n.Observer != nil && observers[n.Observer] == nil {
			observers[n.Observer] = n.Observer.Clone()
		}
		twin := &Node{
			Name: n.Name, Op: n.Op, Attrs: n.Attrs.clone(), //nolint:staticcheck // n.clone would read as a copy of the node
			Value: tensor(n.Value), Observer: observers[n.Observer], Element: n.Element, Codes: clonePointer(n.Codes), Channels: slices.Clone(n.Channels),
		}
		for _, in := range n.Inputs {
			twin.Inputs = append(twin.Inputs, nodes[in])
		}
		nodes[n] = c.Add(twin)
	}
	for i, out := range c.Outputs {
		c.Outputs[i].Node = nodes[out.Node]
	}
	return c
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	twin := *p
	return &twin
}
