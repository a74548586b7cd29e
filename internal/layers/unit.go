package layers

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/lowering"
	"github.com/qatkit/qatkit/kernels"
)

// Unit is a node, together with the observers of its weights and its result if it works in integers.
type Unit struct {
	Node *graph.Node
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
	observe *graph.Node
	layer   layer
	// rereads says that the layer's backward pass reads the operands.
	rereads bool
}

// layer is the arithmetic of a unit, in floats and in codes.
type layer interface {
	// forward sets the unit's Out.
	forward() error
	// backward may overwrite or take the gradient of Out, and gives one to each operand that needs it.
	backward(gradient *buffer[float32])
}

// layerTable has a row for each operation that has a path of its own for codes. The rest are in operations.
var layerTable = map[graph.Op]func(*Unit) (layer, error){
	graph.Input: newInput, graph.Param: newConstant,
	graph.Conv: newWeighted, graph.ConvTranspose: newWeighted, graph.AddMM: newWeighted, graph.Linear: newWeighted,
	graph.Observe: newIdentity, graph.Clip: newIdentity, graph.BatchNorm: newBatchNorm,
	graph.Add: newSum, graph.Sub: newSum,
	graph.MaxPool: newMaxPool, graph.GlobalMaxPool: newMaxPool,
	graph.Reshape: newReshape, graph.Flatten: newReshape,
}

func (p *Plan) newUnit(n *graph.Node, shape []int, values map[*graph.Node]*Value) (*Unit, error) {
	m := p.model
	u := &Unit{Node: n, plan: p, model: m, index: len(p.Units), role: m.lowering.Role(n)}
	u.Out = &Value{Shape: shape, Unit: u, model: m, onGrid: m.lowering.Grid(n) != nil}
	if u.role == lowering.Computes || u.role == lowering.Quantizes {
		u.observe = m.lowering.Grid(n)
		u.depend(m.scaleOf[u.observe.Observer])
	}
	for slot, in := range n.Inputs {
		switch {
		case slot < len(n.Activations()):
			u.In = append(u.In, values[in])
			values[in].users++
			u.Out.NeedsGradient = u.Out.NeedsGradient || values[in].NeedsGradient
		case in == nil, n.Op.Weighted() && slot == graph.SlotWeight:
		case in.Op != graph.Param:
			return nil, fmt.Errorf("its operand %q must be a parameter", in.Name)
		default:
			u.depend(m.paramOf[in])
		}
	}
	if n.Codes != nil {
		return nil, errors.New("it is already in integers, and cannot be trained; start from the float model")
	}
	construct := layerTable[n.Op]
	if construct == nil {
		construct = newGeneral
	}
	var err error
	u.layer, err = construct(u)
	return u, err
}

// depend records that the unit reads a parameter, which may be nil or fixed.
func (u *Unit) depend(p *Param) {
	if p.Trainable() && !slices.Contains(u.Params, p) {
		u.Params = append(u.Params, p)
		u.Out.NeedsGradient = u.training()
	}
}

// Forward computes Out, once in a step, after the units of In.
func (u *Unit) Forward() error {
	if err := u.layer.forward(); err != nil {
		return u.Node.Wrap(err)
	}
	if !u.rereads || !u.Out.NeedsGradient {
		u.dropOperands()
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
	u.layer.backward(gradient)
	gradient.release(&u.model.memory)
	if u.rereads {
		u.dropOperands()
	}
}

func (u *Unit) dropOperands() {
	for _, v := range u.In {
		v.drop()
	}
}

func (u *Unit) team() *kernels.Team { return u.model.team }

func (u *Unit) isa() kernels.ISA { return u.model.isa }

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

// hasEnding reports whether the raw result is clipped or observed.
func (u *Unit) hasEnding() bool { return u.observe != nil || u.Node.Clip != nil }
