package i8

import (
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/pass"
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
