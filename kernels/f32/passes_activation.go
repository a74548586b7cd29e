package f32

import (
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/internal/pass"
)

// Clip clamps to bounds.
func (p *Passes) Clip(dst, src []float32, clip *graph.Bounds) {
	pass.Need(len(dst), len(src))
	job := passJob{dst: dst, src: src}
	job.u, job.v = clip.Limits()
	p.split(len(dst), pass.Grain, job, func(j *passJob, t pass.Part) {
		j.floats.Clip(j.dst[t.Lo:t.Hi], j.src[t.Lo:t.Hi], j.u, j.v)
	})
}

// PReLU multiplies negative values by a slope: one a channel, or one in all.
func (p *Passes) PReLU(dst, src, slopes []float32) {
	job := passJob{dst: dst, src: src, a: slopes, shape: pass.Channelwise(len(dst), len(slopes))}
	pass.Need(job.shape.Elements(), len(dst), len(src))
	p.split(len(dst), pass.Grain, job, func(j *passJob, t pass.Part) {
		pass.Broadcast(t, j.shape, j.src, j.a, func(lo, hi int, src, slopes []float32) {
			j.floats.PreluFloats(j.dst[lo:hi], src, slopes)
		})
	})
}

// LeakyReLU multiplies negative values by slope.
func (p *Passes) LeakyReLU(dst, src []float32, slope float32) {
	p.slope[0] = slope
	p.PReLU(dst, src, p.slope[:])
}

// HardSigmoid clamps alpha·x + beta to [0, 1].
func (p *Passes) HardSigmoid(dst, src []float32, alpha, beta float32) {
	pass.Need(len(dst), len(src))
	p.split(len(dst), pass.Grain, passJob{dst: dst, src: src, u: alpha, v: beta}, func(j *passJob, t pass.Part) {
		j.floats.HardSigmoid(j.dst[t.Lo:t.Hi], j.src[t.Lo:t.Hi], j.u, j.v)
	})
}

// HardSwish multiplies x by x/6 + 1/2, clamped to [0, 1].
func (p *Passes) HardSwish(dst, src []float32) { p.apply(p.floats.HardSwish, dst, src) }

// Exp gives eˣ.
func (p *Passes) Exp(dst, src []float32) { p.apply(p.floats.Exp, dst, src) }

// Sigmoid gives 1/(1 + e⁻ˣ).
func (p *Passes) Sigmoid(dst, src []float32) { p.apply(p.floats.Sigmoid, dst, src) }

// SiLU gives x/(1 + e⁻ˣ).
func (p *Passes) SiLU(dst, src []float32) { p.apply(p.floats.Silu, dst, src) }

// Tanh gives the hyperbolic tangent.
func (p *Passes) Tanh(dst, src []float32) { p.apply(p.floats.Tanh, dst, src) }

func (p *Passes) apply(kernel func(dst, src []float32), dst, src []float32) {
	pass.Need(len(dst), len(src))
	p.split(len(dst), pass.Grain, passJob{unary: kernel, dst: dst, src: src}, func(j *passJob, t pass.Part) {
		j.unary(j.dst[t.Lo:t.Hi], j.src[t.Lo:t.Hi])
	})
}

// Softmax normalizes each run of width values.
func (p *Passes) Softmax(dst, src []float32, width int) {
	p.splitRows(dst, src, width, func(j *passJob, t pass.Part) {
		rows, width := t.Hi-t.Lo, j.shape.Channels
		dst, room := j.dst[t.Lo*width:], t.Floats(2*rows)
		j.floats.ExpRows(dst, j.src[t.Lo*width:], room[:rows], room[rows:], width)
		j.floats.DivideRows(dst, room[rows:], width)
	})
}

// LogSoftmax gives the logarithm of Softmax, which stays finite where that rounds to 0.
func (p *Passes) LogSoftmax(dst, src []float32, width int) {
	p.splitRows(dst, src, width, func(j *passJob, t pass.Part) {
		rows, width := t.Hi-t.Lo, j.shape.Channels
		src, room := j.src[t.Lo*width:], t.Floats((2+width)*rows)
		peaks, sums := room[:rows], room[rows:2*rows]
		j.floats.ExpRows(room[2*rows:], src, peaks, sums, width)
		for r, sum := range sums {
			sums[r] = float32(math.Log(float64(sum)))
		}
		j.floats.ShiftRows(j.dst[t.Lo*width:], src, peaks, sums, width)
	})
}

func (p *Passes) splitRows(dst, src []float32, width int, body func(*passJob, pass.Part)) {
	s := pass.Channelwise(len(dst), width)
	pass.Need(s.Elements(), len(dst), len(src))
	const rowCost = 64 // of the two reductions, in elements
	p.split(s.Pixels, max(pass.Grain/(width+rowCost), 1), passJob{dst: dst, src: src, shape: s}, body)
}
