package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/qatkit/qatkit/graph"
)

// step is one pass over memory.
type step struct {
	run    func(*worker)
	unit   *unit
	kernel string
	// buffers lists all that the step touches. Its result may take the place of one in overwrites.
	buffers, overwrites []*buffer
	// convolves is the input of a step that only runs the packed layer of its unit.
	convolves *value
}

// plan is a model laid out for fixed shapes. Only one goroutine may run it at a time.
type plan struct {
	steps           []step
	inputs, outputs []*buffer
	buffers         []*buffer // those in the arena
	arena           int

	// streamed marks the units whose work is in the step of another.
	streamed map[*unit]bool
	// feeders gives, for a unit, an earlier layer or product whose multiplications its step does too.
	feeders map[*unit]*unit
	// nanInput is one more than the index of an input in which a step has met a NaN.
	nanInput int
	visit    func(node string, value Tensor) error
	// err is that of the visitor, or of a step that has met a value which it cannot take.
	err error
}

// fail keeps the first error of a run; later ones may only be its effects.
func (p *plan) fail(err error) { p.err = cmp.Or(p.err, err) }

// settle points the buffers into an arena, or for nil at nothing.
func (p *plan) settle(arena []byte) {
	for _, b := range p.buffers {
		if b.data = nil; arena != nil {
			b.data = arena[b.offset:][:b.size:b.size]
		}
	}
}

// unbind ends a run, and lets go of the caller's memory.
func (p *plan) unbind() {
	for _, b := range p.inputs {
		b.data = nil
	}
	for _, b := range p.outputs {
		b.data = nil
	}
	p.nanInput, p.visit, p.err = 0, nil, nil
}

func (p *plan) run(ctx context.Context, on *worker, w watcher) error {
	done := ctx.Done()
	if done == nil && w.visit == nil && w.spent == nil {
		for i := range p.steps {
			p.steps[i].run(on)
		}
		return p.err
	}
	p.visit = w.visit
	for i := 0; i < len(p.steps) && p.err == nil && p.nanInput == 0; i++ {
		select {
		case <-done:
			return ctx.Err()
		default:
		}
		if s := &p.steps[i]; w.spent == nil {
			s.run(on)
		} else {
			start := time.Now()
			s.run(on)
			w.spent[s.unit] += time.Since(start)
		}
	}
	return p.err
}

// plan lays the model out for the given shapes. A tapped plan has no outputs, and shows every value instead.
func (e *Engine) plan(shapes map[*graph.Node][]int, tapped bool) (*plan, error) {
	p := newPlanner(e.options)
	p.tapped, p.inputs = tapped, e.graph.InputShapes(shapes)
	values := make(map[*graph.Node]value, len(e.units))
	for _, u := range e.units {
		n := u.node
		if !u.live && !tapped && n.Op != graph.Input {
			continue
		}
		in := make([]value, len(u.operands))
		for slot, operand := range u.operands {
			if operand != nil {
				in[slot] = values[operand.node]
			}
		}
		v, err := p.lower(u, in, shapes[n])
		if err != nil {
			return nil, n.Wrap(err)
		}
		if tapped && (n.Op != graph.Param || u.folded) {
			p.tap(v)
		}
		values[n] = v
	}
	if !tapped {
		for _, out := range e.graph.Outputs {
			v := p.store(values[out.Node])
			p.unit = v.unit
			if out.Signed && v.IsCodes() {
				v = p.flipSign(v)
			}
			p.deliver(v, rowMajor(v.shape))
		}
	}
	return p.finish()
}

// tap adds a step that shows a value to the visitor.
func (p *planner) tap(v value) {
	if v.IsPerChannel() {
		v = p.dequantizeChannels(v)
	}
	v = p.conform(v, rowMajor(v.shape))
	plan, name := p.plan, p.unit.node.Name
	p.emit("tap", func(*worker) {
		t := Tensor{Shape: v.shape}
		switch v.DType() {
		case graph.U8:
			t.Uint8s = v.bytes()
		case graph.I64:
			t.Int64s = integers(v.bytes())
		default:
			t.Floats = floats(v.bytes())
		}
		plan.err = plan.visit(name, t)
	}, v)
}
