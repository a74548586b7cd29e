package sweep

import (
	"slices"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
)

// Pool is a max pooling laid over one sample. It remembers which tap won each output: the first of
// the largest, as in PyTorch.
type Pool struct {
	batch, channels int
	in, out         int // values in a sample
	step            int // from one window of a strip to the next
	strips          []strip
	// wide says that a window has more taps than a byte can number.
	wide bool
}

// strip is consecutive outputs along the last axis whose windows have the same taps off the padding.
type strip struct {
	dst, src, pixels int
	offsets          []int // from src, in rising order
}

// poolJob holds the arguments of the pooling that is running.
type poolJob struct {
	*Pool
	task    func(thread, index int)
	body    func(j *poolJob, k *table, st *strip, in, out int)
	parts   int // tasks to a sample
	winners []byte

	codesIn, codesOut   []uint8
	floatsIn, floatsOut []float32
	cleared             []int // by sample, how much of the gradient has been zeroed
}

// NewPool plans a pooling.
func NewPool(g kernels.Pool) *Pool {
	in, out := g.Shapes()
	p := &Pool{batch: g.Batch, channels: g.Channels, in: in.Pixels * g.Channels, out: out.Pixels * g.Channels}
	p.step = g.Axes[len(g.Axes)-1].Stride * g.Channels
	var offsets, spare []int
	for pixel := range out.Pixels {
		offsets = append(offsets[:0], 0)
		inPixels, outPixels := in.Pixels, out.Pixels
		for _, a := range g.Axes {
			inPixels, outPixels = inPixels/a.In, outPixels/a.Out
			first := pixel/outPixels%a.Out*a.Stride - a.Before
			spare = spare[:0]
			for _, offset := range offsets {
				for at := first; at < first+a.Reach(); at += a.Dilation {
					if at >= 0 && at < a.In {
						spare = append(spare, offset+at*inPixels*g.Channels)
					}
				}
			}
			offsets, spare = spare, offsets
		}
		p.add(pixel*g.Channels, offsets)
	}
	return p
}

// add gives an output its window, in the last strip if it continues that.
func (p *Pool) add(dst int, offsets []int) {
	src := 0
	if len(offsets) > 0 {
		src = offsets[0]
	}
	for i := range offsets {
		offsets[i] -= src
	}
	p.wide = p.wide || len(offsets) > 256
	next := strip{dst: dst, src: src, pixels: 1}
	if len(p.strips) > 0 {
		last := &p.strips[len(p.strips)-1]
		if slices.Equal(last.offsets, offsets) {
			if src == last.src+last.pixels*p.step && last.pixels*p.channels < grain {
				last.pixels++
				return
			}
			next.offsets = last.offsets
		}
	}
	if next.offsets == nil {
		next.offsets = slices.Clone(offsets)
	}
	p.strips = append(p.strips, next)
}

// WinnerBytes gives the size of the record of winners.
func (p *Pool) WinnerBytes() int {
	if p.wide {
		return 4 * p.batch * p.out
	}
	return p.batch * p.out
}

func (j *poolJob) wideWinners(from int) []int32 { return rawbytes.View[int32](j.winners)[from:] }

// PoolCodes gives the largest code under each window, and 0 where a window covers only padding.
func (s *Sweeper) PoolCodes(p *Pool, dst, winners, src []uint8) {
	s.pooling.codesOut, s.pooling.codesIn = dst, src
	s.runPool(p, len(src), len(dst), winners, true, func(j *poolJob, k *table, st *strip, in, out int) {
		switch dst, src := j.codesOut[out:][:st.pixels*j.channels], j.codesIn[in:]; {
		case len(st.offsets) == 0:
			clear(dst)
		case j.wide:
			pool(dst, j.wideWinners(out), src, st.offsets, st.pixels, j.step, j.channels)
		default:
			k.PoolCodes(dst, j.winners[out:], src, st.offsets, st.pixels, j.step, j.channels)
		}
	})
}

// PoolFloats gives the largest value under each window, and −Inf where a window covers only padding.
func (s *Sweeper) PoolFloats(p *Pool, dst []float32, winners []byte, src []float32) {
	s.pooling.floatsOut, s.pooling.floatsIn = dst, src
	s.runPool(p, len(src), len(dst), winners, true, func(j *poolJob, k *table, st *strip, in, out int) {
		switch dst, src := j.floatsOut[out:][:st.pixels*j.channels], j.floatsIn[in:]; {
		case len(st.offsets) == 0:
			repeat(dst, []float32{-infinity})
		case j.wide:
			pool(dst, j.wideWinners(out), src, st.offsets, st.pixels, j.step, j.channels)
		default:
			k.PoolFloats(dst, j.winners[out:], src, st.offsets, st.pixels, j.step, j.channels)
		}
	})
}

// Unpool overwrites dx with the gradient of a pooling.
func (s *Sweeper) Unpool(p *Pool, dx, dy []float32, winners []byte) {
	j := &s.pooling
	j.floatsIn, j.floatsOut, j.cleared = dx, dy, j.cleared[:0]
	for sample := range p.batch {
		j.cleared = append(j.cleared, sample*p.in)
	}
	// Windows may overlap, so a sample is one task. It is zeroed just ahead of its use, in the cache.
	s.runPool(p, len(dx), len(dy), winners, false, func(j *poolJob, k *table, st *strip, in, out int) {
		if len(st.offsets) == 0 {
			return
		}
		cleared := &j.cleared[out/j.out]
		if end := in + (st.pixels-1)*j.step + st.offsets[len(st.offsets)-1] + j.channels; end > *cleared {
			clear(j.floatsIn[*cleared:end])
			*cleared = end
		}
		if j.wide {
			unpool(j.floatsIn[in:], j.floatsOut[out:], j.wideWinners(out), st.offsets, st.pixels, j.step, j.channels)
		} else {
			k.Unpool(j.floatsIn[in:], j.floatsOut[out:], j.winners[out:], st.offsets, st.pixels, j.step, j.channels)
		}
	})
	for sample, cleared := range j.cleared {
		clear(dx[cleared : (sample+1)*p.in])
	}
}

func (s *Sweeper) runPool(p *Pool, in, out int, winners []byte, splitSamples bool, body func(*poolJob, *table, *strip, int, int)) {
	need(p.batch*p.in, in)
	need(p.batch*p.out, out)
	need(p.WinnerBytes(), len(winners))
	j := &s.pooling
	j.Pool, j.winners, j.body, j.parts = p, winners, body, 1
	if splitSamples {
		j.parts = min(1+p.in/(tasksPerThread*grain), len(p.strips))
	}
	s.team.Run(p.batch*j.parts, j.task)
}

func (s *Sweeper) runPoolTask(_, task int) {
	j := &s.pooling
	sample, part := task/j.parts, task%j.parts
	for i := share(len(j.strips), part, j.parts); i < share(len(j.strips), part+1, j.parts); i++ {
		st := &j.strips[i]
		j.body(j, s.kernels, st, sample*j.in+st.src, sample*j.out+st.dst)
	}
}
