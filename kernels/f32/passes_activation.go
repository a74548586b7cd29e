package f32

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/pass"
)

// Clip clamps to bounds.
func (p *Passes) Clip(dst, src []float32, clip *graph.Bounds) {
	pass.CheckLengths(len(dst), len(src))
	job := passJob{dst: dst, src: src}
	job.lo, job.hi = clip.Limits()
	p.split(len(dst), pass.Grain, job, func(j *passJob, t pass.Part) {
		j.floats.Clip(j.dst[t.Lo:t.Hi], j.src[t.Lo:t.Hi], j.lo, j.hi)
	})
}

// PReLU multiplies negative values by a slope: one a channel, or one in all.
func (p *Passes) PReLU(dst, src, slopes []float32) {
	job := passJob{dst: dst, src: src, a: slopes, shape: pass.Channelwise(len(dst), len(slopes))}
	pass.CheckLengths(job.shape.Elements(), len(dst), len(src))
	p.split(len(dst), pass.Grain, job, func(j *passJob, t pass.Part) {
		pass.Broadcast(t, j.shape, j.src, j.a, func(lo, hi int, src, slopes []float32) {
			j.floats.PreluFloats(j.dst[lo:hi], src, slopes)
		})
	})
}

// Softmax normalizes each run of width values.
func (p *Passes) Softmax(dst, src []float32, width int) {
	p.splitRows(dst, src, width, func(j *passJob, t pass.Part) {
		width := j.shape.Channels
		j.floats.Softmax(j.dst[t.Lo*width:], j.src[t.Lo*width:t.Hi*width], width, t.Floats((t.Hi-t.Lo)*pass.SoftmaxScratch))
	})
}

// LogSoftmax gives the logarithm of Softmax, which stays finite where that rounds to 0.
func (p *Passes) LogSoftmax(dst, src []float32, width int) {
	p.splitRows(dst, src, width, func(j *passJob, t pass.Part) {
		width := j.shape.Channels
		j.floats.LogSoftmax(j.dst[t.Lo*width:], j.src[t.Lo*width:t.Hi*width], width, t.Floats((t.Hi-t.Lo)*(pass.SoftmaxScratch+width)))
	})
}

func (p *Passes) splitRows(dst, src []float32, width int, body func(*passJob, pass.Part)) {
	s := pass.Channelwise(len(dst), width)
	pass.CheckLengths(s.Elements(), len(dst), len(src))
	const rowCost = 64 // of the two reductions, in elements
	p.split(s.Pixels, max(pass.Grain/(width+rowCost), 1), passJob{dst: dst, src: src, shape: s}, body)
}
