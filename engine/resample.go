package engine

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// resizeCubic takes one axis after another, from the last to the first.
func (p *planner) resizeCubic(v value) value {
	v = p.channelsLast(v)
	for axis := len(v.shape) - 1; axis >= 2; axis-- {
		x, taps := p.along(v, axis), p.sized.Resize.Taps(axis-2, v.shape[axis])
		if err := p.admit("resizing", 4*int64(x.blocks)*int64(len(taps))*int64(x.stride)); err != nil {
			p.fail(err)
			return v
		}
		y := x.result(axis, len(taps), graph.Type{})
		p.emit("cubic", p.spread(x.blocks*len(taps), 20*x.stride, func(from, to int) {
			for row := from; row < to; row++ {
				dst, src := floats(y.bytes())[row*x.stride:][:x.stride], floats(x.bytes())[row/len(taps)*x.length*x.stride:]
				clear(dst)
				for _, tap := range &taps[row%len(taps)] {
					addScaled(dst, src[tap.Index*x.stride:], tap.Weight)
				}
			}
		}), y, x.value)
		v = y
	}
	return v
}

func lowerGridSample(p *planner, in []value, shape []int) value {
	n, x, grid := p.unit.node, p.channelsLast(in[0]), p.conform(in[1], rowMajor(in[1].shape))
	y, from, to := fresh(shape, channelsLast(len(shape)).layout(shape), graph.Type{}), geometry.Batch(x.shape), geometry.Batch(shape)
	channels, axes := to.Channels, len(shape)-2
	p.emit("grid_sample", p.spread(to.Batch*to.Pixels, 20*channels+256, func(first, end int) { // finding the taps costs as much as 256 bytes
		for point := first; point < end; point++ {
			dst, src := floats(y.bytes())[point*channels:][:channels], floats(x.bytes())[point/to.Pixels*from.Pixels*channels:]
			clear(dst)
			n.GridTaps(floats(grid.bytes())[point*axes:][:axes], x.shape[2:], func(pixel int, weight float32, _ [3]graph.Tap) {
				addScaled(dst, src[pixel*channels:], weight)
			})
		}
	}), y, x, grid)
	return y
}

// addScaled rounds each product, so that every CPU gives the same sums.
func addScaled(dst, src []float32, weight float32) {
	if weight == 0 { // which would make NaN of an infinity
		return
	}
	for i, v := range src[:len(dst)] {
		dst[i] += float32(weight * v)
	}
}
