package engine

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
)

func lowerArgMax(p *planner, in []value, shape []int) value {
	switch element := p.unit.node.Inputs[0].Element; {
	case element == graph.U64:
		return argMax[uint64](p, in[0], shape)
	case element.Storage() == graph.I64:
		return argMax[int64](p, in[0], shape)
	}
	return argMax[float32](p, in[0], shape)
}

func argMax[T float32 | int64 | uint64](p *planner, v value, shape []int) value {
	axis := axisOf(p.unit.node.Dims[0], v.shape)
	x := p.along(v, axis)
	y := x.result(axis, 1, p.unit.node.Type())
	p.emit("arg_max", p.spread(y.count(), 4*x.length, func(from, to int) {
		for at := from; at < to; at++ {
			line, best := rawbytes.View[T](x.bytes())[x.first(at, x.length):], 0
			for i := range x.length {
				if line[i*x.stride] > line[best*x.stride] {
					best = i
				}
			}
			integers(y.bytes())[at] = int64(best)
		}
	}), y, x.value)
	return y.view(shape, y.layout)
}
