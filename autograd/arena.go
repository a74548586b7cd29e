package autograd

import (
	"unsafe"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/gaps"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
)

// arena allocates the memory of values and gradients. Lifetimes depend on the order in which units run, so blocks are
// assigned during the step. A step with the shapes of the last one allocates nothing from Go.
type arena struct {
	chunks [][]byte
	free   gaps.List
}

// chunkSpacing sets the addresses of chunks so far apart that their gaps never join.
const chunkSpacing int64 = 1 << 40

// buffer is a block of an arena. The zero value is empty.
type buffer[T kernels.Number] struct {
	data    []T
	address int64
}

// reset frees every buffer.
func (a *arena) reset() {
	a.free = a.free[:0]
	for i, chunk := range a.chunks {
		a.free.Release(int64(i)*chunkSpacing, len(chunk))
	}
}

// allocate gives count uninitialized elements. If memory is short, it stops the step by panics.Refuse.
func allocate[T kernels.Number](a *arena, count int) buffer[T] {
	bytes := count * int(unsafe.Sizeof(T(0)))
	address, found := a.free.Take(bytes)
	if !found {
		address = int64(len(a.chunks)) * chunkSpacing
		size := gaps.Rounded(bytes)
		panics.Refuse(memory.Take("one more activation", size, func() { a.chunks = append(a.chunks, kernels.Aligned[byte](int(size))) }))
	}
	return buffer[T]{rawbytes.View[T](a.chunks[address/chunkSpacing][address%chunkSpacing:][:bytes]), address}
}

// release frees the buffer, unless it is empty.
func (b *buffer[T]) release(a *arena) {
	if temp := b.take(); temp.data != nil {
		a.free.Release(temp.address, len(temp.data)*int(unsafe.Sizeof(T(0))))
	}
}

// take transfers ownership to the caller, and leaves b empty.
func (b *buffer[T]) take() buffer[T] {
	temp := *b
	*b = buffer[T]{}
	return temp
}

// planStep has the inference engine plan one node.
func (m *Model) planStep(n *graph.Node, operands [][]int) (*engine.Step, error) {
	return engine.PlanNode(n, operands, engine.Options{ISA: m.isa, Threads: m.team.Threads()})
}

// runStep runs a step of the engine, with scratch memory from the arena.
func (m *Model) runStep(s *engine.Step, dst []byte, src ...[]byte) {
	var scratch buffer[byte]
	if s.Scratch > 0 {
		scratch = allocate[byte](&m.memory, s.Scratch)
	}
	s.Run(m.team, scratch.data, dst, src...)
	scratch.release(&m.memory)
}

// Inherit takes over the arena of a model that is no longer used, or else does nothing.
func (m *Model) Inherit(old *Model) {
	if old != nil {
		m.memory, old.memory = old.memory, arena{}
		m.memory.reset()
	}
}

// ArenaBytes gives the size that the arena has reached.
func (m *Model) ArenaBytes() (bytes int64) {
	for _, chunk := range m.memory.chunks {
		bytes += int64(len(chunk))
	}
	return bytes
}
