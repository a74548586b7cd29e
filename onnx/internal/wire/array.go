package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
)

// Element is ONNX's number for the type of a tensor's elements.
type Element int32

// The types that can be read.
const (
	F32  Element = 1
	U8   Element = 2
	I8   Element = 3
	U16  Element = 4
	I16  Element = 5
	I32  Element = 6
	I64  Element = 7
	Bool Element = 9
	F16  Element = 10
	F64  Element = 11
	U32  Element = 12
	U64  Element = 13
	BF16 Element = 16
	U4   Element = 21
	I4   Element = 22
)

// Elements gives each readable type its name, its width in a file and, for integers, its type in a graph and its range.
var Elements = map[Element]struct {
	name    string
	Bits    int
	Integer graph.DType
	Lo, Hi  float64
}{
	F32: {name: "float32", Bits: 32}, F64: {name: "float64", Bits: 64},
	F16: {name: "float16", Bits: 16}, BF16: {name: "bfloat16", Bits: 16},
	Bool: {"bool", 8, graph.Bool, 0, 1},
	U4:   {"uint4", 4, graph.U8, 0, 15}, I4: {"int4", 4, graph.I8, -8, 7},
	U8: {"uint8", 8, graph.U8, 0, math.MaxUint8}, I8: {"int8", 8, graph.I8, math.MinInt8, math.MaxInt8},
	U16: {"uint16", 16, graph.U16, 0, math.MaxUint16}, I16: {"int16", 16, graph.I16, math.MinInt16, math.MaxInt16},
	U32: {"uint32", 32, graph.U32, 0, math.MaxUint32}, I32: {"int32", 32, graph.I32, math.MinInt32, math.MaxInt32},
	U64: {"uint64", 64, graph.U64, 0, 1<<64 - 1<<11}, I64: {"int64", 64, graph.I64, -1 << 63, 1<<63 - 1<<10}, // as far as a float64 goes
}

// ElementOf gives the type for the Element of a node.
func ElementOf(integer graph.DType) Element {
	for _, e := range []Element{Bool, U8, I8, U16, I16, U32, I32, U64, I64} {
		if e.Integer() == integer {
			return e
		}
	}
	return F32
}

func (e Element) String() string {
	if known, ok := Elements[e]; ok {
		return known.name
	}
	return fmt.Sprintf("type %d", int32(e))
}

// IsFloat holds for floats of any width.
func (e Element) IsFloat() bool { return e == F32 || e == F16 || e == BF16 || e == F64 }

// IsCode holds for integers of at most 8 bits, which may be quantized values.
func (e Element) IsCode() bool { return e == U8 || e == U4 || e.IsSigned() }

// Integer gives the Element of a node of this type, which is empty for floats.
func (e Element) Integer() graph.DType { return Elements[e].Integer }

// IsSigned holds for codes that can be negative.
func (e Element) IsSigned() bool { return e == I8 || e == I4 }

// Size gives the bytes of an element in an array, where narrow floats are float32, codes have a byte
// each and other integers eight.
func (e Element) Size() int {
	switch {
	case e.IsFloat() && e != F64:
		return 4
	case e.IsCode():
		return 1
	default:
		return 8
	}
}

// Array is a constant. It is never changed once it is filled, so arrays may share their data.
type Array struct {
	Element Element
	Shape   []int
	Data    []byte
	// A dequantized constant keeps its codes, so that they can reach an integer kernel as they are.
	// Its values are (code − zero)·scale; both have its rank and broadcast to its shape.
	Scale, Zero *Array
}

// Len gives the number of elements.
func (a *Array) Len() int { return len(a.Data) / a.Element.Size() }

// At gives an element, or the code of one. A float64 is exact for every size and every code.
func (a *Array) At(i int) float64 {
	switch {
	case a.Element == F64:
		return math.Float64frombits(binary.LittleEndian.Uint64(a.Data[8*i:]))
	case a.Element.IsFloat():
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(a.Data[4*i:])))
	case a.Element.IsSigned():
		return float64(int8(a.Data[i]))
	case a.Element.IsCode():
		return float64(a.Data[i])
	case a.Element == U64:
		return float64(uint64(a.Int(i)))
	default:
		return float64(a.Int(i))
	}
}

// Int gives an element of an array of integers exactly, and a uint64 by its bits.
func (a *Array) Int(i int) int64 {
	if a.Element.IsCode() {
		return int64(a.At(i))
	}
	return int64(binary.LittleEndian.Uint64(a.Data[8*i:]))
}

// SetInt stores an integer that the type has room for.
func (a *Array) SetInt(i int, v int64) {
	if a.Element.IsCode() {
		a.Data[i] = byte(v)
	} else {
		binary.LittleEndian.PutUint64(a.Data[8*i:], uint64(v))
	}
}

// IsInteger reports whether a holds integers or booleans that stand for themselves.
func (a *Array) IsInteger() bool { return a.Scale == nil && !a.Element.IsFloat() }

// Set stores v, which an integer type truncates and saturates.
func (a *Array) Set(i int, v float64) {
	if a.Element == F64 {
		binary.LittleEndian.PutUint64(a.Data[8*i:], math.Float64bits(v))
		return
	}
	if a.Element.IsFloat() {
		binary.LittleEndian.PutUint32(a.Data[4*i:], math.Float32bits(float32(v)))
		return
	}
	switch limits := Elements[a.Element]; {
	case math.IsNaN(v):
		a.SetInt(i, 0)
	case a.Element == U64:
		a.SetInt(i, int64(uint64(min(max(v, limits.Lo), limits.Hi))))
	default:
		a.SetInt(i, int64(min(max(v, limits.Lo), limits.Hi)))
	}
}

