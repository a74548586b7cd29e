package engine

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/kernels/pass"
)

// rowsPerTask is how many rows of a product one task computes.
const rowsPerTask = 16

func lowerMatMul(p *planner, in []value, shape []int) value {
	rank := len(shape)
	a, b := withRank(p.conform(in[0], rowMajor(in[0].shape)), rank), withRank(p.conform(in[1], rowMajor(in[1].shape)), rank)
	y, m := fresh(shape, rowMajor(shape), graph.Type{}), pass.MatricesFor(p.ISA)
	rows, depth, width := shape[rank-2], a.shape[rank-1], shape[rank-1]
	batch, parts := shape[:rank-2], (rows-1)/rowsPerTask+1
	p.emit(p.pass("matmul"), p.spread(graph.Elements(batch)*parts, 4*depth*width, func(from, to int) {
		for task := from; task < to; task++ {
			matrix, row := task/parts, task%parts*rowsPerTask
			m.Multiply(
				floats(y.bytes())[(matrix*rows+row)*width:][:min(rowsPerTask, rows-row)*width],
				floats(a.bytes())[(geometry.Unbroadcast(matrix, batch, a.shape)*rows+row)*depth:],
				floats(b.bytes())[geometry.Unbroadcast(matrix, batch, b.shape)*depth*width:][:depth*width], width)
		}
	}), y, a, b)
	return y
}
