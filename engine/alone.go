package engine

import (
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
)

// Step runs one node on the caller's buffers. Only one goroutine may use it at a time.
type Step struct {
	// Shape is that of the result, channels-first.
	Shape []int
	// Scratch is the bytes of working memory that Run needs. The steps of a model can share theirs.
	Scratch int
	// Err says why the last run gave no result. Only an index or an integer divisor can fail.
	Err    error
	plan   *plan
	slots  []int // of the plan's inputs
	isa    kernels.ISA
	worker *worker // for the last team
}

// PlanNode plans a node in converted form that is not a weighted layer, for operands of the given
// channels-first shapes, slot by slot. Every buffer of the step is channels-last.
//
// The step reads *n.Codes and the *Codes of n's operands each time it runs, so a trainer may change
// them in place. An operation that only moves codes skips requantizing if both are the same pointer.
func PlanNode(n *graph.Node, shapes [][]int, options Options) (*Step, error) {
	options, err := options.resolved()
	if err != nil {
		return nil, err
	}
	s, err := planAlone(n, shapes, options)
	if err != nil {
		return nil, n.Wrap(err)
	}
	return s, nil
}

func planAlone(n *graph.Node, shapes [][]int, options Options) (*Step, error) {
	if operations[n.Op].lower == nil || n.Op.Weighted() || n.Op.Recurrent() || len(n.Inputs) == 0 {
		return nil, errors.New("it cannot run alone")
	}
	if len(shapes) != len(n.Inputs) {
		return nil, fmt.Errorf("it has %d operands, but %d shapes were given", len(n.Inputs), len(shapes))
	}
	shape, err := n.Shape(shapes...)
	if err != nil {
		return nil, err
	}
	p := newPlanner(options)
	p.changing = true
	s := &Step{Shape: shape, plan: p.plan, isa: options.ISA}
	in := make([]value, len(n.Inputs))
	for slot, operand := range n.Inputs {
		if operand != nil {
			in[slot] = p.receive(shapes[slot], channelsLast(len(shapes[slot])).layout(shapes[slot]), typeOf(operand))
			s.slots = append(s.slots, slot)
		}
	}
	want := channelsLast(len(shape)).layout(shape)
	v, err := p.lower(&unit{node: n, lower: loweringOf(n), feedsKernel: !want.matches(rowMajor(shape))}, in, shape)
	if err != nil {
		return nil, err
	}
	p.deliver(v, want)
	if _, err := p.finish(); err != nil {
		return nil, err
	}
	s.Scratch = s.plan.arena
	return s, nil
}

// Run computes dst from one buffer for each slot, parameters included; rawbytes.View gives the bytes
// of floats. With the same team again it allocates nothing. Dst may not overlap an operand.
func (s *Step) Run(team *kernels.Team, scratch, dst []byte, src ...[]byte) {
	if s.worker == nil || s.worker.team != team {
		s.worker = newWorker(s.isa, team)
	}
	p := s.plan
	p.settle(scratch)
	for i, b := range p.inputs {
		b.data = src[s.slots[i]][:b.size]
	}
	p.outputs[0].data = dst[:p.outputs[0].size]
	for i := range p.steps {
		p.steps[i].run(s.worker)
	}
	s.Err = p.err
	p.unbind()
}
