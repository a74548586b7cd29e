package engine

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/kernels/pass"
)

// rowsPerTask is how many rows of a product one task computes.
const rowsPerTask = 16

func lowerMatMul(p *planner, in []value, shape []int) value {
	m := pass.MatricesFor(p.ISA)
	return p.multiply(p.pass("matmul"), in, shape, func(dst, a, b []byte, width int) { m.Multiply(floats(dst), floats(a), floats(b), width) })
}

// multiply calls a kernel on some rows of one product at a time.
func (p *planner) multiply(name string, in []value, shape []int, kernel func(dst, a, b []byte, width int)) value {
	rank := len(shape)
	a, b := withRank(p.conform(in[0], rowMajor(in[0].shape)), rank), withRank(p.conform(in[1], rowMajor(in[1].shape)), rank)
	y := fresh(shape, rowMajor(shape), p.unit.node.Type())
	rows, depth, width, size := shape[rank-2], a.shape[rank-1], shape[rank-1], y.width()
	batch, parts := shape[:rank-2], (rows-1)/rowsPerTask+1
	p.emit(name, p.spread(graph.Elements(batch)*parts, size*depth*width, func(from, to int) {
		for task := from; task < to; task++ {
			matrix, row := task/parts, task%parts*rowsPerTask
			kernel(
				y.bytes()[size*(matrix*rows+row)*width:][:size*min(rowsPerTask, rows-row)*width],
				a.bytes()[size*(geometry.Unbroadcast(matrix, batch, a.shape)*rows+row)*depth:],
				b.bytes()[size*geometry.Unbroadcast(matrix, batch, b.shape)*depth*width:][:size*depth*width], width)
		}
	}), y, a, b)
	return y
}
