package engine

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/pass"
)

// lines is a value as blocks of rows, in which each column is a line along one axis.
type lines struct {
	value
	order                  order
	blocks, length, stride int
}

// along lays v out in the order nearest to its own. No result depends on that order.
func (p *planner) along(v value, axis int) lines {
	o := v.layout.order(v.shape)
	length, stride := v.shape[axis], o.strides(v.shape)[axis]
	return lines{p.conform(v, o.layout(v.shape)), o, v.count() / length / stride, length, stride}
}

// result gives a new value that has so many places on the axis.
func (l lines) result(axis, length int, t graph.Type) value {
	shape := slices.Clone(l.shape)
	shape[axis] = length
	return fresh(shape, l.order.layout(shape), t)
}

// first gives the place where a line starts in a value that has so many places on the axis.
func (l *lines) first(line, length int) int { return line/l.stride*length*l.stride + line%l.stride }

// reducedColumns is how many columns are reduced side by side.
const reducedColumns = 128

// lowerReduce takes one axis after another, from the last to the first.
func lowerReduce(p *planner, in []value, shape []int) value {
	n, v, m := p.unit.node, in[0], pass.MatricesFor(p.ISA)
	kernel := m.SumColumns
	switch n.Op {
	case graph.ReduceMin:
		kernel = m.MinColumns
	case graph.ReduceMax:
		kernel = m.MaxColumns
	}
	axes, _ := graph.ResolveAxes(n.Dims, v.shape)
	for _, axis := range slices.Backward(axes) {
		if v.shape[axis] == 1 {
			continue
		}
		x := p.along(v, axis)
		y, parts := x.result(axis, 1, graph.Type{}), (x.stride-1)/reducedColumns+1
		reduction := pass.Reduction{Kernel: kernel, Length: x.length, Stride: x.stride}
		p.emit(p.pass(string(n.Op)), p.spreadWithRoom(x.blocks*parts, 4*x.length*x.stride/parts, pass.Accumulators*reducedColumns, func(from, to int, room []float32) {
			for task := from; task < to; task++ {
				block, column := task/parts, task%parts*reducedColumns
				dst := floats(y.bytes())[block*x.stride+column:][:min(reducedColumns, x.stride-column)]
				reduction.Run(dst, floats(x.bytes())[block*x.length*x.stride+column:], room)
				for i := 0; n.Op == graph.ReduceMean && i < len(dst); i++ {
					dst[i] /= float32(x.length)
				}
			}
		}), y, x.value)
		v = y
	}
	return v.view(shape, v.layout)
}

func lowerCumSum(p *planner, in []value, shape []int) value {
	axis := axisOf(p.unit.node.Axis, shape)
	x := p.along(in[0], axis)
	y, size := x.result(axis, x.length, graph.Type{}), x.length*x.stride
	p.emit("cum_sum", p.spread(x.blocks, 8*size, func(from, to int) {
		for block := from; block < to; block++ {
			sums := floats(y.bytes())[block*size:][:size]
			copy(sums, floats(x.bytes())[block*size:])
			for i := x.stride; i < size; i++ {
				sums[i] += sums[i-x.stride]
			}
		}
	}), y, x.value)
	return y
}
