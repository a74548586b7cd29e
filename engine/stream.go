package engine

import (
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/kernels/pass"
)

// stream is a float value on its way to a quantizer, which is computed a chunk at a time and never
// stored. Its stages are the float operations themselves, so streaming changes no bit. It is channels-last.
type stream struct {
	// A layer or a resize, if one is set, starts the stream from input. Otherwise the first stage does.
	layer  *unit
	resize *kernels.Resize
	input  value

	stages []stage
	names  []string
	reads  []value
	// clip is still to be applied. A quantizer often does that for nothing.
	clip *graph.Bounds
	// borrows is set if a stage uses its scratch buffer.
	borrows bool
	// codes is set if the stream only dequantizes them.
	codes *dequantized
	// shortcut, if it is set, does the last stages and a quantizer of channels in one kernel.
	shortcut *shortcut
	// stored is the value in memory, once a user has needed it there.
	stored *value
}

func (s *stream) startsItself() bool { return s.layer == nil && s.resize == nil }

// stage changes x in place: whole pixels, from element at on. Spare is at least as long, and as a row.
type stage func(x, spare []float32, at int)

type dequantized struct {
	value
	pass.Quantizer
}

type shortcut struct {
	stages int
	run    func(dst []uint8, q *pass.Quantizer, x, spare []float32, at int)
}

// chunkFloats stay in the first-level cache from one stage to the next.
const chunkFloats = 2048

// drains reports whether the lowering of n takes streams.
func drains(n *graph.Node) bool { return n.Op == graph.Quantize || averages(n) }

// markStreams finds the chains of float operations that end in a quantizer. A value with several users
// ends a chain, unless it only dequantizes, which each can do for itself.
func (e *Engine) markStreams() {
	users := e.graph.Users()
	for _, u := range slices.Backward(e.units) {
		if !drains(u.node) && (!u.streams || u.node.Op.Weighted()) {
			continue
		}
		for _, in := range u.operands[:len(u.node.Activations())] {
			n := in.node
			in.streams = n.Op == graph.Dequantize || operations[n.Op].stream != nil && n.Type().IsFloat() && len(users[n]) == 1 && !averages(u.node)
		}
	}
}

// streamed gives a value that is s. The present unit has no step of its own.
func (p *planner) streamed(s stream, shape []int) value {
	p.plan.streamed[p.unit] = true
	return value{stream: &s, shape: shape}
}

// then gives s with one more stage.
func (p *planner) then(s stream, name string, next stage, reads ...value) stream {
	s = p.clipped(s)
	s.stages, s.names = append(slices.Clip(s.stages), next), append(slices.Clip(s.names), name)
	s.reads, s.codes, s.shortcut, s.stored = slices.Concat(s.reads, reads), nil, nil, nil
	return s
}

// clipped gives s with its clip as a stage.
func (p *planner) clipped(s stream) stream {
	if s.clip == nil {
		return s
	}
	clamp := pass.RowsFor(p.ISA).Clamp
	lo, hi := s.clip.Limits()
	s.clip = nil
	return p.then(s, "clip", func(x, _ []float32, _ int) { clamp(x, x, lo, hi) })
}

// store gives v in memory.
func (p *planner) store(v value) value {
	if v.scores != nil {
		user := p.unit
		p.unit = v.unit
		defer func() { p.unit = user }()
		y := p.multiply(v.scores, nil, v.shape)
		y.unit = v.unit
		return y
	}
	if v.stream == nil {
		return v
	}
	if v.stream.stored == nil {
		y := fresh(v.shape, channelsLast(len(v.shape)).layout(v.shape), graph.Type{})
		y.unit, v.stream.stored = v.unit, &y
		user := p.unit
		p.unit = v.unit
		p.drain(p.clipped(*v.stream), y, y)
		p.unit = user
	}
	return *v.stream.stored
}

// quantizeStream gives the codes of the present node. Floats holds the start of s, or has no buffer.
func (p *planner) quantizeStream(s stream, floats value, shape []int) value {
	y := fresh(shape, channelsLast(len(shape)).layout(shape), p.unit.node.Type())
	p.drain(p.quantizing(s, y), y, floats)
	for _, v := range s.reads {
		if s.startsItself() && v.IsCodes() && v.count() == y.count() {
			p.mayOverwrite(v, s.reads...)
		}
	}
	return y
}

