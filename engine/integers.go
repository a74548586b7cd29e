package engine

import (
	"cmp"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/quant/function"
)

// Integers of every width are held as int64, and booleans as floats. Models compute on few of either, so plain loops do.

func integers(b []byte) []int64 { return rawbytes.View[int64](b) }

func lowerCast(p *planner, in []value, shape []int) value {
	n := p.unit.node
	from, to := n.Inputs[0].Element, n.Element
	if from == to || from == graph.Bool && to == "" {
		in[0].Type = n.Type()
		return in[0]
	}
	x := p.compact(in[0])
	y := fresh(shape, x.layout, n.Type())
	return p.eachAlike("cast", y, []value{x}, func(first, end int) {
		cast(y.bytes()[first*y.width():end*y.width()], x.bytes()[first*x.width():end*x.width()], from, to)
	})
}

func cast(dst, src []byte, from, to graph.DType) {
	switch reals, exact := floats(dst), integers(dst); {
	case from.Storage() == graph.F32 && to == graph.Bool:
		for i, x := range floats(src) {
			reals[i] = float32(to.FromFloat(float64(x)))
		}
	case from.Storage() == graph.F32:
		for i, x := range floats(src) {
			exact[i] = to.FromFloat(float64(x))
		}
	case to == graph.Bool:
		for i, v := range integers(src) {
			reals[i] = float32(min(uint64(v), 1))
		}
	case to == "":
		for i, v := range integers(src) {
			reals[i] = from.ToFloat(v)
		}
	default:
		for i, v := range integers(src) {
			exact[i] = to.Wrap(v)
		}
	}
}

func lowerIntegerFunction(p *planner, in []value, shape []int) value {
	n, plan := p.unit.node, p.plan
	f, element := function.Integers[string(n.Op)], n.Inputs[0].Element
	y, x := p.alike(in, shape)
	if f.Divides {
		p.emit("check", func(*worker) {
			if slices.Contains(integers(x[1].bytes()), 0) {
				plan.fail(n.Wrap(function.ErrDivision))
			}
		}, x[1])
	}
	signed, compares := element.IsSigned(), n.Element == graph.Bool
	return p.eachAlike(string(n.Op), y, x, func(from, to int) {
		a, b, reals, exact := integers(x[0].bytes()), integers(x[1].bytes()), floats(y.bytes()), integers(y.bytes())
		for i := from; i < to && plan.err == nil; i++ {
			if v := f.Of(a[i], b[i], signed); compares {
				reals[i] = float32(v)
			} else {
				exact[i] = element.Wrap(v)
			}
		}
	})
}

func lowerIntegerWhere(p *planner, in []value, shape []int) value {
	y, x := p.alike(in, shape)
	return p.eachAlike("where", y, x, func(from, to int) {
		dst, condition, a, b := integers(y.bytes()), floats(x[0].bytes()), integers(x[1].bytes()), integers(x[2].bytes())
		for i := from; i < to; i++ {
			if dst[i] = b[i]; condition[i] != 0 {
				dst[i] = a[i]
			}
		}
	})
}

// lowerIntegerScan serves CumSum, and the reductions, which keep only the last step of the scan.
func lowerIntegerScan(p *planner, in []value, shape []int) value {
	n, v := p.unit.node, in[0]
	step := cmp.Or(map[graph.Op]graph.Op{graph.ReduceMin: graph.Minimum, graph.ReduceMax: graph.Maximum}[n.Op], graph.Add)
	combine, signed, axes := function.Integers[string(step)].Of, n.Element.IsSigned(), n.Dims
	if n.Op == graph.CumSum {
		axes = []int{n.Axis}
	}
	for _, axis := range axes {
		axis, kept := axisOf(axis, v.shape), 1
		x := p.along(v, axis)
		if n.Op == graph.CumSum {
			kept = x.length
		}
		y := x.result(axis, kept, n.Type())
		p.emit(string(n.Op), p.spread(x.blocks*x.stride, 8*x.length, func(from, to int) {
			for line := from; line < to; line++ {
				src, dst := integers(x.bytes())[x.first(line, x.length):], integers(y.bytes())[x.first(line, kept):]
				total := src[0]
				dst[0] = total
				for i := 1; i < x.length; i++ {
					total = n.Element.Wrap(combine(total, src[i*x.stride], signed))
					dst[min(i, kept-1)*x.stride] = total
				}
			}
		}), y, x.value)
		v = y
	}
	return v.view(shape, v.layout)
}

func lowerIntegerMatMul(p *planner, in []value, shape []int) value {
	rank, element := len(shape), p.unit.node.Element
	a, b := withRank(p.conform(in[0], rowMajor(in[0].shape)), rank), withRank(p.conform(in[1], rowMajor(in[1].shape)), rank)
	y := fresh(shape, rowMajor(shape), p.unit.node.Type())
	batch, rows, depth, width := shape[:rank-2], shape[rank-2], a.shape[rank-1], shape[rank-1]
	p.emit("matmul", p.spread(y.count()/width, y.width()*depth*width, func(from, to int) {
		for row := from; row < to; row++ {
			left := integers(a.bytes())[(geometry.Unbroadcast(row/rows, batch, a.shape)*rows+row%rows)*depth:][:depth]
			right := integers(b.bytes())[geometry.Unbroadcast(row/rows, batch, b.shape)*depth*width:]
			for column := range width {
				var sum int64
				for k, v := range left {
					sum += v * right[k*width+column]
				}
				integers(y.bytes())[row*width+column] = element.Wrap(sum)
			}
		}
	}), y, a, b)
	return y
}
