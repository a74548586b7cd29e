package prepare

import (
	"cmp"
	"errors"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// insertion places observers. Its maps hold the nodes as they stand for their users.
type insertion struct {
	choices map[*graph.Node]choice
	uses    map[*graph.Node]use
	// grids gives the Observe of each value on a grid, and lazily that of each float value that some
	// users read quantized, while the others read it as it is.
	grids, lazily map[*graph.Node]*graph.Node
	// narrower gives the Observe through which layers read a value that is wider for the sake of other users.
	narrower map[*graph.Node]*graph.Node
	constant map[*graph.Node]bool
	// beforeNorm marks the values that a layer, group or instance norm reads.
	beforeNorm map[*graph.Node]bool
}

func (p *preparation) insertObservers(g *graph.Graph) error {
	g.Stage = graph.Prepared
	constant := constants(g)
	s := insertion{
		choices: p.choices, uses: findUses(g, p.choices, constant), constant: constant, beforeNorm: normalizedValues(g),
		grids: map[*graph.Node]*graph.Node{}, lazily: map[*graph.Node]*graph.Node{}, narrower: map[*graph.Node]*graph.Node{},
	}
	if err := g.Rewrite(s.visit); err != nil {
		return err
	}
	s.shareAroundConcats(g)
	_, err := observers.Attach(g) // which gives fixed observers their scales
	return err
}

func (s *insertion) visit(n *graph.Node) (*graph.Node, error) {
	if n.Op == graph.Input || s.constant[n] {
		return n, nil
	}
	if c := s.choices[n]; n.Op.Recurrent() && !c.float {
		n.Bits = cmp.Or(c.weights.Bits, quant.MaxBits)
	}
	float := s.staysFloat(n)
	if !float {
		for i, x := range n.Activations() {
			if s.readsUnrounded(n, x) {
				float = true
			} else {
				n.Inputs[i] = s.quantized(x)
			}
		}
	}
	switch {
	case lowering.MovesCodes(n):
		s.grids[n] = s.grids[n.Inputs[0]]
		return n, nil
	case float:
		return n, nil
	case n.Op.Weighted():
		n.Inputs[graph.SlotX] = s.narrowed(n.Inputs[graph.SlotX])
		if err := s.quantizeWeights(n); err != nil {
			return n, err
		}
	}
	// Other runtimes have no convolution from codes to floats.
	if s.uses[n].floatsSuffice && (n.Op != graph.Conv || !s.choices[n].activations.perTensor() || !s.beforeNorm[n]) {
		return n, nil
	}
	return s.observe(n), nil
}

// readsUnrounded reports whether n, which leads to a quantized layer, takes x in float all the same.
func (s *insertion) readsUnrounded(n, x *graph.Node) bool {
	if s.grids[x] != nil || n.Op.Weighted() || n.Op == graph.Concat || lowering.MovesCodes(n) {
		return false
	}
	if s.constant[x] {
		return !s.choices[n].activations.perTensor()
	}
	return s.uses[x].floatsSuffice
}

// staysFloat holds for what is configured so or has no integer form, and where quantizing would
// only add a rounding: after the last quantized layer, and for constants applied to floats, as when
// a model normalizes its input.
func (s *insertion) staysFloat(n *graph.Node) bool {
	if s.choices[n].float || !lowering.HasIntegerForm(n) {
		return true
	}
	if n.Op.Weighted() {
		return false
	}
	var float, constant bool
	for _, x := range n.Activations() {
		constant, float = constant || s.constant[x], float || !s.constant[x] && s.grids[x] == nil
	}
	return s.uses[n].demand < forLayer || constant && float
}

// quantized gives x on a grid.
func (s *insertion) quantized(x *graph.Node) *graph.Node {
	if s.grids[x] != nil {
		return x
	}
	if s.lazily[x] == nil {
		s.lazily[x] = s.observe(x)
	}
	return s.lazily[x]
}

// narrowed gives a value on a grid as a layer with weights reads it.
func (s *insertion) narrowed(x *graph.Node) *graph.Node {
	c := s.choices[s.grids[x].Inputs[0]]
	if c.forLayers.Bits == c.activations.Bits {
		return x
	}
	if s.narrower[x] == nil {
		s.narrower[x] = &graph.Node{Name: x.Name + ".narrow", Op: graph.Observe, Inputs: []*graph.Node{x}, Observer: c.forLayers.observer(false)}
	}
	return s.narrower[x]
}

func (s *insertion) observe(x *graph.Node) *graph.Node {
	state := s.choices[x].activations.observer(false)
	if s.constant[x] {
		state = &graph.Observer{Kind: observers.MinMax, Bits: quant.MaxBits}
	}
	observe := &graph.Node{Name: x.Name + ".observer", Op: graph.Observe, Inputs: []*graph.Node{x}, Observer: state}
	s.grids[observe] = observe
	return observe
}

// quantizeWeights gives each layer an observer of its own, even for shared weights: what it must see
// depends on the layer's batch norm, and its width on the layer's place.
func (s *insertion) quantizeWeights(n *graph.Node) error {
	if weights := lowering.OutputMajor(n); weights == nil || weights.Op != graph.Param || len(weights.Value.Shape) < 2 {
		return errors.New("its weights are computed, not stored; leave this layer in float")
	}
	state := s.choices[n].weights.observer(true)
	if n.Op == graph.AddMM && state.PerChannel {
		state.Axis = 1
	}
	n.Inputs[graph.SlotWeight] = &graph.Node{
		Name: n.Name + ".weight_observer", Op: graph.Observe, Inputs: []*graph.Node{n.Inputs[graph.SlotWeight]}, Observer: state,
	}
	return nil
}

// shareAroundConcats gives a concatenation and its operands one observer, so that it copies codes.
// An operand keeps its own if that is configured differently, or watches a constant or an input of
// the model that other layers read too, since those should not lose precision for its sake.
func (s *insertion) shareAroundConcats(g *graph.Graph) {
	users, merged := g.Users(), map[*graph.Observer]*graph.Observer{}
	var root func(o *graph.Observer) *graph.Observer
	root = func(o *graph.Observer) *graph.Observer {
		if merged[o] == nil {
			return o
		}
		merged[o] = root(merged[o])
		return merged[o]
	}
	for _, n := range g.Nodes {
		if n.Op != graph.Observe || n.Inputs[0].Op != graph.Concat || len(users[n.Inputs[0]]) > 1 {
			continue
		}
		for _, x := range n.Inputs[0].Inputs {
			own := s.grids[x]
			if own == nil || s.constant[own.Inputs[0]] || own.Inputs[0].Op == graph.Input && len(users[own]) > 1 {
				continue
			}
			if a, b := root(n.Observer), root(own.Observer); a != b && sameSettings(a, b) {
				merged[a] = b
			}
		}
	}
	for _, n := range g.Nodes {
		n.Observer = root(n.Observer)
	}
}

// constants marks the nodes that no input reaches.
func constants(g *graph.Graph) map[*graph.Node]bool {
	constant := map[*graph.Node]bool{}
	for _, n := range g.Nodes {
		constant[n] = n.Op != graph.Input && n.Sizes == nil && !n.Op.Recurrent() &&
			!slices.ContainsFunc(n.Inputs, func(in *graph.Node) bool { return in != nil && !constant[in] })
	}
	return constant
}
