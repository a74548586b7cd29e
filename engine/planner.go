package engine

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
)

// value is the result of a node while it is planned: a view of a buffer.
type value struct {
	buffer *buffer
	layout layout
	shape  []int
	graph.Type
	unit *unit
	// stream is set, in place of the buffer, for floats that are not in memory.
	stream *stream
	// scores is set, likewise, for a product on its way to another.
	scores *scores
	// start and end bound the elements in the buffer, in bytes, if the layout is gapless.
	start, end int
}

func (v value) width() int { return v.DType().Size() }

// Inlined into every step, floats, bytes and emit would add 30 kB to a program.
//
//go:noinline
func floats(b []byte) []float32 { return rawbytes.View[float32](b) }

// bytes gives the memory of a gapless value. Only a running step may call it.
//
//go:noinline
func (v *value) bytes() []byte { return v.buffer.data[v.start:v.end] }

func (v value) count() int { return graph.Elements(v.shape) }

// view gives the same memory with another shape and layout.
func (v value) view(shape []int, l layout) value {
	v.shape, v.layout, v.start = shape, l, l.offset*v.width()
	v.end = v.start + v.count()*v.width()
	return v
}

// fills reports whether v is all of its buffer.
func (v value) fills() bool { return v.start == 0 && v.end == v.buffer.size && v.layout.gapless() }

// planner turns units into steps. It keeps the first error, and lowerings carry on regardless.
type planner struct {
	Options
	plan *plan
	unit *unit
	err  error

	// inputs holds the shapes of the model's inputs, and sized the present node with its settings for them.
	inputs [][]int
	sized  *graph.Node
	tapped bool
	// changing says that scales and parameters may change between runs.
	changing bool
	// unchecked holds the float inputs that no step is known to search for NaN.
	unchecked map[*buffer]floatInput
	// solo does the work on constants.
	solo *worker
}

func newPlanner(options Options) *planner {
	return &planner{
		Options: options, plan: &plan{streamed: map[*unit]bool{}, feeders: map[*unit]*unit{}}, unchecked: map[*buffer]floatInput{},
		solo: newWorker(options.ISA, kernels.NewTeam(1)),
	}
}

func (p *planner) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *planner) lower(u *unit, in []value, shape []int) (value, error) {
	n := u.node
	if n.Op != graph.Param {
		if err := p.admit(fmt.Sprintf("a value of shape %v", shape), bytesOf(n, shape)); err != nil {
			return value{}, err
		}
	}
	if err := checkMove(n, in, shape); err != nil {
		return value{}, err
	}
	var err error
	if p.sized, err = n.At(p.inputs); err != nil {
		return value{}, err
	}
	p.unit = u
	if u.streams && !p.tapped {
		if s := operations[n.Op].stream(p, in, shape); s != nil {
			if !n.Op.Weighted() { // whose kernel clips
				s.clip = n.Clip
			}
			v := p.streamed(*s, shape)
			v.unit = u
			return v, p.err
		}
	}
	if u.attends && !p.tapped {
		if s := p.attend(in, shape); s != nil {
			p.plan.streamed[u] = true
			return value{scores: s, shape: shape, unit: u}, p.err
		}
	}
	for slot := 0; !drains(n) && slot < len(in); slot++ {
		if slot > 0 || !isFloatProduct(n) {
			in[slot] = p.store(in[slot])
		}
	}
	v := u.lower(p, in, shape)
	if n.Clip != nil && p.err == nil && len(n.Inputs) > 0 && n.Traits().Clip == op.Apart {
		v = p.clip(v)
	}
	v.unit = u
	return v, p.err
}

// fresh gives a new value in the arena, with a gapless layout.
func fresh(shape []int, l layout, t graph.Type) value {
	l.offset = 0
	return value{buffer: &buffer{size: graph.Elements(shape) * t.DType().Size()}, Type: t}.view(shape, l)
}

// emit adds a step that touches the given values.
//
//go:noinline
func (p *planner) emit(kernel string, run func(*worker), touched ...value) {
	s := step{run: run, unit: p.unit, kernel: kernel}
	for _, v := range touched {
		if v.buffer != nil {
			s.buffers = append(s.buffers, v.buffer)
		}
	}
	p.plan.steps = append(p.plan.steps, s)
}

func (p *planner) lastStep() *step { return &p.plan.steps[len(p.plan.steps)-1] }

// mayOverwrite notes that the last step reads each element of v only to write the same one of its
// result. That is no use if one of its other operands is a different view of the same memory.
func (p *planner) mayOverwrite(v value, others ...value) {
	shared := slices.ContainsFunc(others, func(o value) bool { return o.buffer == v.buffer && !o.fills() })
	if s := p.lastStep(); v.fills() && !shared {
		s.overwrites = append(s.overwrites, v.buffer)
	}
}

// pass names a kernel by the instruction set that serves it.
func (p *planner) pass(name string) string { return p.solo.codes.Kernel(name) }

// receive gives a value in the caller's memory, as the next input of the plan.
func (p *planner) receive(shape []int, l layout, t graph.Type) value {
	v := fresh(shape, l, t)
	v.buffer.home = atCaller
	p.plan.inputs = append(p.plan.inputs, v.buffer)
	return v
}

// deliver makes v the next output of the plan. Where it can, its own steps write to the caller's memory.
func (p *planner) deliver(v value, l layout) {
	if v.buffer.home != inArena || !v.fills() || !v.layout.matches(l) {
		out := fresh(v.shape, l, v.Type)
		p.copy(out, v)
		v = out
	}
	v.buffer.home = atCaller
	p.plan.outputs = append(p.plan.outputs, v.buffer)
}

func (p *planner) finish() (*plan, error) {
	steps := p.plan.steps
	p.plan.steps = nil
	for _, b := range p.plan.inputs {
		if in, unchecked := p.unchecked[b]; unchecked {
			p.unit = in.unit
			p.searchForNaN(in)
		}
	}
	p.plan.steps = slices.Concat(p.plan.steps, steps)
	buffers, size := place(p.plan.steps)
	if err := p.admit("the run", size); err != nil {
		return nil, err
	}
	p.plan.buffers, p.plan.arena = buffers, int(size)
	return p.plan, p.err
}

func lowerInput(p *planner, _ []value, shape []int) value {
	n := p.unit.node
	v := p.receive(shape, rowMajor(shape), n.Type())
	v.unit = p.unit
	if n.Type().IsFloat() {
		p.unchecked[v.buffer] = floatInput{v, len(p.plan.inputs)}
	} else if n.Signed && v.IsCodes() {
		v = p.flipSign(v)
	}
	return v
}

func lowerParam(p *planner, _ []value, shape []int) value {
	n := p.unit.node
	data := bytesIn(n.Value)
	return value{buffer: &buffer{home: inModel, size: len(data), data: data}, Type: typeOf(n)}.view(shape, rowMajor(shape))
}

func lowerSize(p *planner, _ []value, shape []int) value {
	t := p.unit.node.Type()
	data := bytesIn(graph.Scalar(t.Element, p.sized.Number))
	return value{buffer: &buffer{home: inModel, size: len(data), data: data}, Type: t}.view(shape, rowMajor(shape))
}

// typeOf treats a table as codes, although it has no scale of its own.
func typeOf(n *graph.Node) graph.Type {
	if n.Type().IsFloat() && n.Op == graph.Param && n.Value.DType == graph.U8 {
		return graph.Type{Codes: &quant.Params{}}
	}
	return n.Type()
}
