package engine

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
)

// interpolation is a linear resize, done row by row of the last spatial axis so that its floats
// stay in cache. Each blend is quant.Blend, spelt in vector passes.
type interpolation struct {
	x, y value
	// outer holds the samples of every spatial axis but the last.
	outer [][]graph.Sample
	// sides holds the low and the high neighbours along the last axis.
	sides   [2][]stretch
	weights [2][]float32 // of each side, for every element of a row of y
	// inRow and outRow are the lengths of a row of x and of y.
	inRow, outRow int
}

func (p *planner) interpolate(x value, shape []int) value {
	n, last, channels := p.unit.node, len(shape)-1, shape[1]
	r := &interpolation{
		x: p.channelsLast(x), y: fresh(shape, channelsLast(len(shape)).layout(shape), n.Codes),
		inRow: x.shape[last] * channels, outRow: shape[last] * channels,
	}
	if err := p.admit("resizing", 4*(int64(last)*int64(r.inRow)+4*int64(r.outRow))); err != nil {
		p.fail(err)
		return r.y
	}
	for axis := 2; axis < last; axis++ {
		r.outer = append(r.outer, n.Resize.Samples(axis-2, x.shape[axis]))
	}
	var lows, highs []int32
	for _, s := range n.Resize.Samples(last-2, x.shape[last]) {
		lows, highs = append(lows, int32(s.Low)), append(highs, int32(s.High))
		for side, weight := range quant.BlendWeights(s.Weight) {
			r.weights[side] = append(r.weights[side], slices.Repeat([]float32{weight}, channels)...)
		}
	}
	r.sides = [2][]stretch{stretches(lows), stretches(highs)}
	p.emit(p.pass("interpolate"), p.spread(r.y.count()/r.outRow, 16*r.outRow, r.rows), r.y, r.x)
	return r.y
}

func (r *interpolation) rows(l *lane, from, to int) {
	scratch := l.scratch(2*r.outRow + (len(r.outer)+2)*r.inRow)
	low, high, source := scratch[:r.outRow], scratch[r.outRow:2*r.outRow], scratch[2*r.outRow:]
	whole, pixel := kernels.Shape{Batch: 1, Pixels: r.outRow, Channels: 1}, 4*r.x.shape[1]
	for row := from; row < to; row++ {
		r.blendOuter(l, source, len(r.outer)-1, row, 0, 1)
		for side, values := range [2][]float32{low, high} {
			gatherRow(kernels.View[byte](values), kernels.View[byte](source), r.sides[side], pixel, nil)
			l.floats.Mul(values, values, r.weights[side], whole, nil)
		}
		if r.y.codes == nil {
			l.floats.Add(floats(r.y.bytes())[row*r.outRow:][:r.outRow], low, high, whole, nil)
			continue
		}
		l.floats.Add(low, low, high, whole, nil)
		scale(l, low, r.x.codes.Scale/r.y.codes.Scale, high)
		l.codes.Quantize(r.y.bytes()[row*r.outRow:][:r.outRow], low, inSteps(*r.y.codes))
	}
}

// blendOuter leaves at the start of dst the row of x, blended along the outer axes up to this one,
// that the rest of an output row's index asks for. The later axes have chosen the row at offset,
// and this one moves by stride rows. All of dst after that row is scratch.
func (r *interpolation) blendOuter(l *lane, dst []float32, axis, rest, offset, stride int) {
	row := dst[:r.inRow]
	if axis < 0 {
		start := (rest*stride + offset) * r.inRow
		if r.x.codes == nil {
			copy(row, floats(r.x.bytes())[start:])
		} else {
			l.codes.Dequantize(row, r.x.bytes()[start:][:r.inRow], inSteps(*r.x.codes))
		}
		return
	}
	samples, size := r.outer[axis], r.x.shape[2+axis]
	s, rest := samples[rest%len(samples)], rest/len(samples)
	r.blendOuter(l, dst, axis-1, rest, offset+s.Low*stride, stride*size)
	if s.Low == s.High {
		return
	}
	other, weights := dst[r.inRow:][:r.inRow], quant.BlendWeights(s.Weight)
	scale(l, row, weights[0], other)
	r.blendOuter(l, dst[r.inRow:], axis-1, rest, offset+s.High*stride, stride*size)
	scale(l, other, weights[1], dst[2*r.inRow:])
	l.floats.Add(row, row, other, kernels.Shape{Batch: 1, Pixels: r.inRow, Channels: 1}, nil)
}

// scale multiplies a row by a factor, which it keeps in spare: on the stack it would be allocated.
func scale(l *lane, row []float32, factor float32, spare []float32) {
	spare[0] = factor
	l.floats.Mul(row, row, spare[:1], kernels.Shape{Batch: 1, Pixels: len(row), Channels: 1}, nil)
}

// inSteps gives parameters whose real values are the centered codes themselves.
func inSteps(p quant.Params) quant.Params {
	p.Scale = 1
	return p
}
