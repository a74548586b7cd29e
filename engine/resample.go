package engine

import "github.com/qatkit/qatkit/graph"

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

// addScaled rounds each product, so that every CPU gives the same sums.
func addScaled(dst, src []float32, weight float32) {
	if weight == 0 { // which would make NaN of an infinity
		return
	}
	for i, v := range src[:len(dst)] {
		dst[i] += float32(weight * v)
	}
}
