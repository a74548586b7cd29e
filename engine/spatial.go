package engine

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/kernels/pass"
)

func lowerPool(p *planner, in []value, shape []int) value {
	if s := in[0].stream; s != nil && s.codes != nil && s.clip == nil && averages(p.unit.node) {
		return p.averageCodes(s.codes, shape)
	}
	n, x := p.unit.node, p.channelsLast(p.store(in[0]))
	pool := geometry.Pool(n, x.shape)
	y := fresh(shape, channelsLast(len(shape)).layout(shape), x.Type)
	if averages(n) {
		y.Type = n.Type()
		p.emit(p.pass("avg_pool"), func(w *worker) {
			if x.IsFloat() {
				w.floats.AvgPool(floats(y.bytes()), floats(x.bytes()), pool)
			} else {
				w.codes.AvgPool(y.bytes(), x.bytes(), pool, *x.Codes, *y.Codes)
			}
		}, y, x)
		return y
	}
	p.emit(p.pass("max_pool"), func(w *worker) {
		if x.IsFloat() {
			w.floats.MaxPool(floats(y.bytes()), floats(x.bytes()), pool)
		} else {
			w.codes.MaxPool(y.bytes(), x.bytes(), pool)
		}
	}, y, x)
	if y.IsCodes() && !y.IsPerChannel() && slices.ContainsFunc(pool.Axes, missesInput) {
		return p.requantize(y) // such a window gives code 0, which may be below the range
	}
	return p.recode(y)
}

func averages(n *graph.Node) bool { return n.Op == graph.AvgPool || n.Op == graph.GlobalAvgPool }

// averageCodes dequantizes as it sums.
func (p *planner) averageCodes(codes *dequantized, shape []int) value {
	y, pool := fresh(shape, channelsLast(len(shape)).layout(shape), graph.Type{}), geometry.Pool(p.unit.node, codes.shape)
	kernel, scales := pass.RowsFor(p.ISA).AverageToFloats, codes.Scales[:pool.Channels]
	average := func(dst []float32, from int, offsets []int, pixels, step int, divisor float32) {
		kernel(dst, codes.bytes()[from:], offsets, scales, codes.Zeros, pixels, step, divisor)
	}
	pixels, grain := pass.PoolTasks(pool, y.count(), codes.count())
	task := func(t pass.Part) { pass.AvgPool(t, &pool, floats(y.bytes()), average) }
	p.emit(p.pass("dequantize+avg_pool"), func(w *worker) { w.loop.For(pixels, grain, task) }, y, codes.value)
	return y
}

// missesInput reports whether some window covers only padding.
func missesInput(a graph.Axis) bool {
	for out := range a.Out {
		if _, taps := pass.Inside(&a, out, 0, a.In); taps == 0 {
			return true
		}
	}
	return false
}

// sampleBytes bounds what the tables of a resize take for each position along an axis.
const sampleBytes = 64

func lowerResize(p *planner, in []value, shape []int) value {
	n, x := p.sized, in[0]
	if err := p.admitSamples(shape); err != nil {
		p.fail(err)
		return x
	}
	if n.Resize.Sampling == graph.Cubic {
		return p.resizeCubic(x)
	}
	if n.Resize.Sampling.IsNearest() {
		sources := make([][]int32, len(shape))
		for axis := 2; axis < len(shape); axis++ {
			for _, s := range n.Resize.Samples(axis-2, x.shape[axis]) {
				sources[axis] = append(sources[axis], int32(s.Low))
			}
		}
		return p.gather("nearest", p.recode(x), shape, sources, 0)
	}
	x = p.channelsLast(x)
	y := fresh(shape, channelsLast(len(shape)).layout(shape), n.Type())
	p.interpolate(y, x, kernels.NewResize(n.Resize, shape[0], x.shape[2:], shape[1]))
	return y
}

func (p *planner) admitSamples(shape []int) error {
	return p.admit("resizing", sampleBytes*int64(slices.Max(shape[2:])))
}

func (p *planner) interpolate(y, x value, resize *kernels.Resize) {
	p.emit(p.pass("resize"), func(w *worker) {
		if x.IsFloat() {
			w.floats.Resize(floats(y.bytes()), floats(x.bytes()), resize)
		} else {
			w.codes.Resize(y.bytes(), x.bytes(), resize, *x.Codes, *y.Codes)
		}
	}, y, x)
}
