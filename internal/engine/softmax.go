package engine

import (
	"math"

	"github.com/qatkit/qatkit/graph"
)

// softmaxBlock is how many values go through the exponential together: enough for full vectors
// however short a row is, and few enough to stay in the first-level cache.
const softmaxBlock = 2048

func lowerSoftmax(p *planner, in []value, shape []int) value {
	n := p.unit.node
	axis := axisOf(n.Axis, shape)
	x := p.conform(in[0], in[0].layout.order(shape).endingIn(axis).layout(shape))
	y, length := fresh(shape, x.layout, nil), shape[axis]
	rows := max(softmaxBlock/length, 1)
	p.emit(p.pass(string(n.Op)), p.spread(x.count()/length, 8*length, func(l *lane, from, to int) {
		dst, src := floats(y.bytes()), floats(x.bytes())
		for ; from < to; from += rows {
			start, end := from*length, min(from+rows, to)*length
			softmax(l, dst[start:end], src[start:end], length, n.Op == graph.LogSoftmax)
		}
	}), y, x)
	p.mayOverwrite(x)
	return y
}

func softmax(l *lane, dst, src []float32, length int, logarithm bool) {
	for start := 0; start < len(src); start += length {
		row, top := src[start:][:length], src[start]
		for _, v := range row {
			if v > top {
				top = v
			}
		}
		for i, v := range row {
			dst[start+i] = v - top
		}
	}
	powers := l.scratch(len(dst))
	l.floats.Exp(powers, dst)
	for start := 0; start < len(dst); start += length {
		row, sum := dst[start:][:length], 0.0
		for _, v := range powers[start:][:length] {
			sum += float64(v)
		}
		if logarithm {
			shift := float32(math.Log(sum))
			for i := range row {
				row[i] -= shift
			}
			continue
		}
		scale := float32(1 / sum)
		for i, v := range powers[start:][:length] {
			row[i] = v * scale
		}
	}
}
