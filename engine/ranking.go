package engine

import (
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
)

// lowerRanking serves ArgMax and TopK.
func lowerRanking(p *planner, in []value, shape []int) value {
	switch element := p.unit.node.Inputs[0].Element; {
	case element == graph.U64:
		return rank[uint64](p, in[0], shape)
	case element.Storage() == graph.I64:
		return rank[int64](p, in[0], shape)
	}
	return rank[float32](p, in[0], shape)
}

type ordered interface{ float32 | int64 | uint64 }

func rank[T ordered](p *planner, v value, shape []int) value {
	n, axis, count := p.sized, p.sized.Axis, p.sized.Dims[0]
	if n.Op == graph.ArgMax {
		axis, count = n.Dims[0], 1
	}
	axis = axisOf(axis, v.shape)
	x := p.along(v, axis)
	y := x.result(axis, count, n.Type())
	p.emit(string(n.Op), p.spread(x.blocks*x.stride, 4*x.length, func(from, to int) {
		for at := from; at < to; at++ {
			r := ranking[T]{rawbytes.View[T](x.bytes())[x.first(at, x.length):], integers(y.bytes())[x.first(at, count):], x.stride, n.Ascending}
			if n.Op == graph.ArgMax {
				r.argMax(x.length)
			} else {
				r.top(count, x.length)
			}
		}
	}), y, x.value)
	return y.view(shape, y.layout)
}

// ranking is a line of values and one of indices into it, whose elements both lie stride apart.
type ranking[T ordered] struct {
	values    []T
	indices   []int64
	stride    int
	ascending bool
}

func (r *ranking[T]) argMax(length int) {
	best := 0
	for i := range length {
		if r.values[i*r.stride] > r.values[best*r.stride] {
			best = i
		}
	}
	r.indices[0] = int64(best)
}

// ahead reports whether the value at index i ranks before that at j.
func (r *ranking[T]) ahead(i, j int64) bool {
	a, b := r.values[int(i)*r.stride], r.values[int(j)*r.stride]
	switch {
	case a > b:
		return !r.ascending
	case a < b:
		return r.ascending
	case math.IsNaN(float64(a)) != math.IsNaN(float64(b)):
		return math.IsNaN(float64(a)) != r.ascending
	}
	return i < j
}

// top keeps the best so far in a heap whose root ranks last, so that most values cost one comparison.
func (r *ranking[T]) top(count, length int) {
	for i := count - 1; i >= 0; i-- {
		r.sink(int64(i), i, count)
	}
	for i := int64(count); i < int64(length); i++ {
		if r.ahead(i, r.indices[0]) {
			r.sink(i, 0, count)
		}
	}
	for end := count - 1; end > 0; end-- {
		moved := r.indices[end*r.stride]
		r.indices[end*r.stride] = r.indices[0]
		r.sink(moved, 0, end)
	}
}

// sink sifts an index down a heap.
func (r *ranking[T]) sink(index int64, at, size int) {
	for child := 2*at + 1; child < size; at, child = child, 2*child+1 {
		if child+1 < size && r.ahead(r.indices[child*r.stride], r.indices[(child+1)*r.stride]) {
			child++
		}
		if r.ahead(r.indices[child*r.stride], index) {
			break
		}
		r.indices[at*r.stride] = r.indices[child*r.stride]
	}
	r.indices[at*r.stride] = index
}
