package engine

import (
	"slices"
	"unsafe"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/quant"
)

// Tensor is a row-major, channels-first array. The slice of its port's type holds the elements.
// An integer port takes Int64s or Floats, and gives both.
type Tensor struct {
	Shape  []int
	Floats []float32
	Uint8s []uint8
	Int8s  []int8
	Int64s []int64
}

// AppendValues appends the values of t to dst, dequantized with codes if t is quantized.
func (t *Tensor) AppendValues(dst []float32, codes *quant.Params) []float32 {
	dst = slices.Grow(append(dst, t.Floats...), len(t.Uint8s)+len(t.Int8s))
	for i := len(t.Floats); i < len(t.Int64s); i++ {
		dst = append(dst, float32(t.Int64s[i]))
	}
	for _, code := range t.Uint8s {
		dst = append(dst, codes.Dequantize(code))
	}
	for _, code := range t.Int8s {
		dst = append(dst, codes.Dequantize(uint8(code)^0x80))
	}
	return dst
}

func (t *Tensor) bytes(d graph.DType) []byte {
	switch d {
	case graph.U8:
		return t.Uint8s
	case graph.I8:
		return rawbytes.View[byte](t.Int8s)
	case graph.I64:
		return rawbytes.View[byte](t.Int64s)
	default:
		return rawbytes.View[byte](t.Floats)
	}
}

// resize gives t a shape and room for it.
func (t *Tensor) resize(port *Port, shape []int) error {
	if !slices.Equal(t.Shape, shape) {
		t.Shape = slices.Clone(shape) // the old one may be shared with another tensor
	}
	count := graph.Elements(shape)
	if port.IsInteger() {
		if err := memory.Resize("an output", &t.Int64s, count); err != nil {
			return err
		}
	}
	switch port.Storage() {
	case graph.U8:
		return memory.Resize("an output", &t.Uint8s, count)
	case graph.I8:
		return memory.Resize("an output", &t.Int8s, count)
	default:
		return memory.Resize("an output", &t.Floats, count)
	}
}

func resized[T any](s []T, count int) []T {
	if cap(s) < count {
		return make([]T, count)
	}
	return s[:count]
}

func overlap(a, b []byte) bool {
	startA, startB := uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return len(a) > 0 && len(b) > 0 && startA < startB+uintptr(len(b)) && startB < startA+uintptr(len(a))
}
