package autograd

import (
	"unsafe"

	"github.com/qatkit/qatkit/internal/gaps"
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

// allocate gives count uninitialized elements.
func allocate[T kernels.Number](a *arena, count int) buffer[T] {
	bytes := count * int(unsafe.Sizeof(T(0)))
	address, found := a.free.Take(bytes)
	if !found {
		address = int64(len(a.chunks)) * chunkSpacing
		a.chunks = append(a.chunks, kernels.Aligned[byte](int(gaps.Rounded(bytes))))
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
