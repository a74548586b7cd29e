package i8

import (
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant"
)

// MaxPool gives the largest code under each window, and 0 where a window covers only padding.
func (p *Passes) MaxPool(dst, src []uint8, g kernels.Pool) {
	pixels, grain := pass.PoolTasks(g, len(dst), len(src))
	p.split(pixels, grain, passJob{dst: dst, a: src, pool: g}, func(j *passJob, t pass.Part) {
		pass.MaxPool(t, &j.pool, j.dst, j.a, j.codes.MaxPoolCodes)
	})
}

// AvgPool gives out(f32(Σ (x − zx))·M) over each window, with M = sx/(sy·count).
func (p *Passes) AvgPool(dst, src []uint8, g kernels.Pool, in, out quant.Params) {
	pixels, grain := pass.PoolTasks(g, len(dst), len(src))
	p.split(pixels, grain, passJob{dst: dst, a: src, pool: g, pa: in, out: out}, func(j *passJob, t pass.Part) {
		pass.EachWindows(t, &j.pool, j.average)
	})
}

func (j *passJob) average(w pass.Windows) {
	dst, src := j.dst[w.Dst:], j.a[w.Src:]
	m := quant.MeanMultiplier(j.pa.Scale, j.out.Scale, w.Divisor)
	start := -int64(w.Taps) * int64(j.pa.Zero)
	if !w.Large() {
		j.codes.AvgPoolCodes(dst, src, w.Offsets(), w.Pixels, w.Step, j.pool.Channels, int32(start), m, j.out)
		return
	}
	sums := pass.InPieces(&w, false, func(dst []int32, offsets []int) { j.codes.SumCodes(dst, src, offsets) })
	for c, sum := range sums {
		dst[c] = j.out.Out(float32(float32(sum+float64(start)) * m))
	}
}

// Resize interpolates centered codes linearly, by quant.Blend, and gives out(v·(sx/sy)).
func (p *Passes) Resize(dst, src []uint8, g *kernels.Resize, in, out quant.Params) {
	pixels, grain := pass.ResizeTasks(g, len(dst), len(src))
	job := passJob{dst: dst, a: src, resize: g, pa: quant.Params{Scale: 1, Zero: in.Zero}, ma: in.Scale / out.Scale, out: out}
	p.split(pixels, grain, job, func(j *passJob, t pass.Part) {
		j.floats.Resize(t, j.resize,
			func(at int, scratch []float32) []float32 {
				j.codes.Dequantize(scratch, j.a[at:][:len(scratch)], j.pa)
				return scratch
			},
			func(_ int, scratch []float32) []float32 { return scratch },
			func(at int, floats []float32) { j.codes.ScaleToCodes(j.dst[at:][:len(floats)], floats, j.ma, j.out) })
	})
}
