package autograd

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// Unit is a node, together with the observers of its weights and its result if it is quantized.
type Unit struct {
	Node *graph.Node
	// sized is Node with its size expressions evaluated for the plan's shapes.
	sized *graph.Node
	// In has one value for each of Node.Activations.
	In  []*Value
	Out *Value
	// Params lists the parameters to whose gradients Backward adds.
	Params []*Param

	plan  *Plan
	model *Model
	index int
	role  lowering.Role
	// observe is the Observe node that the unit updates and quantizes by, if any.
	observe   *graph.Node
	layer     layer
	converted converted
	// savesInputs keeps the inputs alive for the backward pass.
	savesInputs bool
	// runErr is set by a forward pass that has met an invalid value, such as an index out of range.
	runErr error
}

func (p *Plan) newUnit(n *graph.Node, shape []int, values map[*graph.Node]*Value) (*Unit, error) {
	m := p.model
	u := &Unit{Node: n, plan: p, model: m, index: len(p.Units), role: m.Lowering.Role(n)}
	u.Out = &Value{Shape: shape, Unit: u, model: m, integer: integerOf(n), quantized: m.Lowering.Grid(n) != nil}
	if u.role == lowering.Computes || u.role == lowering.Quantizes {
		u.observe = m.Lowering.Grid(n)
		u.dependOn(m.scaleOf[u.observe.Observer])
	}
	for slot, in := range n.Inputs {
		switch {
		case slot < len(n.Activations()):
			u.In = append(u.In, values[in])
			values[in].readers++
			u.Out.NeedsGradient = u.Out.NeedsGradient || values[in].NeedsGradient
		case in == nil, n.Op.HasWeights() && slot == graph.SlotWeight:
		case in.Op != graph.Param:
			return nil, fmt.Errorf("its operand %q must be a parameter", in.Name)
		default:
			u.dependOn(m.paramOf[in])
		}
	}
	if n.Codes != nil && n.Op != graph.Input && !lowering.MovesCodes(n) { // raw inputs are trained on as real values
		return nil, errors.New("it is already in integers, and cannot be trained; start from the float model")
	}
	construct := constructorOf(n)
	if construct == nil {
		return nil, errors.New("this operation cannot be trained; start from the float model")
	}
	u.Out.NeedsGradient = u.Out.NeedsGradient && !n.Type().IsInteger() && n.Op != graph.Detach
	var err error
	if u.sized, err = n.At(p.shapes); err != nil {
		return nil, err
	}
	u.layer, err = construct(u)
	return u, err
}

// dependOn records that the unit reads a parameter, which may be nil or fixed. Frozen scales count as fixed, or the
// backward pass would go through every frozen layer for their sake.
func (u *Unit) dependOn(p *Param) {
	switch {
	case !p.Trainable() || slices.Contains(u.Params, p):
	case p.Scale && p.Node.Observer.Frozen:
		u.plan.frozen = append(u.plan.frozen, p.Node.Observer)
	default:
		u.Params = append(u.Params, p)
		u.Out.NeedsGradient = u.training()
	}
}

// Forward computes Out, once in a step, after the units of In.
func (u *Unit) Forward() error {
	if err := u.layer.Forward(); err != nil {
		return u.Node.Wrap(err)
	}
	if err := cmp.Or(u.runErr, u.ranks().Err()); err != nil {
		return err
	}
	if !u.savesInputs || !u.Out.NeedsGradient {
		u.releaseInputs()
	}
	return nil
}

// Backward adds to the gradients of In and Params, once in a step, after every unit that reads Out.
// It does nothing if no gradient has reached Out.
func (u *Unit) Backward() {
	gradient := &u.Out.gradient
	if gradient.data == nil {
		return
	}
	u.layer.Backward(gradient)
	gradient.release(&u.model.memory)
	if u.savesInputs {
		u.releaseInputs()
	}
}

func (u *Unit) releaseInputs() {
	for _, v := range u.In {
		v.unref()
	}
}

func (u *Unit) isa() kernels.ISA { return u.model.isa }

// training reports whether the unit's plan trains.
func (u *Unit) training() bool { return u.plan.mode == Training }

// seed differs from step to step and from unit to unit. It is SplitMix64's output number index.
func (u *Unit) seed() uint64 {
	z := u.plan.seed + uint64(u.index+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// param gives the parameter in a slot of the node, or nil.
func (u *Unit) param(slot int) *Param { return u.model.paramOf[u.Node.Input(slot)] }

// usesBatchStatistics reports whether the unit has a batch norm that is live in this step.
func (u *Unit) usesBatchStatistics() bool {
	n := u.Node
	return n.Normalizes() && (u.training() && !n.Frozen || n.Input(graph.SlotMean) == nil)
}

// hasEpilogue reports whether the raw result is clipped or observed.
func (u *Unit) hasEpilogue() bool { return u.observe != nil || u.Node.Clip != nil }
