package autograd

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant"
)

// Value is the result of a unit: codes if it is quantized, and otherwise floats.
type Value struct {
	// Shape is channels-first.
	Shape []int
	// Unit computes the value.
	Unit *Unit
	// NeedsGradient is requires_grad: the plan trains, and the value depends on a trainable parameter.
	NeedsGradient bool

	model *Model
	// integer is the type of a value that is held as int64. Its floats are then only the memory for those: see words.
	integer   graph.DType
	quantized bool
	// params and channels are the quantization of the codes. A shared observer may have changed since.
	params    quant.Params
	channels  []quant.Params
	quantizer pass.Quantizer
	codes     buffer[uint8]
	floats    buffer[float32]
	gradient  buffer[float32]
	// readers counts the consumers of the value in a step. refs counts those that still need its memory.
	readers, refs int
}

// Size gives the number of elements.
func (v *Value) Size() int { return graph.Elements(v.Shape) }

// tempFloats gives an uninitialized temporary buffer, which the caller releases.
func (m *Model) tempFloats(count int) buffer[float32] { return allocate[float32](&m.memory, count) }

// allocCodes allocates the value's codes.
func (v *Value) allocCodes(params quant.Params) []uint8 {
	v.params, v.codes = params, allocate[uint8](&v.model.memory, v.Size())
	return v.codes.data
}

// Type gives the quantization of a quantized value. It points into the value.
func (v *Value) Type() graph.Type { return graph.Type{Codes: &v.params, Channels: v.channels} }

// allocCodesOf is allocCodes for a per-tensor or a per-channel type.
func (v *Value) allocCodesOf(t graph.Type) []uint8 {
	if v.channels = t.Channels; t.IsPerChannel() {
		v.quantizer.Set(pass.RowsFor(v.model.isa), t, len(t.Channels))
	}
	return v.allocCodes(*t.Codes)
}

// quantize fills the value's codes as the converted model does, and reports whether x holds no NaN.
func (v *Value) quantize(x []float32) bool {
	if v.channels == nil {
		return v.model.codes.Quantize(v.codes.data, x, v.params)
	}
	v.eachRows(func(t pass.Part) { v.quantizer.Quantize(v.codes.data[t.Lo:], x[t.Lo:t.Hi]) })
	return !v.model.floats.HasNaN(x)
}

func (v *Value) eachRows(body func(pass.Part)) {
	width := len(v.quantizer.Zeros)
	v.model.loop.For(v.Size(), max(pass.Grain/width, 1)*width, body)
}

// allocFloats allocates the value's floats.
func (v *Value) allocFloats() []float32 {
	v.floats = v.model.tempFloats(words(v.Shape, v.integer))
	return v.floats.data
}

// asFloats gives the value as floats. It dequantizes codes into a temporary buffer, which the caller releases.
func (v *Value) asFloats() (values []float32, temp buffer[float32]) {
	if !v.quantized {
		return v.floats.data, temp
	}
	temp = v.model.tempFloats(v.Size())
	if floats := temp.data; v.channels != nil {
		v.eachRows(func(t pass.Part) { v.quantizer.Dequantize(floats[t.Lo:t.Hi], v.codes.data[t.Lo:]) })
	} else {
		v.model.codes.Dequantize(floats, v.codes.data, v.params)
	}
	return temp.data, temp
}

// unref drops one reference, and frees the value with the last.
func (v *Value) unref() {
	if v.refs--; v.refs == 0 {
		v.codes.release(&v.model.memory)
		v.floats.release(&v.model.memory)
	}
}

// giveGradient accumulates term into the value's gradient, and takes ownership of it. The first term is not copied.
func (v *Value) giveGradient(term *buffer[float32]) {
	switch {
	case !v.NeedsGradient:
	case v.gradient.data == nil:
		v.gradient = term.take()
	default:
		v.model.addTo(v.gradient.data, term.data)
	}
	term.release(&v.model.memory)
}

// addGradient is giveGradient for a term that the caller keeps.
func (v *Value) addGradient(term []float32) {
	switch {
	case !v.NeedsGradient:
	case v.gradient.data == nil:
		v.gradient = v.model.tempFloats(len(term))
		v.model.floats.Clip(v.gradient.data, term, nil) // a copy on all threads
	default:
		v.model.addTo(v.gradient.data, term)
	}
}

// addTo adds a term to a sum.
func (m *Model) addTo(sum, term []float32) {
	m.floats.Add(sum, sum, term, geometry.Batch([]int{len(sum)}), nil)
}

func (m *Model) toChannelsLast(dst, src []float32, shape []int) {
	s := geometry.Batch(shape)
	m.floats.Transpose(dst, src, s.Batch, s.Channels, s.Pixels)
}

func (m *Model) toChannelsFirst(dst, src []float32, shape []int) {
	s := geometry.Batch(shape)
	m.floats.Transpose(dst, src, s.Batch, s.Pixels, s.Channels)
}

// Gradient gives the value's accumulated gradient, channels-last, or nil. It is valid until its unit runs backward.
func (v *Value) Gradient() []float32 { return v.gradient.data }

// Floats gives the elements of a float output of a plan, channels-last.
func (v *Value) Floats() []float32 { return v.floats.data }
