package layers

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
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

	model  *Model
	onGrid bool
	// params are those with which codes were made. A shared observer may have moved since.
	params   quant.Params
	codes    buffer[uint8]
	floats   buffer[float32]
	gradient buffer[float32]
	// users counts the readers in a step, and holds those that are not done.
	users, holds int
}

func (v *Value) size() int { return graph.Elements(v.Shape) }

// batchOf merges the spatial axes of a shape. One with fewer than two axes is a column.
func batchOf(shape []int) kernels.Shape {
	if len(shape) < 2 {
		return kernels.Shape{Batch: 1, Pixels: graph.Elements(shape), Channels: 1}
	}
	return kernels.Shape{Batch: shape[0], Pixels: graph.Elements(shape[2:]), Channels: shape[1]}
}

func (m *Model) borrowFloats(count int) buffer[float32] { return borrow[float32](&m.memory, count) }

// newCodes gives the memory for the value's codes.
func (v *Value) newCodes(params quant.Params) []uint8 {
	v.params, v.codes = params, borrow[uint8](&v.model.memory, v.size())
	return v.codes.data
}

// newFloats gives the memory for the value's floats.
func (v *Value) newFloats() []float32 {
	v.floats = v.model.borrowFloats(v.size())
	return v.floats.data
}

// real gives the value as floats. Those of codes are in a loan, which the caller releases.
func (v *Value) real() (values []float32, loan buffer[float32]) {
	if !v.onGrid {
		return v.floats.data, loan
	}
	loan = v.model.borrowFloats(v.size())
	v.model.codes.Dequantize(loan.data, v.codes.data, v.params)
	return loan.data, loan
}

// drop ends one reader's hold on the value.
func (v *Value) drop() {
	if v.holds--; v.holds == 0 {
		v.codes.release(&v.model.memory)
		v.floats.release(&v.model.memory)
	}
}

// giveGradient hands over a term of the value's gradient. The first becomes the sum, with no copy.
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

// addGradient adds a term that stays the caller's.
func (v *Value) addGradient(term []float32) {
	switch {
	case !v.NeedsGradient:
	case v.gradient.data == nil:
		v.gradient = v.model.borrowFloats(len(term))
		v.model.floats.Clip(v.gradient.data, term, nil) // a copy on all threads
	default:
		v.model.addTo(v.gradient.data, term)
	}
}

func (m *Model) addTo(sum, term []float32) {
	m.floats.Add(sum, sum, term, batchOf([]int{len(sum)}), nil)
}

func (m *Model) toChannelsLast(dst, src []float32, shape []int) {
	s := batchOf(shape)
	m.floats.Transpose(dst, src, s.Batch, s.Channels, s.Pixels)
}

func (m *Model) toChannelsFirst(dst, src []float32, shape []int) {
	s := batchOf(shape)
	m.floats.Transpose(dst, src, s.Batch, s.Pixels, s.Channels)
}
