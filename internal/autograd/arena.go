package autograd

import (
	"slices"
	"unsafe"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
)

const cacheLine = 64

// arena lends the memory of values and gradients. Their lifetimes follow the order in which the
// caller runs the units, so it is found as the step goes; a step like the last allocates nothing.
type arena struct {
	chunks [][]byte
	free   []span // in the order of their addresses within a chunk
}

type span struct{ chunk, start, end int }

// Buffer is a loan from an arena. The zero value holds nothing.
type Buffer[T kernels.Number] struct {
	Data []T
	span span
}

// reset ends every loan.
func (a *arena) reset() {
	a.free = a.free[:0]
	for i, chunk := range a.chunks {
		a.free = append(a.free, span{i, 0, len(chunk)})
	}
}

// borrow gives count elements with any content, from the tightest gap that holds them.
func borrow[T kernels.Number](a *arena, count int) Buffer[T] {
	bytes := count * int(unsafe.Sizeof(T(0)))
	size, best := (bytes+cacheLine-1)&^(cacheLine-1), -1
	for i, s := range a.free {
		if room := s.end - s.start; room >= size && (best < 0 || room < a.free[best].end-a.free[best].start) {
			best = i
		}
	}
	if best < 0 {
		best = len(a.free)
		a.free = append(a.free, span{len(a.chunks), 0, size})
		a.chunks = append(a.chunks, kernels.Aligned[byte](size))
	}
	gap := &a.free[best]
	loan := span{gap.chunk, gap.start, gap.start + size}
	if gap.start = loan.end; gap.start == gap.end {
		a.free = slices.Delete(a.free, best, best+1)
	}
	return Buffer[T]{rawbytes.View[T](a.chunks[loan.chunk][loan.start:][:bytes]), loan}
}

// Release ends the loan, if there is one, and joins it to the gaps beside it.
func (b *Buffer[T]) Release(a *arena) {
	if b.Data == nil {
		return
	}
	s := b.take().span
	i, _ := slices.BinarySearchFunc(a.free, s, func(x, y span) int {
		if x.chunk != y.chunk {
			return x.chunk - y.chunk
		}
		return x.start - y.start
	})
	j := i
	if i > 0 && a.free[i-1].chunk == s.chunk && a.free[i-1].end == s.start {
		i--
		s.start = a.free[i].start
	}
	if j < len(a.free) && a.free[j].chunk == s.chunk && a.free[j].start == s.end {
		s.end = a.free[j].end
		j++
	}
	a.free = slices.Replace(a.free, i, j, s)
}

// take moves the loan to the caller.
func (b *Buffer[T]) take() Buffer[T] {
	loan := *b
	*b = Buffer[T]{}
	return loan
}
