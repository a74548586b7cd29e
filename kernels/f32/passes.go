package f32

import (
	"sync/atomic"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
)

// Passes runs the operations on floats other than convolution, for one goroutine at a time.
//
// Its methods allocate nothing once warm, and panic on a buffer of the wrong length. Those that work
// element by element may write over an operand of the same length. Bounds may be nil, and NaN
// passes through everything. All give the same bits on every instruction set, but for the sign and payload of a NaN.
type Passes struct {
	floats *pass.Floats
	runner *pass.Runner[passJob]
	sawNaN atomic.Bool
}

// passJob holds the arguments of the pass that is running.
type passJob struct {
	epilogue pass.Epilogue
	*Passes
	dst, src, a, b []float32
	lo, hi         float32 // the bounds of a clip
	binary         func(dst, a, b []float32, lo, hi float32)
	shape          kernels.Shape
	matrices       pass.Transposition
	pool           kernels.Pool
	resize         *kernels.Resize
}

// NewPasses returns the passes of an instruction set. With a team, large inputs run in parallel.
func NewPasses(isa kernels.ISA, team *kernels.Team) (*Passes, error) {
	if err := isa.Check(); err != nil {
		return nil, err
	}
	return &Passes{floats: pass.FloatsFor(isa), runner: pass.NewRunner[passJob](team)}, nil
}

func (p *Passes) split(total, grain int, job passJob, body func(*passJob, pass.Part)) {
	job.Passes = p
	p.runner.Job = job
	p.runner.Split(total, grain, body)
}

// Add gives a + b, clipped. The length of each operand says how it is broadcast to the shape of dst:
// it holds the whole batch, one pixel a sample, one pixel, or one value.
func (p *Passes) Add(dst, a, b []float32, s kernels.Shape, clip *graph.Bounds) {
	p.broadcast(p.floats.AddFloats, dst, a, b, s, clip)
}

// Sub gives a − b, clipped, and broadcasts as Add does.
func (p *Passes) Sub(dst, a, b []float32, s kernels.Shape, clip *graph.Bounds) {
	p.broadcast(p.floats.SubFloats, dst, a, b, s, clip)
}

// Mul gives a·b, clipped, and broadcasts as Add does.
func (p *Passes) Mul(dst, a, b []float32, s kernels.Shape, clip *graph.Bounds) {
	p.broadcast(p.floats.MulFloats, dst, a, b, s, clip)
}

// Div gives a/b, clipped, and broadcasts as Add does.
func (p *Passes) Div(dst, a, b []float32, s kernels.Shape, clip *graph.Bounds) {
	p.broadcast(p.floats.DivFloats, dst, a, b, s, clip)
}

func (p *Passes) broadcast(kernel func(dst, a, b []float32, lo, hi float32), dst, a, b []float32, s kernels.Shape, clip *graph.Bounds) {
	pass.CheckLengths(s.Elements(), len(dst))
	pass.CheckOperands(s, len(a), len(b))
	job := passJob{binary: kernel, dst: dst, a: a, b: b, shape: s}
	job.lo, job.hi = clip.Limits()
	p.split(len(dst), pass.Grain, job, func(j *passJob, t pass.Part) {
		pass.Broadcast(t, j.shape, j.a, j.b, func(lo, hi int, a, b []float32) { j.binary(j.dst[lo:hi], a, b, j.lo, j.hi) })
	})
}

// Affine gives x·a + b, clipped, with one a and b a channel.
func (p *Passes) Affine(dst, src, a, b []float32, clip *graph.Bounds) {
	job := passJob{dst: dst, src: src, a: a, b: b, shape: pass.Channelwise(len(dst), len(a))}
	job.lo, job.hi = clip.Limits()
	pass.CheckLengths(job.shape.Elements(), len(dst), len(src))
	pass.CheckLengths(len(a), len(b))
	p.split(len(dst), pass.Grain, job, func(j *passJob, t pass.Part) {
		pass.Broadcast(t, j.shape, j.a, j.b, func(lo, hi int, a, b []float32) {
			j.floats.AffineFloats(j.dst[lo:hi], j.src[lo:hi], a, b, j.lo, j.hi)
		})
	})
}

// Transpose turns (batch, rows, cols) into (batch, cols, rows), which changes either layout into the other.
func (p *Passes) Transpose(dst, src []float32, batch, rows, cols int) {
	m := pass.Transposition{Count: batch, Rows: rows, Cols: cols}
	pass.CheckLengths(m.Elements(), len(dst), len(src))
	tiles, grain := m.Tiles()
	p.split(tiles, grain, passJob{dst: dst, src: src, matrices: m}, func(j *passJob, t pass.Part) {
		j.floats.Transposer().Tiles(t, j.dst, j.src, j.matrices)
	})
}

// HasNaN reports whether src holds a NaN.
func (p *Passes) HasNaN(src []float32) bool {
	p.split(len(src), 4*pass.Grain, passJob{src: src}, func(j *passJob, t pass.Part) {
		if j.floats.FindNaN(j.src[t.Lo:t.Hi]) != 0 {
			j.sawNaN.Store(true)
		}
	})
	return p.sawNaN.Swap(false)
}
