package autograd

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// Integers have no gradient. The engine computes them, and they are held as it holds them: as int64, and booleans as floats.

// integerOf gives the Element of a node that is held as int64, and otherwise nothing.
func integerOf(n *graph.Node) graph.DType {
	if n.Type().DType() != graph.I64 {
		return ""
	}
	return n.Element
}

// words gives the memory of a value, counted in floats.
func words(shape []int, integer graph.DType) int {
	return graph.Elements(shape) * integer.Storage().Size() / graph.F32.Size()
}

func asIntegers(words []float32) []int64 { return rawbytes.View[int64](words) }

// channelsLastIndex gives the place in memory of element i, counted channels-first.
func channelsLastIndex(i int, s kernels.Shape) int {
	return (i/(s.Pixels*s.Channels)*s.Pixels+i%s.Pixels)*s.Channels + i/s.Pixels%s.Channels
}

// setIntegers gives the value its elements, which come channels-first.
func (v *Value) setIntegers(values []int64) {
	dst, s := asIntegers(v.allocFloats()), geometry.Batch(v.Shape)
	for i, x := range values {
		dst[channelsLastIndex(i, s)] = x
	}
}

// integersToFloats undoes setIntegers, into floats.
func (v *Value) integersToFloats(dst []float32) {
	src, s := asIntegers(v.floats.data), geometry.Batch(v.Shape)
	for i := range v.Size() {
		dst[i] = v.integer.ToFloat(src[channelsLastIndex(i, s)])
	}
}
