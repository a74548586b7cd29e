package f32

import (
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
)

// MaxPool gives the largest value under each window, and −Inf where a window covers only padding. Of +0 and −0 it
// keeps the first.
func (p *Passes) MaxPool(dst, src []float32, g kernels.Pool) {
	pixels, grain := pass.PoolTasks(g, len(dst), len(src))
	p.split(pixels, grain, passJob{dst: dst, src: src, pool: g}, func(j *passJob, t pass.Part) {
		pass.MaxPool(t, &j.pool, j.dst, j.src, j.floats.MaxPoolFloats)
	})
}

// AvgPool gives the mean of each window, and 0 where a window covers only padding.
func (p *Passes) AvgPool(dst, src []float32, g kernels.Pool) {
	pixels, grain := pass.PoolTasks(g, len(dst), len(src))
	p.split(pixels, grain, passJob{dst: dst, src: src, pool: g}, func(j *passJob, t pass.Part) {
		pass.AvgPool(t, &j.pool, j.dst, func(dst []float32, from int, offsets []int, pixels, step int, divisor float32) {
			j.floats.AvgPoolFloats(dst, j.src[from:], offsets, pixels, step, j.pool.Channels, divisor)
		})
	})
}

// Resize interpolates linearly, by quant.Blend.
func (p *Passes) Resize(dst, src []float32, g *kernels.Resize) {
	pixels, grain := pass.ResizeTasks(g, len(dst), len(src))
	p.split(pixels, grain, passJob{dst: dst, src: src, resize: g}, func(j *passJob, t pass.Part) {
		j.floats.Resize(t, j.resize,
			func(at int, scratch []float32) []float32 { return j.src[at:][:len(scratch)] },
			func(at int, scratch []float32) []float32 { return j.dst[at:][:len(scratch)] },
			func(int, []float32) {})
	})
}

// ResizeTo is Resize with an epilogue in place of a dst.
func (p *Passes) ResizeTo(epilogue pass.Epilogue, src []float32, g *kernels.Resize) {
	pixels, grain := pass.ResizeTasks(g, g.Out.Elements(), len(src))
	p.split(pixels, grain, passJob{src: src, resize: g, epilogue: epilogue}, func(j *passJob, t pass.Part) {
		j.floats.Resize(t, j.resize,
			func(at int, scratch []float32) []float32 { return j.src[at:][:len(scratch)] },
			func(_ int, scratch []float32) []float32 { return scratch },
			func(at int, floats []float32) { j.epilogue(t.Thread(), at, floats) })
	})
}
