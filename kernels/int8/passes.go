package i8

import (
	"slices"
	"sync/atomic"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant"
)

// Passes runs the operations on codes other than convolution, for one goroutine at a time.
//
// Its methods allocate nothing once warm, and panic on a buffer of the wrong length. Those that work
// element by element may write over an operand of the same length.
type Passes struct {
	codes       *pass.Codes
	floats      *pass.Floats
	runner      *pass.Runner[passJob]
	sawNaN      atomic.Bool
	multipliers []float32
}

// passJob holds the arguments of the pass that is running.
type passJob struct {
	*Passes
	dst, a, b   []uint8
	fa, fb      []float32
	pa, pb, out quant.Params
	ma, mb      float32
	shape       kernels.Shape
	matrices    pass.Transposition
	pool        kernels.Pool
	resize      *kernels.Resize
}

// Operand is codes and their quantization parameters.
type Operand struct {
	Codes  []uint8
	Params quant.Params
}

// NewPasses returns the passes of an instruction set. With a team, large inputs run in parallel.
func NewPasses(isa kernels.ISA, team *kernels.Team) (*Passes, error) {
	if err := isa.Check(); err != nil {
		return nil, err
	}
	return &Passes{codes: pass.CodesFor(isa), floats: pass.FloatsFor(isa), runner: pass.NewRunner[passJob](team)}, nil
}

// Kernel names the kernel that runs an operation, such as "avx2/add". An instruction set that has
// nothing to add to these passes uses those of a lower one.
func (p *Passes) Kernel(operation string) string { return p.codes.ISA.String() + "/" + operation }

func (p *Passes) split(total, grain int, job passJob, body func(*passJob, pass.Part)) {
	job.Passes = p
	p.runner.Job = job
	p.runner.Split(total, grain, body)
}

// Requantize converts codes to another scale or range: out((x − zx)·(sx/sy)).
func (p *Passes) Requantize(dst, src []uint8, in, out quant.Params) {
	pass.CheckLengths(len(dst), len(src))
	p.split(len(dst), pass.Grain, passJob{dst: dst, a: src, pa: in, out: out}, func(j *passJob, t pass.Part) {
		j.codes.Requantize(j.dst[t.Lo:t.Hi], j.a[t.Lo:t.Hi], j.pa.Scale/j.out.Scale, j.pa, j.out)
	})
}

// Lookup maps codes through a table of 256.
func (p *Passes) Lookup(dst, src, table []uint8) {
	pass.CheckLengths(len(dst), len(src))
	pass.CheckLengths(256, len(table))
	p.split(len(dst), pass.Grain, passJob{dst: dst, a: src, b: table}, func(j *passJob, t pass.Part) {
		j.codes.Lookup(j.dst[t.Lo:t.Hi], j.a[t.Lo:t.Hi], j.b)
	})
}

// Add gives out((a − za)·Ma + (b − zb)·Mb). The length of each operand says how it is broadcast to
// the shape of dst: it holds the whole batch, one pixel a sample, one pixel, or one code.
func (p *Passes) Add(dst []uint8, a, b Operand, s kernels.Shape, out quant.Params) {
	p.addScaled(dst, a, b, 1, s, out)
}

// Sub is Add with Mb negated.
func (p *Passes) Sub(dst []uint8, a, b Operand, s kernels.Shape, out quant.Params) {
	p.addScaled(dst, a, b, -1, s, out)
}

func (p *Passes) addScaled(dst []uint8, a, b Operand, sign float32, s kernels.Shape, out quant.Params) {
	job := binaryJob(dst, a, b, s, out)
	job.ma, job.mb = a.Params.Scale/out.Scale, sign*(b.Params.Scale/out.Scale)
	p.split(len(dst), pass.Grain, job, func(j *passJob, t pass.Part) {
		pass.Broadcast(t, j.shape, j.a, j.b, func(lo, hi int, a, b []uint8) {
			j.codes.AddCodes(j.dst[lo:hi], a, b, j.ma, j.mb, j.pa, j.pb, j.out)
		})
	})
}

// Mul gives out(f32((a − za)·(b − zb))·M), and broadcasts as Add does.
func (p *Passes) Mul(dst []uint8, a, b Operand, s kernels.Shape, out quant.Params) {
	job := binaryJob(dst, a, b, s, out)
	job.ma = quant.ProductMultiplier(a.Params.Scale, b.Params.Scale, out.Scale)
	p.split(len(dst), pass.Grain, job, func(j *passJob, t pass.Part) {
		pass.Broadcast(t, j.shape, j.a, j.b, func(lo, hi int, a, b []uint8) {
			j.codes.MulCodes(j.dst[lo:hi], a, b, j.ma, j.pa, j.pb, j.out)
		})
	})
}

func binaryJob(dst []uint8, a, b Operand, s kernels.Shape, out quant.Params) passJob {
	pass.CheckLengths(s.Elements(), len(dst))
	pass.CheckOperands(s, len(a.Codes), len(b.Codes))
	return passJob{dst: dst, a: a.Codes, b: b.Codes, pa: a.Params, pb: b.Params, out: out, shape: s}
}

// Affine gives out((x − zx)·a + b), with one a and b a channel.
func (p *Passes) Affine(dst, src []uint8, a, b []float32, in, out quant.Params) {
	job := passJob{dst: dst, a: src, fa: a, fb: b, pa: in, out: out, shape: pass.Channelwise(len(dst), len(a))}
	pass.CheckLengths(job.shape.Elements(), len(dst), len(src))
	pass.CheckLengths(len(a), len(b))
	p.split(len(dst), pass.Grain, job, func(j *passJob, t pass.Part) {
		pass.Broadcast(t, j.shape, j.fa, j.fb, func(lo, hi int, a, b []float32) {
			j.codes.AffineCodes(j.dst[lo:hi], j.a[lo:hi], a, b, j.pa, j.out)
		})
	})
}

// PReLU gives out((x − zx)·M), where M is (sx·slope)/sy below the zero point and sx/sy above. There
// is one slope a channel, or one in all.
func (p *Passes) PReLU(dst, src []uint8, slopes []float32, in, out quant.Params) {
	p.multipliers = slices.Grow(p.multipliers[:0], len(slopes))
	for _, slope := range slopes {
		p.multipliers = append(p.multipliers, quant.ProductMultiplier(in.Scale, slope, out.Scale))
	}
	job := passJob{dst: dst, a: src, fa: p.multipliers, pa: in, out: out, shape: pass.Channelwise(len(dst), len(slopes))}
	pass.CheckLengths(job.shape.Elements(), len(dst), len(src))
	p.split(len(dst), pass.Grain, job, func(j *passJob, t pass.Part) {
		pass.Broadcast(t, j.shape, j.fa, j.fa, func(lo, hi int, below, _ []float32) {
			j.codes.PreluCodes(j.dst[lo:hi], j.a[lo:hi], below, j.pa.Scale/j.out.Scale, j.pa, j.out)
		})
	})
}
