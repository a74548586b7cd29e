package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/quant"
)

// Tensor is a stored, row-major array. The slice that matches DType holds its elements.
type Tensor struct {
	DType DType
	Shape []int
	// Floats holds F32, and BF16 and F16 too, as values already rounded to those types.
	Floats []float32
	Int8s  []int8
	Uint8s []uint8
	Int32s []int32
	Int64s []int64

	// Scales has one entry per output channel of int8 weights, and Bits is their width. Zeros is nil
	// unless imported weights have zero points, and then has one per output channel too.
	Scales []float32
	Zeros  []int8
	Bits   int
	// Budgeted marks weights whose scales were chosen to fit a size. Files entropy code those, and all under 8 bits.
	Budgeted bool
}

// Floats wraps values as a float32 tensor.
func Floats(values []float32, shape ...int) *Tensor {
	return &Tensor{DType: F32, Shape: shape, Floats: values}
}

// Scalar gives a tensor of shape (1) that holds x, in the storage type of element.
func Scalar(element DType, x float64) *Tensor {
	if element.Storage() == I64 {
		return &Tensor{DType: I64, Shape: []int{1}, Int64s: []int64{element.FromFloat(x)}}
	}
	return Floats([]float32{float32(x)}, 1)
}

// Elements gives the number of elements of a shape.
func Elements(shape []int) int {
	count := 1
	for _, size := range shape {
		count *= size
	}
	return count
}

// Clone gives a deep copy, or nil for nil.
func (t *Tensor) Clone() *Tensor {
	if t == nil {
		return nil
	}
	return &Tensor{
		DType: t.DType, Shape: slices.Clone(t.Shape), Floats: slices.Clone(t.Floats),
		Int8s: slices.Clone(t.Int8s), Uint8s: slices.Clone(t.Uint8s), Int32s: slices.Clone(t.Int32s), Int64s: slices.Clone(t.Int64s),
		Scales: slices.Clone(t.Scales), Zeros: slices.Clone(t.Zeros), Bits: t.Bits, Budgeted: t.Budgeted,
	}
}

func (t *Tensor) validate() error {
	if t.DType.Size() == 0 {
		return fmt.Errorf("type %q is unknown", t.DType)
	}
	if err := CheckShape(t.Shape); err != nil {
		return err
	}
	held := map[DType]int{I8: len(t.Int8s), U8: len(t.Uint8s), I32: len(t.Int32s), I64: len(t.Int64s)}[t.DType]
	if t.DType.IsFloat() {
		held = len(t.Floats)
	}
	if held != Elements(t.Shape) {
		return fmt.Errorf("shape %v needs %d values of %s, not %d", t.Shape, Elements(t.Shape), t.DType, held)
	}
	if t.DType != I8 {
		return nil
	}
	if len(t.Shape) == 0 || len(t.Scales) != t.Shape[0] || t.Zeros != nil && len(t.Zeros) != t.Shape[0] {
		return errors.New("int8 weights need one scale per output channel, and one zero point or none")
	}
	return checkScales(t.Bits, t.Scales)
}

func checkScales(bits int, scales []float32) error {
	if bits < quant.MinBits || bits > quant.MaxBits {
		return fmt.Errorf("a width of %d bits is not between %d and %d", bits, quant.MinBits, quant.MaxBits)
	}
	for _, scale := range scales {
		if err := quant.ValidateScale(scale); err != nil {
			return err
		}
	}
	return nil
}