// Tensor gives the value of a Param, which has at least one axis.
func (a *Array) Tensor() *graph.Tensor {
	shape := WithRank(a.Shape, 1)
	if !a.IsInteger() || a.Element == Bool {
		return graph.Floats(a.Floats(), shape...)
	}
	t := &graph.Tensor{DType: graph.I64, Shape: shape, Int64s: make([]int64, a.Len())}
	for i := range t.Int64s {
		t.Int64s[i] = a.Int(i)
	}
	return t
}

// FromTensor undoes Tensor.
func FromTensor(e Element, t *graph.Tensor, shape []int) *Array {
	if t.DType != graph.I64 {
		return ArrayOf(e, t.Floats, shape...)
	}
	a := &Array{Element: e, Shape: shape, Data: make([]byte, len(t.Int64s)*e.Size())}
	for i, v := range t.Int64s {
		a.SetInt(i, v)
	}
	return a
}

// Floats gives the values of a, dequantized if need be.
func (a *Array) Floats() []float32 {
	values := make([]float32, a.Len())
	if a.Scale == nil {
		for i := range values {
			values[i] = float32(a.At(i))
		}
		return values
	}
	scales, zeros := a.Scale.Cursor(a.Shape), a.Zero.Cursor(a.Shape)
	for i := range values {
		values[i] = float32(a.At(i)-a.Zero.At(zeros.Next())) * float32(a.Scale.At(scales.Next()))
	}
	return values
}

// Ints gives the elements as Narrow does.
func (a *Array) Ints() []int {
	values := make([]int, a.Len())
	for i := range values {
		values[i] = Narrow(a.At(i))
	}
	return values
}

// Narrow saturates at ±graph.ToEnd, which keeps the meaning of ONNX's "as far as it goes".
func Narrow[T int64 | float64](v T) int { return int(min(max(v, -graph.ToEnd), graph.ToEnd)) }

// Equal compares the stored elements of two arrays.
func (a *Array) Equal(b *Array) bool {
	return a.Scale == b.Scale && slices.Equal(a.Shape, b.Shape) && bytes.Equal(a.Data, b.Data)
}

// ArrayOf copies values into an array of a type.
func ArrayOf[T int | int8 | int32 | uint8 | float32 | float64](e Element, values []T, shape ...int) *Array {
	a := &Array{Element: e, Shape: shape, Data: make([]byte, len(values)*e.Size())}
	for i, v := range values {
		a.Set(i, float64(v))
	}
	return a
}

// IntVector gives a list of int64.
func IntVector(values ...int) *Array { return ArrayOf(I64, values, len(values)) }

// FloatVector gives a list of float32.
func FloatVector(values ...float32) *Array { return ArrayOf(F32, values, len(values)) }

// Scalar gives an array without axes.
func Scalar(e Element, v float64) *Array { return ArrayOf(e, []float64{v}) }

// Cursor walks a shape in row-major order, through an array with other strides.
type Cursor struct {
	shape, strides, position []int
	offset                   int
}

// NewCursor starts at an offset.
func NewCursor(shape, strides []int, offset int) *Cursor {
	return &Cursor{shape, strides, make([]int, len(shape)), offset}
}

// Next gives the present offset, and moves on.
func (c *Cursor) Next() int {
	offset := c.offset
	for axis := len(c.shape) - 1; axis >= 0; axis-- {
		c.offset += c.strides[axis]
		if c.position[axis]++; c.position[axis] < c.shape[axis] {
			break
		}
		c.offset -= c.strides[axis] * c.shape[axis]
		c.position[axis] = 0
	}
	return offset
}

// Strides gives those of the row-major order.
func (a *Array) Strides() []int {
	strides := make([]int, len(a.Shape))
	for axis := range strides {
		strides[axis] = graph.Elements(a.Shape[axis+1:])
	}
	return strides
}

// Cursor walks a as if it were broadcast to a shape.
func (a *Array) Cursor(shape []int) *Cursor {
	strides := make([]int, len(shape))
	for axis, stride := range a.Strides() {
		if a.Shape[axis] != 1 {
			strides[len(shape)-len(a.Shape)+axis] = stride
		}
	}
	return NewCursor(shape, strides, 0)
}

// Broadcast gives the shape that several shapes broadcast to.
func Broadcast(shapes ...[]int) ([]int, error) {
	fixed := make([]size.Shape, len(shapes))
	for i, shape := range shapes {
		fixed[i] = size.Fixed(shape...)
	}
	result, err := size.Broadcast(fixed...)
	return result.Ints(), err
}

// Ones gives a list of that many.
func Ones(count int) []int { return slices.Repeat([]int{1}, max(count, 0)) }

// WithRank puts axes of size 1 in front of a shape until it has the given rank.
func WithRank(shape []int, rank int) []int { return append(Ones(rank-len(shape)), shape...) }

// Permuted gives the entries of a list in an order.
func Permuted[S ~[]E, E any](list S, order []int) S {
	result := make(S, len(order))
	for i, axis := range order {
		result[i] = list[axis]
	}
	return result
}

// Inverse gives the order that undoes a permutation.
func Inverse(order []int) []int {
	undo := make([]int, len(order))
	for i, axis := range order {
		undo[axis] = i
	}
	return undo
}

// Sequence gives the integers from first up to end.
func Sequence(first, end int) []int {
	list := make([]int, max(end-first, 0))
	for i := range list {
		list[i] = first + i
	}
	return list
}

// ToChannelsLast gives the order that moves axis 1 to the end.
func ToChannelsLast(rank int) []int { return slices.Concat([]int{0}, Sequence(2, rank), []int{1}) }