// quantizing gives s with a last stage that writes the codes y.
func (p *planner) quantizing(s stream, y value) stream {
	rows := pass.RowsFor(p.ISA)
	if !y.IsPerChannel() {
		out := y.Codes.Clip(s.clip.Limits())
		s.clip = nil
		return p.then(s, "quantize", func(x, _ []float32, at int) { rows.DivideToCodes(y.bytes()[at:], x, out) })
	}
	q := new(pass.Quantizer)
	if q.Set(rows, y.Type, len(y.Channels)); q.Clips(s.clip) {
		s.clip = nil
	}
	short := p.clipped(s).shortcut
	if short == nil {
		return p.then(s, "quantize", func(x, _ []float32, at int) { q.Quantize(y.bytes()[at:], x) })
	}
	s.stages = s.stages[:len(s.stages)-short.stages]
	return p.then(s, "quantize", func(x, spare []float32, at int) { short.run(y.bytes()[at:], q, x, spare, at) })
}

// drain adds the steps that run s for the sake of y. Its stages work on held, if that has a buffer.
func (p *planner) drain(s stream, y, held value) {
	width := pass.RowWidth(geometry.Batch(y.shape).Channels)
	chunk := max(chunkFloats/width, 1) * width
	var on *worker
	run := func(thread, at int, floats []float32) {
		for x := range slices.Chunk(floats, chunk) {
			for _, stage := range s.stages {
				stage(x, on.rooms[thread][chunk:], at)
			}
			at += len(x)
		}
	}
	name, touched := p.pass(strings.Join(s.names, "+")), append(slices.Clip(s.reads), y)
	if s.resize != nil && held.buffer == nil {
		p.emit(p.pass("resize+"+strings.Join(s.names, "+")), func(w *worker) {
			on = w.withRooms(2 * chunk)
			w.floats.ResizeTo(run, floats(s.input.bytes()), s.resize)
		}, append(touched, s.input)...)
		return
	}
	if s.resize != nil {
		if p.interpolate(held, s.input, s.resize); len(s.stages) == 0 {
			return
		}
	}
	if s.layer != nil {
		user := p.unit
		p.unit, p.plan.streamed[user] = s.layer, true
		defer func() { p.unit = user }()
		if held.buffer == nil && s.layer.weights.integer != nil {
			conv, err := s.layer.weights.integer.PlanEpilogue(s.input.shape[0], s.input.shape[2:], p.Threads, run)
			if p.fail(err); conv != nil {
				conv, x, kernel := afterFeeder(p, conv, s.input, integerOf)
				p.emit(kernel+"+"+name, func(w *worker) {
					on = w.withRooms(2 * chunk)
					conv.RunFloat(w.team, nil, x.bytes())
				}, append(touched, x)...)
				return
			}
		}
		if held.buffer == nil {
			held = fresh(y.shape, y.layout, graph.Type{})
		}
		if p.convolve(held, s.input); len(s.stages) == 0 {
			return
		}
	}
	task := func(t pass.Part) {
		for at := t.Lo; at < t.Hi; at += chunk {
			x := on.rooms[t.Thread()][:min(chunk, t.Hi-at)]
			if held.buffer != nil {
				x = floats(held.bytes())[at:][:len(x)]
			}
			run(t.Thread(), at, x)
		}
	}
	count := y.count()
	p.emit(name, func(w *worker) {
		on = w.withRooms(2 * chunk)
		w.loop.For(count, max(pass.Grain/chunk, 1)*chunk, task)
	}, append(touched, held)...)
}

// withRooms allocates a scratch buffer of floats for each thread.
func (w *worker) withRooms(count int) *worker {
	if w.rooms == nil || len(w.rooms[0]) < count {
		count = (max(count, 2*chunkFloats) + lineFloats - 1) / lineFloats * lineFloats
		w.rooms = slices.Collect(slices.Chunk(kernels.Aligned[float32](count*w.team.Threads()), count))
	}
	return w
}
