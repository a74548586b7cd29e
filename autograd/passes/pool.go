package passes

import (
	"slices"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/kernels/training"
)

// Pool is the plan of a max pooling for one sample. It records the argmax of each window: the first of the largest, as
// in PyTorch.
type Pool struct {
	batch, channels int
	in, out         int // values in a sample
	step            int // from one window of a strip to the next
	strips          []strip
	// wide is set if a window has more than 256 taps, so that an argmax needs an int32.
	wide bool
}

// strip is a run of outputs along the last axis whose windows overlap the padding in the same way.
type strip struct {
	dst, src, pixels int
	offsets          []int // from src, in rising order
}

// poolJob holds the arguments of the pooling that is running.
type poolJob struct {
	*Pool
	task           func(pass.Part)
	body           func(j *poolJob, k *training.Kernels, st *strip, in, out int)
	tasksPerSample int
	winners        []byte

	codesIn, codesOut   []uint8
	floatsIn, floatsOut []float32
	cleared             []int // by sample, how much of the gradient has been zeroed
}

// NewPool plans a pooling.
func NewPool(g kernels.Pool) *Pool {
	in, out := g.Shapes()
	p := &Pool{batch: g.Batch, channels: g.Channels, in: in.Pixels * g.Channels, out: out.Pixels * g.Channels}
	pass.NewLoop(nil).For(out.Pixels, max(pass.Grain/g.Channels, 1), func(part pass.Part) {
		pass.EachWindows(part, &g, func(w pass.Windows) {
			p.strips = append(p.strips, strip{w.Dst, w.Src, w.Pixels, slices.Clone(w.Offsets())})
			p.step, p.wide = w.Step, p.wide || w.Taps > 256
		})
	})
	return p
}

// WinnerBytes gives the size of the argmax buffer.
func (p *Pool) WinnerBytes() int {
	if p.wide {
		return 4 * p.batch * p.out
	}
	return p.batch * p.out
}

func (j *poolJob) wideWinners(from int) []int32 { return rawbytes.View[int32](j.winners)[from:] }

// PoolCodes gives the largest code under each window, and 0 where a window covers only padding.
func (s *Passes) PoolCodes(p *Pool, dst, winners, src []uint8) {
	s.pooling.codesOut, s.pooling.codesIn = dst, src
	s.runPool(p, len(src), len(dst), winners, true, func(j *poolJob, k *training.Kernels, st *strip, in, out int) {
		switch dst, src := j.codesOut[out:][:st.pixels*j.channels], j.codesIn[in:]; {
		case len(st.offsets) == 0:
			clear(dst)
		case j.wide:
			training.ArgMaxPool(dst, j.wideWinners(out), src, st.offsets, st.pixels, j.step, j.channels)
		default:
			k.PoolCodes(dst, j.winners[out:], src, st.offsets, st.pixels, j.step, j.channels)
		}
	})
}

// PoolFloats gives the largest value under each window, and −Inf where a window covers only padding.
func (s *Passes) PoolFloats(p *Pool, dst []float32, winners []byte, src []float32) {
	s.pooling.floatsOut, s.pooling.floatsIn = dst, src
	s.runPool(p, len(src), len(dst), winners, true, func(j *poolJob, k *training.Kernels, st *strip, in, out int) {
		switch dst, src := j.floatsOut[out:][:st.pixels*j.channels], j.floatsIn[in:]; {
		case len(st.offsets) == 0:
			pass.Repeat(dst, []float32{-infinity})
		case j.wide:
			training.ArgMaxPool(dst, j.wideWinners(out), src, st.offsets, st.pixels, j.step, j.channels)
		default:
			k.PoolFloats(dst, j.winners[out:], src, st.offsets, st.pixels, j.step, j.channels)
		}
	})
}

// Unpool overwrites dx with the gradient of a pooling.
func (s *Passes) Unpool(p *Pool, dx, dy []float32, winners []byte) {
	j := &s.pooling
	j.floatsIn, j.floatsOut, j.cleared = dx, dy, j.cleared[:0]
	for sample := range p.batch {
		j.cleared = append(j.cleared, sample*p.in)
	}
	// Windows may overlap, so a sample is one task. It is zeroed just ahead of its use, in the cache.
	s.runPool(p, len(dx), len(dy), winners, false, func(j *poolJob, k *training.Kernels, st *strip, in, out int) {
		if len(st.offsets) == 0 {
			return
		}
		cleared := &j.cleared[out/j.out]
		if end := in + (st.pixels-1)*j.step + st.offsets[len(st.offsets)-1] + j.channels; end > *cleared {
			clear(j.floatsIn[*cleared:end])
			*cleared = end
		}
		if j.wide {
			training.Unpool(j.floatsIn[in:], j.floatsOut[out:], j.wideWinners(out), st.offsets, st.pixels, j.step, j.channels)
		} else {
			k.Unpool(j.floatsIn[in:], j.floatsOut[out:], j.winners[out:], st.offsets, st.pixels, j.step, j.channels)
		}
	})
	for sample, cleared := range j.cleared {
		clear(dx[cleared : (sample+1)*p.in])
	}
}

func (s *Passes) runPool(p *Pool, in, out int, winners []byte, splitSamples bool, body func(*poolJob, *training.Kernels, *strip, int, int)) {
	pass.CheckLengths(p.batch*p.in, in)
	pass.CheckLengths(p.batch*p.out, out)
	pass.CheckLengths(p.WinnerBytes(), len(winners))
	j := &s.pooling
	j.Pool, j.winners, j.body, j.tasksPerSample = p, winners, body, 1
	if splitSamples {
		j.tasksPerSample = min(1+p.in/(tasksPerThread*pass.Grain), len(p.strips))
	}
	s.loop.For(p.batch*j.tasksPerSample, 1, j.task)
}

func (s *Passes) runPoolTask(task pass.Part) {
	j := &s.pooling
	sample, part := task.Lo/j.tasksPerSample, task.Lo%j.tasksPerSample
	for i := splitPoint(len(j.strips), part, j.tasksPerSample); i < splitPoint(len(j.strips), part+1, j.tasksPerSample); i++ {
		st := &j.strips[i]
		j.body(j, s.kernels, st, sample*j.in+st.src, sample*j.out+st.dst)
	}
}
