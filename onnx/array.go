package onnx

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// element is ONNX's number for the type of a tensor's elements.
type element int32

const (
	f32     element = 1
	u8      element = 2
	i8      element = 3
	u16     element = 4
	i16     element = 5
	i32     element = 6
	i64     element = 7
	boolean element = 9
	f16     element = 10
	f64     element = 11
	bf16    element = 16
	u4      element = 21
	i4      element = 22
)

// elements gives each readable type its name, its width in a file and, for integers, its range.
var elements = map[element]struct {
	name   string
	bits   int
	lo, hi float64
}{
	f32: {name: "float32", bits: 32}, f64: {name: "float64", bits: 64},
	f16: {name: "float16", bits: 16}, bf16: {name: "bfloat16", bits: 16},
	boolean: {"bool", 8, 0, 1},
	u4:      {"uint4", 4, 0, 15}, i4: {"int4", 4, -8, 7},
	u8: {"uint8", 8, 0, math.MaxUint8}, i8: {"int8", 8, math.MinInt8, math.MaxInt8},
	u16: {"uint16", 16, 0, math.MaxUint16}, i16: {"int16", 16, math.MinInt16, math.MaxInt16},
	i32: {"int32", 32, math.MinInt32, math.MaxInt32}, i64: {"int64", 64, -1 << 62, 1 << 62},
}

func (e element) String() string {
	if known, ok := elements[e]; ok {
		return known.name
	}
	return fmt.Sprintf("type %d", int32(e))
}

func (e element) isFloat() bool  { return e == f32 || e == f16 || e == bf16 || e == f64 }
func (e element) isCode() bool   { return e == u8 || e == u4 || e.isSigned() }
func (e element) isSigned() bool { return e == i8 || e == i4 }

// size gives the bytes of an element in an array, where all floats are float32, codes have a byte
// each and other integers eight.
func (e element) size() int {
	switch {
	case e.isFloat():
		return 4
	case e.isCode():
		return 1
	default:
		return 8
	}
}

// array is a constant. It is never changed once it is filled, so arrays may share their data.
type array struct {
	element element
	shape   []int
	data    []byte
	// A dequantized constant keeps its codes, so that they can reach an integer kernel as they are.
	// Its values are (code − zero)·scale; both have its rank and broadcast to its shape.
	scale, zero *array
}

func (a *array) len() int { return len(a.data) / a.element.size() }

// at gives an element, or the code of one. A float64 is exact for every size and every code.
func (a *array) at(i int) float64 {
	switch {
	case a.element.isFloat():
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(a.data[4*i:])))
	case a.element.isSigned():
		return float64(int8(a.data[i]))
	case a.element.isCode():
		return float64(a.data[i])
	default:
		return float64(int64(binary.LittleEndian.Uint64(a.data[8*i:])))
	}
}

// set stores v, which an integer type truncates and saturates.
func (a *array) set(i int, v float64) {
	if a.element.isFloat() {
		binary.LittleEndian.PutUint32(a.data[4*i:], math.Float32bits(float32(v)))
		return
	}
	limits, integer := elements[a.element], int64(0)
	if !math.IsNaN(v) {
		integer = int64(min(max(v, limits.lo), limits.hi))
	}
	if a.element.isCode() {
		a.data[i] = byte(integer)
	} else {
		binary.LittleEndian.PutUint64(a.data[8*i:], uint64(integer))
	}
}

// floats gives the values of a, dequantized if need be.
func (a *array) floats() []float32 {
	values := make([]float32, a.len())
	if a.scale == nil {
		for i := range values {
			values[i] = float32(a.at(i))
		}
		return values
	}
	scales, zeros := a.scale.cursor(a.shape), a.zero.cursor(a.shape)
	for i := range values {
		values[i] = float32(a.at(i)-a.zero.at(zeros.next())) * float32(a.scale.at(scales.next()))
	}
	return values
}

func (a *array) ints() []int {
	values := make([]int, a.len())
	for i := range values {
		values[i] = narrow(a.at(i))
	}
	return values
}

// narrow saturates at ±graph.ToEnd, which keeps the meaning of ONNX's "as far as it goes".
func narrow[T int64 | float64](v T) int { return int(min(max(v, -graph.ToEnd), graph.ToEnd)) }

// equal compares the stored elements of two arrays.
func (a *array) equal(b *array) bool {
	return a.scale == b.scale && slices.Equal(a.shape, b.shape) && bytes.Equal(a.data, b.data)
}

func arrayOf[T int | int8 | int32 | uint8 | float32 | float64](e element, values []T, shape ...int) *array {
	a := &array{element: e, shape: shape, data: make([]byte, len(values)*e.size())}
	for i, v := range values {
		a.set(i, float64(v))
	}
	return a
}

func intVector(values ...int) *array       { return arrayOf(i64, values, len(values)) }
func floatVector(values ...float32) *array { return arrayOf(f32, values, len(values)) }
func scalar(e element, v float64) *array   { return arrayOf(e, []float64{v}) }

// cursor walks a shape in row-major order, through an array with other strides.
type cursor struct {
	shape, strides, position []int
	offset                   int
}

func newCursor(shape, strides []int, offset int) *cursor {
	return &cursor{shape, strides, make([]int, len(shape)), offset}
}

func (c *cursor) next() int {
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

func (a *array) strides() []int {
	strides := make([]int, len(a.shape))
	for axis := range strides {
		strides[axis] = graph.Elements(a.shape[axis+1:])
	}
	return strides
}

// cursor walks a as if it were broadcast to a shape.
func (a *array) cursor(shape []int) *cursor {
	strides := make([]int, len(shape))
	for axis, stride := range a.strides() {
		if a.shape[axis] != 1 {
			strides[len(shape)-len(a.shape)+axis] = stride
		}
	}
	return newCursor(shape, strides, 0)
}

// broadcast gives the shape that several shapes broadcast to.
func broadcast(shapes ...[]int) ([]int, error) {
	var result []int
	for _, shape := range shapes {
		result = withRank(result, len(shape))
		for axis, size := range withRank(shape, len(result)) {
			if result[axis] == 1 {
				result[axis] = size
			} else if size != 1 && size != result[axis] {
				return nil, fmt.Errorf("shapes %v do not broadcast", shapes)
			}
		}
	}
	return result, nil
}

func ones(count int) []int { return slices.Repeat([]int{1}, max(count, 0)) }

// withRank puts axes of size 1 in front of a shape until it has the given rank.
func withRank(shape []int, rank int) []int { return append(ones(rank-len(shape)), shape...) }

func permuted(list, order []int) []int {
	result := make([]int, len(order))
	for i, axis := range order {
		result[i] = list[axis]
	}
	return result
}

// inverse gives the order that undoes a permutation.
func inverse(order []int) []int {
	undo := make([]int, len(order))
	for i, axis := range order {
		undo[axis] = i
	}
	return undo
}

// sequence gives the integers from first up to end.
func sequence(first, end int) []int {
	list := make([]int, max(end-first, 0))
	for i := range list {
		list[i] = first + i
	}
	return list
}

// toChannelsLast gives the order that moves axis 1 to the end.
func toChannelsLast(rank int) []int { return slices.Concat([]int{0}, sequence(2, rank), []int{1}) }
