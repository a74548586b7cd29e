package engine

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
)

// Tensor is a row-major, channels-first array. The slice of its port's type holds the elements.
type Tensor struct {
	Shape  []int
	Floats []float32
	Uint8s []uint8
	Int8s  []int8
}

// AppendValues appends the real values of t to dst. Codes gives raw codes their meaning.
func (t *Tensor) AppendValues(dst []float32, codes *quant.Params) []float32 {
	dst = slices.Grow(append(dst, t.Floats...), len(t.Uint8s)+len(t.Int8s))
	for _, code := range t.Uint8s {
		dst = append(dst, codes.Dequantize(code))
	}
	for _, code := range t.Int8s {
		dst = append(dst, codes.Dequantize(uint8(code)^0x80))
	}
	return dst
}

// Encode gives real values in the form that the port takes.
func (p *Port) Encode(shape []int, values []float32) Tensor {
	t := Tensor{Shape: shape}
	switch p.Type {
	case graph.U8:
		for _, v := range values {
			t.Uint8s = append(t.Uint8s, p.Codes.Quantize(v))
		}
	case graph.I8:
		for _, v := range values {
			t.Int8s = append(t.Int8s, int8(p.Codes.Quantize(v)^0x80))
		}
	default:
		t.Floats = values
	}
	return t
}

func (t *Tensor) bytes(d graph.DType) []byte {
	switch d {
	case graph.U8:
		return t.Uint8s
	case graph.I8:
		return rawbytes.View[byte](t.Int8s)
	default:
		return rawbytes.View[byte](t.Floats)
	}
}

// resize gives t a shape and room for it.
func (t *Tensor) resize(d graph.DType, shape []int) {
	if !slices.Equal(t.Shape, shape) {
		t.Shape = slices.Clone(shape) // the old one may be shared with another tensor
	}
	switch count := graph.Elements(shape); d {
	case graph.U8:
		t.Uint8s = resized(t.Uint8s, count)
	case graph.I8:
		t.Int8s = resized(t.Int8s, count)
	default:
		t.Floats = resized(t.Floats, count)
	}
}

func resized[T kernels.Number](s []T, count int) []T {
	if cap(s) < count {
		return make([]T, count)
	}
	return s[:count]
}

func overlap(a, b []byte) bool {
	startA, startB := uintptr(unsafe.Pointer(&a[0])), uintptr(unsafe.Pointer(&b[0]))
	return startA < startB+uintptr(len(b)) && startB < startA+uintptr(len(a))
}

// check reports an input whose slice does not fit its shape or the port.
func (p *Port) check(t *Tensor) error {
	if err := graph.CheckShape(t.Shape); err != nil {
		return err
	}
	data := t.bytes(p.Type)
	held, want := len(data)/p.Type.Size(), graph.Elements(t.Shape)
	switch {
	case held == want && p.Whole != "" && p.Codes == nil:
		return CheckWhole(p.Whole, t.Floats)
	case held == want:
		return p.checkRange(data)
	case held == 0 && len(t.Floats)+len(t.Uint8s)+len(t.Int8s) > 0:
		field := map[graph.DType]string{graph.F32: "Floats", graph.U8: "Uint8s", graph.I8: "Int8s"}
		return fmt.Errorf("its type is %s, so put the values in %s", p.Type, field[p.Type])
	case len(t.Shape) == 0:
		return fmt.Errorf("its %d values need a shape", held)
	default:
		return fmt.Errorf("shape %v needs %d values, not %d", t.Shape, want, held)
	}
}

// CheckWhole reports a value that is not of the type, or so large that a float may have rounded it.
func CheckWhole(whole graph.Whole, values []float32) error {
	var lo, hi float32 = -graph.MaxWhole, graph.MaxWhole
	if whole == graph.Bool {
		lo, hi = 0, 1
	}
	for i, v := range values {
		if !(v >= lo && v <= hi) || v != float32(int32(v)) {
			return fmt.Errorf("it takes whole numbers from %d to %d, but the value at index %d is %v", int(lo), int(hi), i, v)
		}
	}
	return nil
}

// checkRange refuses codes outside a narrow range, on which a kernel's proof of exactness may rest.
func (p *Port) checkRange(data []byte) error {
	if p.Codes == nil || p.Codes.Lo == 0 && p.Codes.Hi == 255 {
		return nil
	}
	shift := 0
	if p.Type == graph.I8 {
		shift = 128
	}
	for i, raw := range data {
		if code := raw + uint8(shift); code < p.Codes.Lo || code > p.Codes.Hi {
			return fmt.Errorf("the code %d at index %d is outside the model's range [%d, %d]",
				int(code)-shift, i, int(p.Codes.Lo)-shift, int(p.Codes.Hi)-shift)
		}
	}
	return nil
}

// checkChannels recognises the nominal shape with its channels on the wrong side. A model that
// starts by flattening would take it without complaint.
func (p *Port) checkChannels(shape []int) error {
	rank := len(shape)
	if rank < 3 || rank != len(p.Shape) || shape[1] == p.Shape[1] {
		return nil
	}
	if shape[rank-1] == p.Shape[1] && slices.Equal(shape[1:rank-1], p.Shape[2:]) {
		return fmt.Errorf("shape %v looks channels-last, but the model is channels-first, like %v: move the last axis to position 1",
			shape, p.Shape)
	}
	return nil
}
