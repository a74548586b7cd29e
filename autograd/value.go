package autograd

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant"
)

// Value is the result of a unit: codes if it is on a grid, and otherwise floats.
type Value struct {
	// Shape is channels-first.
	Shape []int
	// Unit computes the value.
	Unit *Unit
	// NeedsGradient says that the plan trains, and that the value depends on a parameter.
	NeedsGradient bool

	model     *Model
	Quantized bool
	// Params and Channels are those with which codes were made. A shared observer may have moved since.
	Params    quant.Params
	Channels  []quant.Params
	quantizer pass.Quantizer
	Codes     Buffer[uint8]
	Floats    Buffer[float32]
	gradient  Buffer[float32]
	// users counts the readers in a step, and holds those that are not done.
	users, holds int
}

// Size gives the number of elements.
func (v *Value) Size() int { return graph.Elements(v.Shape) }

// BorrowFloats gives floats with any content, which the caller releases.
func (m *Model) BorrowFloats(count int) Buffer[float32] { return borrow[float32](&m.Memory, count) }

// NewCodes gives the memory for the value's codes.
func (v *Value) NewCodes(params quant.Params) []uint8 {
	v.Params, v.Codes = params, borrow[uint8](&v.model.Memory, v.Size())
	return v.Codes.Data
}

// Type gives that of a value that is Quantized. It points into the value.
func (v *Value) Type() graph.Type { return graph.Type{Codes: &v.Params, Channels: v.Channels} }

// NewCodesOf is NewCodes for any type.
func (v *Value) NewCodesOf(t graph.Type) []uint8 {
	if v.Channels = t.Channels; t.IsPerChannel() {
		v.quantizer.Set(pass.RowsFor(v.model.ISA), t, len(t.Channels))
	}
	return v.NewCodes(*t.Codes)
}

// quantize fills the value's codes as the converted model does, and reports whether x holds no NaN.
func (v *Value) quantize(x []float32) bool {
	if v.Channels == nil {
		return v.model.codes.Quantize(v.Codes.Data, x, v.Params)
	}
	v.eachRows(func(t pass.Part) { v.quantizer.Quantize(v.Codes.Data[t.Lo:], x[t.Lo:t.Hi]) })
	return !v.model.Floats.HasNaN(x)
}

func (v *Value) eachRows(body func(pass.Part)) {
	width := len(v.quantizer.Zeros)
	v.model.loop.For(v.Size(), max(pass.Grain/width, 1)*width, body)
}

// NewFloats gives the memory for the value's floats.
func (v *Value) NewFloats() []float32 {
	v.Floats = v.model.BorrowFloats(v.Size())
	return v.Floats.Data
}

// Real gives the value as floats. Those of codes are in a loan, which the caller releases.
func (v *Value) Real() (values []float32, loan Buffer[float32]) {
	if !v.Quantized {
		return v.Floats.Data, loan
	}
	loan = v.model.BorrowFloats(v.Size())
	if floats := loan.Data; v.Channels != nil {
		v.eachRows(func(t pass.Part) { v.quantizer.Dequantize(floats[t.Lo:t.Hi], v.Codes.Data[t.Lo:]) })
	} else {
		v.model.codes.Dequantize(floats, v.Codes.Data, v.Params)
	}
	return loan.Data, loan
}

// drop ends one reader's hold on the value.
func (v *Value) drop() {
	if v.holds--; v.holds == 0 {
		v.Codes.Release(&v.model.Memory)
		v.Floats.Release(&v.model.Memory)
	}
}

// GiveGradient hands over a term of the value's gradient. The first becomes the sum, with no copy.
func (v *Value) GiveGradient(term *Buffer[float32]) {
	switch {
	case !v.NeedsGradient:
	case v.gradient.Data == nil:
		v.gradient = term.take()
	default:
		v.model.AddTo(v.gradient.Data, term.Data)
	}
	term.Release(&v.model.Memory)
}

// addGradient adds a term that stays the caller's.
func (v *Value) addGradient(term []float32) {
	switch {
	case !v.NeedsGradient:
	case v.gradient.Data == nil:
		v.gradient = v.model.BorrowFloats(len(term))
		v.model.Floats.Clip(v.gradient.Data, term, nil) // a copy on all threads
	default:
		v.model.AddTo(v.gradient.Data, term)
	}
}

// AddTo adds a term to a sum.
func (m *Model) AddTo(sum, term []float32) {
	m.Floats.Add(sum, sum, term, geometry.Batch([]int{len(sum)}), nil)
}

func (m *Model) toChannelsLast(dst, src []float32, shape []int) {
	s := geometry.Batch(shape)
	m.Floats.Transpose(dst, src, s.Batch, s.Channels, s.Pixels)
}

func (m *Model) toChannelsFirst(dst, src []float32, shape []int) {
	s := geometry.Batch(shape)
	m.Floats.Transpose(dst, src, s.Batch, s.Pixels, s.Channels)
}
