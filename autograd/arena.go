package autograd

import (
	"unsafe"

	"github.com/qatkit/qatkit/internal/gaps"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
)

// arena lends the memory of values and gradients. Their lifetimes follow the order in which the
// caller runs the units, so it is found as the step goes; a step like the last allocates nothing.
type arena struct {
	chunks [][]byte
	free   gaps.List
}

// chunkSpacing sets the addresses of chunks so far apart that their gaps never join.
const chunkSpacing int64 = 1 << 40

// Buffer is a loan from an arena. The zero value holds nothing.
type Buffer[T kernels.Number] struct {
	Data    []T
	address int64
}

// reset ends every loan.
func (a *arena) reset() {
	a.free = a.free[:0]
	for i, chunk := range a.chunks {
		a.free.Release(int64(i)*chunkSpacing, len(chunk))
	}
}

// borrow gives count elements with any content.
func borrow[T kernels.Number](a *arena, count int) Buffer[T] {
	bytes := count * int(unsafe.Sizeof(T(0)))
	address, found := a.free.Take(bytes)
	if !found {
		address = int64(len(a.chunks)) * chunkSpacing
		a.chunks = append(a.chunks, kernels.Aligned[byte](int(gaps.Rounded(bytes))))
	}
	return Buffer[T]{rawbytes.View[T](a.chunks[address/chunkSpacing][address%chunkSpacing:][:bytes]), address}
}

// Release ends the loan, if there is one.
func (b *Buffer[T]) Release(a *arena) {
	if loan := b.take(); loan.Data != nil {
		a.free.Release(loan.address, len(loan.Data)*int(unsafe.Sizeof(T(0))))
	}
}

// take moves the loan to the caller.
func (b *Buffer[T]) take() Buffer[T] {
	loan := *b
	*b = Buffer[T]{}
	return loan
}
