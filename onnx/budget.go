package onnx

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// A small file can ask for huge constants, so all of them together may take only spareBytes, and
// growth times the bytes that were read.
const (
	spareBytes = 256 << 20
	growth     = 32
)

// budget is the number of bytes that constants may still take. Every new array is made through it.
type budget struct{ left int64 }

func (b *budget) earn(bytes int) { b.left += growth * int64(bytes) }

func (b *budget) spend(bytes int64) error {
	if b.left -= bytes; b.left < 0 || bytes > math.MaxInt {
		return fmt.Errorf("its constants need more than the limit of %d MiB plus %d times the size of the file",
			spareBytes>>20, growth)
	}
	return nil
}

// count gives the number of elements of a constant, which unlike an activation may be empty.
func count(shape []int) (int, error) {
	if slices.ContainsFunc(shape, func(size int) bool { return size < 0 }) {
		return 0, fmt.Errorf("shape %v has a negative size", shape)
	}
	filled := slices.Clone(shape)
	for axis, size := range filled {
		filled[axis] = max(size, 1)
	}
	return graph.Elements(shape), graph.CheckShape(filled)
}

func (b *budget) array(e element, shape []int) (*array, error) {
	n, err := count(shape)
	if err == nil {
		err = b.spend(int64(n) * int64(e.size()))
	}
	if err != nil {
		return nil, err
	}
	return &array{element: e, shape: shape, data: make([]byte, n*e.size())}, nil
}

// gather gives the elements of a that a cursor visits.
func (b *budget) gather(a *array, from *cursor) (*array, error) {
	result, err := b.array(a.element, from.shape)
	if err != nil {
		return nil, err
	}
	size := a.element.size()
	for at := 0; at < len(result.data); at += size {
		copy(result.data[at:at+size], a.data[from.next()*size:])
	}
	return result, nil
}

// combine applies f to the elements of several arrays, which broadcast. It sees codes, not values.
func (b *budget) combine(e element, f func(x []float64) float64, operands ...*array) (*array, error) {
	shapes := make([][]int, len(operands))
	for i, a := range operands {
		shapes[i] = a.shape
	}
	shape, err := broadcast(shapes...)
	if err != nil {
		return nil, err
	}
	result, err := b.array(e, shape)
	if err != nil {
		return nil, err
	}
	cursors, x := make([]*cursor, len(operands)), make([]float64, len(operands))
	for i, a := range operands {
		cursors[i] = a.cursor(shape)
	}
	for at := range result.len() {
		for i, a := range operands {
			x[i] = a.at(cursors[i].next())
		}
		result.set(at, f(x))
	}
	return result, nil
}

// plain gives a without codes.
func (b *budget) plain(a *array) (*array, error) {
	if a.scale == nil {
		return a, nil
	}
	dequantize := func(x []float64) float64 { return float64(float32(x[0]-x[1])) * x[2] }
	return b.combine(f32, dequantize, a, a.zero, a.scale)
}

// times multiplies the values of a by a factor, and keeps its codes.
func (b *budget) times(a *array, factor float32) (_ *array, err error) {
	multiply := func(x []float64) float64 { return x[0] * float64(factor) }
	switch {
	case factor == 1:
		return a, nil
	case a.scale == nil:
		return b.combine(f32, multiply, a)
	}
	result := *a
	result.scale, err = b.combine(f32, multiply, a.scale)
	return &result, err
}

// transpose makes axis i from axis order[i]. Scales and zero points move with their codes.
func (b *budget) transpose(a *array, order []int) (*array, error) {
	if !slices.Equal(slices.Sorted(slices.Values(order)), sequence(0, len(a.shape))) {
		return nil, fmt.Errorf("the order %v does not fit the shape %v", order, a.shape)
	}
	result, err := b.gather(a, newCursor(permuted(a.shape, order), permuted(a.strides(), order), 0))
	if err != nil || a.scale == nil {
		return result, err
	}
	var errs [2]error
	result.scale, errs[0] = b.transpose(a.scale, order)
	result.zero, errs[1] = b.transpose(a.zero, order)
	return result, errors.Join(errs[:]...)
}

// reshape gives a in another shape. Scales and zero points move with their codes.
func (b *budget) reshape(a *array, shape []int) (*array, error) {
	if n, err := count(shape); err != nil || n != a.len() {
		return nil, fmt.Errorf("shape %v cannot become %v", a.shape, shape)
	}
	result := &array{element: a.element, shape: shape, data: a.data}
	if a.scale == nil {
		return result, nil
	}
	follow := func(part *array) (*array, error) {
		if part.len() == 1 {
			return b.reshape(part, ones(len(shape)))
		}
		full, err := b.gather(part, part.cursor(a.shape))
		if err != nil {
			return nil, err
		}
		return b.reshape(full, shape)
	}
	var errs [2]error
	result.scale, errs[0] = follow(a.scale)
	result.zero, errs[1] = follow(a.zero)
	return result, errors.Join(errs[:]...)
}

// swapChannels turns the weight of a transposed convolution from ONNX's (in, out/groups, kernel...)
// into the graph's (out, in/groups, kernel...), or back.
func (b *budget) swapChannels(w *array, groups int) (*array, error) {
	if groups < 1 || w.shape[0]%groups != 0 {
		return nil, fmt.Errorf("a weight of shape %v does not divide into %d groups", w.shape, groups)
	}
	split, order, joined := channelSwap(w.shape, groups)
	w, err := b.reshape(w, split)
	if err == nil {
		w, err = b.transpose(w, order)
	}
	if err != nil {
		return nil, err
	}
	return b.reshape(w, joined)
}

// channelSwap gives the reshape, the transpose and the second reshape that swapChannels consists of.
func channelSwap(shape []int, groups int) (split, order, joined []int) {
	split = []int{groups, shape[0] / groups, shape[1], graph.Elements(shape[2:])}
	return split, []int{0, 2, 1, 3}, append([]int{groups * shape[1], shape[0] / groups}, shape[2:]...)
}
