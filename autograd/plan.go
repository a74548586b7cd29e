package autograd

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// Mode is training or evaluation.
type Mode int

// The modes.
const (
	// Training updates the batch norms and observers that are not frozen, and can run backward.
	Training Mode = iota
	// Evaluation changes no state, and gives the bits of the converted model.
	Evaluation
)

// ErrNotFinite is the cause of a forward pass that stopped at NaN or an infinity.
var ErrNotFinite = observers.ErrNotFinite

// Plan is a model cut into units for one batch shape. It reads the graph's frozen flags at every step, but
// see Stale.
type Plan struct {
	// Units lists every unit after those of its operands.
	Units []*Unit
	// Outputs is in the order of the graph's.
	Outputs []*Value

	model  *Model
	mode   Mode
	seed   uint64
	inputs []planInput
	shapes [][]int // of the inputs
	// frozen holds the learned scales that get no gradient.
	frozen []*graph.Observer
}

// Stale reports whether a learned scale was unfrozen after the plan was made. The caller must then make a new plan.
func (p *Plan) Stale() bool {
	return slices.ContainsFunc(p.frozen, func(o *graph.Observer) bool { return !o.Frozen })
}

type planInput struct {
	node   *graph.Node
	size   int
	values []float32
	// integers has the values of an input of integers, converted.
	integers engine.Tensor
}

// Plan gives a plan for inputs of the given shapes. It may have more outputs than the graph.
func (m *Model) Plan(inputs map[string][]int, mode Mode, more ...graph.Output) (*Plan, error) {
	shapes, err := m.graph.Fit(inputs)
	if err != nil {
		return nil, err
	}
	p := &Plan{model: m, mode: mode, shapes: m.graph.InputShapes(shapes)}
	for _, n := range m.graph.Inputs() {
		p.inputs = append(p.inputs, planInput{node: n, size: graph.Elements(shapes[n])})
	}
	isActivation, values := activationNodes(m.graph), map[*graph.Node]*Value{}
	for _, n := range m.graph.Nodes {
		if !isActivation[n] {
			continue
		}
		if m.Lowering.Role(n) == lowering.Absorbed {
			values[n] = values[n.Inputs[0]]
			continue
		}
		u, err := p.newUnit(n, shapes[n], values)
		if err != nil {
			return nil, n.Wrap(err)
		}
		p.Units, values[n] = append(p.Units, u), u.Out
	}
	for _, out := range slices.Concat(m.graph.Outputs, more) {
		values[out.Node].readers++
		p.Outputs = append(p.Outputs, values[out.Node])
	}
	return p, nil
}

// activationNodes gives the nodes that reach an output as activations, not as parameters of a layer.
func activationNodes(g *graph.Graph) map[*graph.Node]bool {
	isActivation := make(map[*graph.Node]bool, len(g.Nodes))
	for _, out := range g.Outputs {
		isActivation[out.Node] = true
	}
	for _, n := range slices.Backward(g.Nodes) {
		for _, in := range n.Activations() {
			isActivation[in] = isActivation[in] || isActivation[n]
		}
	}
	return isActivation
}

// Begin starts a step, and ends any other of the same model. The inputs are channels-first, in the
// graph's order, and are read by the forward pass. The seed decides all that is random in the step.
func (p *Plan) Begin(seed uint64, inputs ...[]float32) error {
	if err := p.setInputs(inputs); err != nil {
		return err
	}
	if p.mode == Training {
		p.model.Changed()
	}
	p.seed = seed
	p.model.memory.reset()
	for _, u := range p.Units {
		u.Out.refs, u.runErr = u.Out.readers, nil
		u.Out.codes.take()
		u.Out.floats.take()
		u.Out.gradient.take()
	}
	return nil
}

func (p *Plan) setInputs(inputs [][]float32) error {
	if len(inputs) != len(p.inputs) {
		return fmt.Errorf("the model takes %d inputs, not %d", len(p.inputs), len(inputs))
	}
	for i, values := range inputs {
		in := &p.inputs[i]
		if len(values) != in.size {
			return in.node.Wrap(fmt.Errorf("it was planned for %d values, not %d", in.size, len(values)))
		}
		if port := (engine.Port{Type: in.node.Element}); in.node.Type().IsInteger() {
			if err := port.Accept(&engine.Tensor{Shape: p.shapes[i], Floats: values}, &in.integers); err != nil {
				return in.node.Wrap(err)
			}
		}
		in.values = values
	}
	return nil
}

// Forward runs every unit forward. For a step with gradients, use Stages.
func (p *Plan) Forward() error {
	for _, u := range p.Units {
		if err := u.Forward(); err != nil {
			return err
		}
	}
	return nil
}

// Output copies an output into dst, channels-first. It stays until the next Begin.
func (p *Plan) Output(i int, dst []float32) {
	if v := p.Outputs[i]; v.integer != "" {
		v.integersToFloats(dst)
		return
	}
	values, temp := p.Outputs[i].asFloats()
	p.model.toChannelsFirst(dst, values, p.Outputs[i].Shape)
	temp.release(&p.model.memory)
}

// AddGradient adds a channels-first term to the gradient of an output.
func (p *Plan) AddGradient(i int, gradient []float32) {
	v := p.Outputs[i]
	term := p.model.tempFloats(v.Size())
	p.model.toChannelsLast(term.data, gradient, v.Shape)
	v.giveGradient(&term)
}
