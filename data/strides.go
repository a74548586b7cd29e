package data

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
)

func rowMajorStrides(shape []int) []int {
	strides := make([]int, len(shape))
	for axis := range shape {
		strides[axis] = graph.Elements(shape[axis+1:])
	}
	return strides
}

func columnMajorStrides(shape []int) []int {
	strides := make([]int, len(shape))
	for axis := range shape {
		strides[axis] = graph.Elements(shape[:axis])
	}
	return strides
}

// straighten puts elements that lie at the given strides into row-major order.
func (a *Array) straighten(strides []int) {
	a.Floats = rowMajor(a.Floats, a.Shape, strides)
	a.Uint8s = rowMajor(a.Uint8s, a.Shape, strides)
	a.Int64s = rowMajor(a.Int64s, a.Shape, strides)
	a.Int8s = rowMajor(a.Int8s, a.Shape, strides)
}

func rowMajor[T any](src []T, shape, strides []int) []T {
	if src == nil {
		return nil
	}
	if slices.Equal(strides, rowMajorStrides(shape)) {
		return src[:graph.Elements(shape)]
	}
	return appendStrided(make([]T, 0, graph.Elements(shape)), src, shape, strides)
}

func appendStrided[T any](dst, src []T, shape, strides []int) []T {
	for i := range shape[0] {
		if len(shape) == 1 {
			dst = append(dst, src[i*strides[0]])
		} else {
			dst = appendStrided(dst, src[i*strides[0]:], shape[1:], strides[1:])
		}
	}
	return dst
}
