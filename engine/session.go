package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/kernels"
)

// maxSchedules bounds how many sets of input shapes a session remembers. Each costs only its steps,
// since all share the arena.
const maxSchedules = 16

// session is all that one run at a time needs for itself.
type session struct {
	worker    *worker
	arena     []byte
	schedules []*schedule // the latest used first
	// filled is the pool's count of runs when the arena was last needed.
	filled uint
	// accepted has the inputs of a run as its plan reads them, and spares the memory of those that were converted.
	accepted, spares []Tensor
}

// watcher is what a run reports besides its outputs.
type watcher struct {
	visit func(node string, value Tensor) error
	spent map[*unit]time.Duration
}

func (e *Engine) run(ctx context.Context, outputs, inputs []Tensor, w watcher) error {
	if len(inputs) != len(e.inputs) {
		return fmt.Errorf("the model has %d inputs, not %d", len(e.inputs), len(inputs))
	}
	s := e.idle.take(e.options)
	err := s.accept(e.inputs, inputs)
	if err == nil {
		err = s.run(ctx, e, outputs, s.accepted, w)
	}
	if err != nil && w.visit == nil && errors.Is(err, memory.ErrMemory) && e.idle.makeRoom() {
		err = s.run(ctx, e, outputs, s.accepted, w)
	}
	clear(s.accepted)
	e.idle.put(s)
	return err
}

func (s *session) accept(ports []Port, inputs []Tensor) error {
	s.accepted, s.spares = append(s.accepted[:0], inputs...), resized(s.spares, len(inputs))
	for i := range inputs {
		if err := ports[i].Accept(&s.accepted[i], &s.spares[i]); err != nil {
			return fmt.Errorf("input %q: %w", ports[i].Name, err)
		}
	}
	return nil
}

func (s *session) run(ctx context.Context, e *Engine, outputs, inputs []Tensor, w watcher) error {
	sched, err := s.schedule(e, inputs, w.visit != nil)
	if err != nil {
		return err
	}
	for i := range outputs {
		if err := outputs[i].resize(&e.outputs[i], sched.outputs[i]); err != nil {
			return err
		}
	}
	if err := e.checkDisjoint(outputs, inputs); err != nil {
		return err
	}
	for first := 0; first < sched.batch && err == nil; first += sched.group {
		p := sched.full
		if sched.batch-first < sched.group {
			p = sched.rest
		}
		bind(p.inputs, e.inputs, inputs, first, sched.batch)
		bind(p.outputs, e.outputs, outputs, first, sched.batch)
		err = p.run(ctx, s.worker, w)
		if i := p.nanInput - 1; i >= 0 {
			at := slices.IndexFunc(inputs[i].Floats, func(x float32) bool { return math.IsNaN(float64(x)) })
			err = fmt.Errorf("input %q: the value at index %d is NaN; replace it with a number", e.inputs[i].Name, at)
		}
		p.unbind()
	}
	for i := range outputs {
		e.outputs[i].complete(&outputs[i])
		if e.trimmed[i] && slices.Equal(outputs[i].Shape[1:], []int{3}) {
			outputs[i].trimSelection()
		}
	}
	if err == nil && e.options.Exact {
		e.canonicalizeNaNs(s.worker, outputs)
	}
	return err
}

// bind points buffers at the samples of the caller's tensors from first on.
func bind(buffers []*buffer, ports []Port, tensors []Tensor, first, batch int) {
	for i, b := range buffers {
		data := tensors[i].bytes(ports[i].Storage())
		if first > 0 {
			data = data[len(data)/batch*first:]
		}
		b.data = data[:b.size]
	}
}

func (e *Engine) checkDisjoint(outputs, inputs []Tensor) error {
	for i := range outputs {
		data := outputs[i].bytes(e.outputs[i].Storage())
		for j := range inputs {
			if overlap(data, inputs[j].bytes(e.inputs[j].Storage())) {
				return fmt.Errorf("output %q %w with input %q; give it its own", e.outputs[i].Name, ErrSharedMemory, e.inputs[j].Name)
			}
		}
		for j := range i {
			if overlap(data, outputs[j].bytes(e.outputs[j].Storage())) {
				return fmt.Errorf("output %q %w with output %q; give it its own", e.outputs[i].Name, ErrSharedMemory, e.outputs[j].Name)
			}
		}
	}
	return nil
}

// schedule gives the schedule for the shapes of these inputs, and makes it if the session has none.
func (s *session) schedule(e *Engine, inputs []Tensor, tapped bool) (*schedule, error) {
	for i, known := range s.schedules {
		if known.tapped == tapped && known.takes(inputs) {
			copy(s.schedules[1:i+1], s.schedules[:i])
			s.schedules[0] = known
			return known, nil
		}
	}
	shapes := make([][]int, len(inputs))
	for i := range inputs {
		shapes[i] = slices.Clone(inputs[i].Shape)
	}
	sched, err := e.schedule(shapes, tapped)
	if err != nil {
		return nil, err
	}
	s.schedules = append([]*schedule{sched}, s.schedules[:min(len(s.schedules), maxSchedules-1)]...)
	return sched, s.fitArena()
}

// fitArena grows the arena for a new schedule, or shrinks it once the largest has been forgotten.
func (s *session) fitArena() error {
	need := 0
	for _, sched := range s.schedules {
		need = max(need, sched.arena())
	}
	if need > len(s.arena) || need < len(s.arena)/2 {
		schedules := s.schedules
		for _, sched := range schedules { // so that the old arena is garbage
			sched.settle(nil)
		}
		s.arena, s.schedules = nil, nil
		if err := memory.Take("the run", int64(need), func() { s.arena, s.schedules = kernels.Aligned[byte](need), schedules }); err != nil {
			return err
		}
	}
	for _, sched := range s.schedules {
		sched.settle(s.arena)
	}
	return nil
}

// ErrSharedMemory is the cause when an output overlaps another tensor of the run.
var ErrSharedMemory = errors.New("shares memory")
