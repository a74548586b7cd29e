package f32

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant/function"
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
		rows, width := t.Hi-t.Lo, j.shape.Channels
		dst, scratch := j.dst[t.Lo*width:], t.Floats(2*rows)
		j.expRows(dst, j.src[t.Lo*width:], scratch[:rows], width)
		sumRows(scratch[rows:], dst, width)
		j.floats.DivideRows(dst, scratch[rows:], width)
	})
}

// LogSoftmax gives the logarithm of Softmax, which stays finite where that rounds to 0.
func (p *Passes) LogSoftmax(dst, src []float32, width int) {
	p.splitRows(dst, src, width, func(j *passJob, t pass.Part) {
		rows, width := t.Hi-t.Lo, j.shape.Channels
		src, scratch := j.src[t.Lo*width:], t.Floats((2+width)*rows)
		peaks, sums := scratch[:rows], scratch[rows:2*rows]
		j.expRows(scratch[2*rows:], src, peaks, width)
		sumRows(sums, scratch[2*rows:], width)
		for r, sum := range sums {
			sums[r] = function.Log32(sum)
		}
		j.floats.ShiftRows(j.dst[t.Lo*width:], src, peaks, sums, width)
	})
}

// narrowRows are shorter than it takes a vector kernel to find their peaks.
const narrowRows = 12

// expRows gives the peak of each row, and the exponential of each value less that.
func (j *passJob) expRows(dst, src, peaks []float32, width int) {
	if width > narrowRows {
		j.floats.ExpRows(dst, src, peaks, width)
		return
	}
	for r := range peaks {
		row, shifted := src[r*width:][:width], dst[r*width:][:width]
		peak := row[0]
		for _, x := range row[1:] {
			peak = max(peak, x)
		}
		for i, x := range row {
			shifted[i] = x - peak
		}
		peaks[r] = peak
	}
	dst = dst[:len(peaks)*width]
	pass.FunctionsFor(j.floats.ISA).Kernels[function.Index(graph.Exp)](dst, dst, 0, 0)
}

// sumRows adds in one order, whatever the width of the CPU's vectors.
func sumRows(sums, x []float32, width int) {
	for r := range sums {
		var a, b, c, d float64
		row := x[r*width:][:width]
		for ; len(row) >= 4; row = row[4:] {
			a, b, c, d = a+float64(row[0]), b+float64(row[1]), c+float64(row[2]), d+float64(row[3])
		}
		for _, v := range row {
			a += float64(v)
		}
		sums[r] = float32(a + b + (c + d))
	}
}

func (p *Passes) splitRows(dst, src []float32, width int, body func(*passJob, pass.Part)) {
	s := pass.Channelwise(len(dst), width)
	pass.CheckLengths(s.Elements(), len(dst), len(src))
	const rowCost = 64 // of the two reductions, in elements
	p.split(s.Pixels, max(pass.Grain/(width+rowCost), 1), passJob{dst: dst, src: src, shape: s}, body)
}
