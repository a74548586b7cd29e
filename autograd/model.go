// Package autograd is the forward and backward arithmetic of training.
//
// A Model holds the parameters of a Float or Prepared graph. A Plan cuts the graph into units for
// one batch shape: one for each fused layer, with the observers of its weights and of its result.
// Package tape has gorgonia run the units forward and then backward.
//
// Shapes are channels-first, as everywhere, but memory is channels-last: a value of the shape
// (N, C, spatial...) is stored as (N, spatial..., C).
package autograd

import (
	"fmt"

	"github.com/qatkit/qatkit/autograd/passes"
	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32"
	i8 "github.com/qatkit/qatkit/kernels/int8"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// Options selects the instruction set and the threads of a model.
type Options struct {
	ISA kernels.ISA
	// Threads is the size of the team, or 0 for one thread per processor.
	Threads int
}

// Model is what the plans of one graph share: parameters, packed weights, threads and memory. It
// serves one goroutine, and one of its plans at a time.
//
// Training changes the graph in place. Only the weights of convolutions and linear layers are kept
// apart, in kernel order, until Store.
type Model struct {
	graph     *graph.Graph
	Lowering  *lowering.Plan
	observers map[*graph.Node]*observers.Observer

	isa    kernels.ISA
	team   *kernels.Team
	codes  *i8.Passes
	floats *f32.Passes
	passes *passes.Passes
	loop   pass.Loop
	memory arena

	params  []*Param
	paramOf map[*graph.Node]*Param
	scaleOf map[*graph.Observer]*Param
	// weightsOf holds the weights of each convolution and linear layer, which all plans share.
	weightsOf map[*graph.Node]*weights
	// Ranks, unless nil, is the group of processes that split each training batch.
	Ranks            *ranks.Group
	sample, gathered []float32
	// NoDropout turns dropout off in the plans that are made from now on.
	NoDropout bool
	// version counts changes, so that evaluation packs weights only when it must.
	version int
}

// New takes ownership of a Float or Prepared graph.
func New(g *graph.Graph, options Options) (*Model, error) {
	if g.Stage == graph.Converted {
		return nil, fmt.Errorf("a %s model cannot be trained; start from its float model or its checkpoint", g.Stage)
	}
	if err := g.Verify(); err != nil {
		return nil, err
	}
	m := &Model{
		graph: g, isa: options.ISA, team: kernels.NewTeam(options.Threads), version: 1,
		paramOf: map[*graph.Node]*Param{}, scaleOf: map[*graph.Observer]*Param{}, weightsOf: map[*graph.Node]*weights{},
	}
	var err error
	if m.codes, err = i8.NewPasses(m.isa, m.team); err != nil {
		return nil, err
	}
	if m.floats, err = f32.NewPasses(m.isa, m.team); err != nil {
		return nil, err
	}
	m.passes, m.loop = passes.New(m.isa, m.team), pass.NewLoop(m.team)
	if m.Lowering, err = lowering.Analyze(g); err != nil {
		return nil, err
	}
	if m.observers, err = observers.Attach(g); err != nil {
		return nil, err
	}
	for _, n := range g.Nodes {
		if err := m.addParams(n); err != nil {
			return nil, n.Wrap(err)
		}
	}
	return m, nil
}

// Exact reports whether float layers must give the bits that they give in the converted model.
func (m *Model) Exact() bool { return len(m.observers) > 0 }

// Team gives the threads of the model, which are free between the calls of its plans.
func (m *Model) Team() *kernels.Team { return m.team }

// Params lists what an optimizer changes, in an order that depends on the graph alone.
func (m *Model) Params() []*Param { return m.params }

// ClearGradients is zero_grad, done lazily: it writes no gradient.
func (m *Model) ClearGradients() {
	for _, p := range m.params {
		p.hasGradient = false
	}
}

// Changed invalidates the packed weights, after a change to the parameters or the graph's state. A training step and Load
// call it themselves.
func (m *Model) Changed() { m.version++ }

// Store writes the parameters into the graph.
func (m *Model) Store() {
	for _, p := range m.params {
		if p.layout != nil {
			m.fromKernelOrder(*p.layout, p.stored, p.Values)
		}
	}
}

// fromKernelOrder is kernels.FromKernelOrder on the team and its vector kernels, since it may follow every step.
func (m *Model) fromKernelOrder(c kernels.Conv, dst, src []float32) {
	taps, inputs := c.Taps(), c.In/c.Groups
	if taps == 1 || inputs == 1 {
		m.floats.Transpose(dst, src, 1, c.FanIn(), c.Out)
		return
	}
	temp := m.tempFloats(len(src))
	defer temp.release(&m.memory)
	m.floats.Transpose(temp.data, src, 1, c.FanIn(), c.Out)
	m.floats.Transpose(dst, temp.data, c.Out, taps, inputs)
}

// Load reads the parameters from the graph, whose tensors must have been changed in place.
func (m *Model) Load() {
	for _, p := range m.paramOf {
		if p.layout != nil {
			kernels.ToKernelOrder(*p.layout, p.Values, p.stored)
		}
	}
	for o := range m.scaleOf {
		m.followScales(o)
	}
	m.Changed()
}
