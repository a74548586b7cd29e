package wire

import (
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/panics"
)

// A small file can ask for huge constants, so all of them together may take only spareBytes, and
// growth times the bytes that were read.
const (
	SpareBytes = 256 << 20
	growth     = 32
)

// Try gives the error with which f calls panics.Refuse, as the methods of Budget do.
func Try(f func()) (err error) {
	defer panics.Refused(&err)
	f()
	return nil
}

// Budget is the number of bytes that constants may still take. Every new array is made through it.
type Budget struct{ Left int64 }

// Earn adds the share of bytes that were read.
func (b *Budget) Earn(bytes int) { b.Left += growth * int64(bytes) }

// Spend fails once the budget is used up.
func (b *Budget) Spend(bytes int64) {
	if b.Left -= bytes; b.Left < 0 || bytes > math.MaxInt {
		panics.Refuse(fmt.Errorf("its constants need more than the limit of %d MiB plus %d times the size of the file",
			SpareBytes>>20, growth))
	}
}

// Count gives the number of elements of a constant, which unlike an activation may be empty.
func Count(shape []int) (int, error) {
	if slices.ContainsFunc(shape, func(size int) bool { return size < 0 }) {
		return 0, fmt.Errorf("shape %v has a negative size", shape)
	}
	filled := slices.Clone(shape)
	for axis, size := range filled {
		filled[axis] = max(size, 1)
	}
	return graph.Elements(shape), graph.CheckShape(filled)
}

// Array gives zeros.
func (b *Budget) Array(e Element, shape []int) *Array {
	n, err := Count(shape)
	panics.Refuse(err)
	b.Spend(int64(n) * int64(e.Size()))
	return &Array{Element: e, Shape: shape, Data: make([]byte, n*e.Size())}
}

// Gather gives the elements of a that a cursor visits.
func (b *Budget) Gather(a *Array, from *Cursor) *Array {
	result := b.Array(a.Element, from.shape)
	size := a.Element.Size()
	for at := 0; at < len(result.Data); at += size {
		copy(result.Data[at:at+size], a.Data[from.Next()*size:])
	}
	return result
}

// Combine applies f to the elements of several arrays, which broadcast. It sees codes, not values.
func (b *Budget) Combine(e Element, f func(x []float64) float64, operands ...*Array) *Array {
	return combine(b, e, f, operands, (*Array).At, (*Array).Set)
}

// CombineIntegers is Combine for arrays of integers, and is exact.
func (b *Budget) CombineIntegers(e Element, f func(x []int64) int64, operands ...*Array) *Array {
	integer := e.Integer()
	return combine(b, e, f, operands, (*Array).Int, func(a *Array, i int, v int64) { a.SetInt(i, integer.Wrap(v)) })
}

func combine[T any](b *Budget, e Element, f func([]T) T, operands []*Array, get func(*Array, int) T, set func(*Array, int, T)) *Array {
	shapes := make([][]int, len(operands))
	for i, a := range operands {
		shapes[i] = a.Shape
	}
	shape, err := Broadcast(shapes...)
	panics.Refuse(err)
	result := b.Array(e, shape)
	cursors, x := make([]*Cursor, len(operands)), make([]T, len(operands))
	for i, a := range operands {
		cursors[i] = a.Cursor(shape)
	}
	for at := range result.Len() {
		for i, a := range operands {
			x[i] = get(a, cursors[i].Next())
		}
		set(result, at, f(x))
	}
	return result
}

// Plain gives a without codes.
func (b *Budget) Plain(a *Array) *Array {
	if a.Scale == nil {
		return a
	}
	dequantize := func(x []float64) float64 { return float64(float32(x[0]-x[1])) * x[2] }
	return b.Combine(F32, dequantize, a, a.Zero, a.Scale)
}

// Times multiplies the values of a by a factor, and keeps its codes.
func (b *Budget) Times(a *Array, factor float32) *Array {
	multiply := func(x []float64) float64 { return x[0] * float64(factor) }
	switch {
	case factor == 1:
		return a
	case a.Scale == nil:
		return b.Combine(F32, multiply, a)
	}
	result := *a
	result.Scale = b.Combine(F32, multiply, a.Scale)
	return &result
}

// Transpose makes axis i from axis order[i]. Scales and zero points move with their codes.
func (b *Budget) Transpose(a *Array, order []int) *Array {
	if !slices.Equal(slices.Sorted(slices.Values(order)), Sequence(0, len(a.Shape))) {
		panics.Refuse(fmt.Errorf("the order %v does not fit the shape %v", order, a.Shape))
	}
	result := b.Gather(a, NewCursor(Permuted(a.Shape, order), Permuted(a.Strides(), order), 0))
	if a.Scale == nil {
		return result
	}
	result.Scale, result.Zero = b.Transpose(a.Scale, order), b.Transpose(a.Zero, order)
	return result
}

// Reshape gives a in another shape. Scales and zero points move with their codes.
func (b *Budget) Reshape(a *Array, shape []int) *Array {
	if n, err := Count(shape); err != nil || n != a.Len() {
		panics.Refuse(fmt.Errorf("shape %v cannot become %v", a.Shape, shape))
	}
	result := &Array{Element: a.Element, Shape: shape, Data: a.Data}
	if a.Scale == nil {
		return result
	}
	follow := func(part *Array) *Array {
		if part.Len() == 1 {
			return b.Reshape(part, Ones(len(shape)))
		}
		full := b.Gather(part, part.Cursor(a.Shape))
		return b.Reshape(full, shape)
	}
	result.Scale, result.Zero = follow(a.Scale), follow(a.Zero)
	return result
}

// SwapChannels turns the weight of a transposed convolution from ONNX's (in, out/groups, kernel...)
// into the graph's (out, in/groups, kernel...), or back.
func (b *Budget) SwapChannels(w *Array, groups int) *Array {
	if groups < 1 || w.Shape[0]%groups != 0 {
		panics.Refuse(fmt.Errorf("a weight of shape %v does not divide into %d groups", w.Shape, groups))
	}
	split, order, joined := ChannelSwap(w.Shape, groups)
	return b.Reshape(b.Transpose(b.Reshape(w, split), order), joined)
}

// ChannelSwap gives the reshape, the transpose and the second reshape that swapChannels consists of.
func ChannelSwap(shape []int, groups int) (split, order, joined []int) {
	split = []int{groups, shape[0] / groups, shape[1], graph.Elements(shape[2:])}
	return split, []int{0, 2, 1, 3}, append([]int{groups * shape[1], shape[0] / groups}, shape[2:]...)
}
