package passes

import (
	"math"

	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/kernels/training"
	"github.com/qatkit/qatkit/quant"
)

// MaxMark is the largest magnitude of a mark.
//
// A mark is all that the backward pass keeps of a value. It is positive if the gradient passes the
// clip and the quantizer, and its magnitude, from 1 up, places the value within its channel's range.
const MaxMark = training.MaxMark

// Affine is y·Gain + Offset, by channel.
type Affine struct{ Gain, Offset []float32 }

// NewAffine gives the identity.
func NewAffine(channels int) Affine {
	a := Affine{make([]float32, channels), make([]float32, channels)}
	pass.Repeat(a.Gain, []float32{1})
	return a
}

// Interval is (Lo, Hi), or [Lo, Hi] if it is Closed.
type Interval struct {
	Lo, Hi float32
	Closed bool
}

// Open gives the ends of the open interval that holds the same floats, which is what the kernels test for.
func (i Interval) Open() (lo, hi float32) {
	if i.Closed {
		return math.Nextafter32(i.Lo, -infinity), math.Nextafter32(i.Hi, infinity)
	}
	return i.Lo, i.Hi
}

// Moments describes each channel of a tensor. Variance is the biased one. The mean of a channel that
// holds a NaN or an infinity is not finite, and its other figures mean nothing.
type Moments struct {
	Mean, Variance []float64
	Lo, Hi         []float32
}

// NewMoments allocates for a number of channels.
func NewMoments(channels int) Moments {
	return Moments{make([]float64, channels), make([]float64, channels), make([]float32, channels), make([]float32, channels)}
}

// Finite reports whether all the values were.
func (m Moments) Finite() bool {
	for _, mean := range m.Mean {
		if !(math.Abs(mean) <= math.MaxFloat32) {
			return false
		}
	}
	return true
}

var (
	infinity     = float32(math.Inf(1))
	momentStarts = []float32{0, 0, infinity, -infinity}
	zeros        = []float32{0, 0, 0}
)

// Measure sets m from y, in one pass.
func (s *Passes) Measure(m Moments, y []float32) {
	// Values are shifted by the first pixel, which avoids cancellation when the mean is large.
	pivots := y[:len(m.Mean)]
	s.run(len(y), len(pivots), job{src: y, columns: columns{pivots}, initialSums: momentStarts}, func(j *job, b block) {
		j.Moments(b.sums[0], b.sums[1], b.sums[2], b.sums[3], j.src[b.lo:b.hi], j.columns[0], b.rows, b.width)
	})
	s.reduceSums(m.Mean, 0)
	s.reduceSums(m.Variance, 1)
	count := float64(len(y) / len(pivots))
	for c, pivot := range pivots {
		shift := m.Mean[c] / count
		m.Mean[c], m.Variance[c] = float64(pivot)+shift, max(m.Variance[c]/count-float64(shift*shift), 0)
		m.Lo[c], m.Hi[c] = pivot, pivot
	}
	for task := range s.tasks {
		lo, hi := s.sums(task, 2), s.sums(task, 3)
		for at := 0; at < len(lo); at += len(pivots) {
			for c := range pivots {
				m.Lo[c], m.Hi[c] = min(lo[at+c], m.Lo[c]), max(hi[at+c], m.Hi[c])
			}
		}
	}
}

// Grid describes a quantizer in units of its scale, relative to its zero point: per channel, or per tensor.
type Grid struct {
	Zero []float32
	// Clip is the node's clip, and Range is where the quantizer does not saturate. Gradients pass in Open, their
	// intersection. Codes holds the lowest and the highest code.
	Clip, Range, Open, Codes Intervals
}

// Intervals holds an open Interval for each channel.
type Intervals struct{ Lo, Hi []float32 }

// NewGrid allocates for a number of channels.
func NewGrid(channels int) Grid {
	row := func() []float32 { return make([]float32, channels) }
	return Grid{row(), Intervals{row(), row()}, Intervals{row(), row()}, Intervals{row(), row()}, Intervals{row(), row()}}
}

// Set describes one channel. all is the observer's full range of codes, and out is that range after the clip.
func (g *Grid) Set(c int, all, out quant.Params, clip Interval) {
	lo, hi := all.Limits()
	clip.Lo, clip.Hi = clip.Lo/all.Scale, clip.Hi/all.Scale
	g.Clip.Lo[c], g.Clip.Hi[c], g.Range.Lo[c], g.Range.Hi[c] = clip.Lo, clip.Hi, lo-0.5, hi+0.5
	passLo, passHi := clip.Open()
	g.Open.Lo[c], g.Open.Hi[c], g.Zero[c] = max(passLo, lo-0.5), min(passHi, hi+0.5), float32(all.Zero)
	g.Codes.Lo[c], g.Codes.Hi[c] = out.Limits()
}

// bind gives a job two of the intervals and the zero points: as columns from the fifth on, or as scalars.
func (g *Grid) bind(j *job, a, b Intervals) {
	if len(g.Zero) > 1 {
		copy(j.columns[4:], [][]float32{a.Lo, a.Hi, b.Lo, b.Hi, g.Zero})
	} else {
		j.scalars, j.zero = [4]float32{a.Lo[0], a.Hi[0], b.Lo[0], b.Hi[0]}, int32(g.Zero[0])
	}
}

// ToCodes gives out(v) for v = value(y), and marks of the magnitude mark(y) that are positive where
// gradients pass.
func (s *Passes) ToCodes(codes []uint8, marks []int16, y []float32, value, mark Affine, grid Grid) {
	pass.CheckLengths(len(y), len(codes), len(marks))
	j := job{codes: codes, marks: marks, src: y, columns: columns{value.Gain, value.Offset, mark.Gain, mark.Offset}}
	grid.bind(&j, grid.Open, grid.Codes)
	s.run(len(y), len(value.Gain), j, func(j *job, b block) {
		codes, marks, y, c, v := j.codes[b.lo:b.hi], j.marks[b.lo:b.hi], j.src[b.lo:b.hi], &j.columns, &j.scalars
		if c[4] == nil {
			j.ToCodes(codes, marks, y, c[0], c[1], c[2], c[3], b.rows, b.width, v[0], v[1], v[2], v[3], j.zero)
		} else {
			j.ToChannelCodes(codes, marks, y, c[0], c[1], c[2], c[3], b.rows, b.width, c[4], c[5], c[6], c[7], c[8])
		}
	})
}

// ToFloats gives value(y) clamped to lo and hi, and marks that are positive between them. NaN stays NaN, and z may be y.
func (s *Passes) ToFloats(z []float32, marks []int16, y []float32, value, mark Affine, lo, hi float32) {
	pass.CheckLengths(len(y), len(z), len(marks))
	j := job{
		dst: z, marks: marks, src: y, columns: columns{value.Gain, value.Offset, mark.Gain, mark.Offset},
		scalars: [4]float32{lo, hi},
	}
	s.run(len(y), len(value.Gain), j, func(j *job, b block) {
		c := &j.columns
		j.ToFloats(j.dst[b.lo:b.hi], j.marks[b.lo:b.hi], j.src[b.lo:b.hi], c[0], c[1], c[2], c[3], b.rows, b.width, j.scalars[0], j.scalars[1])
	})
}

// AddCodes gives the sum of the real values of a and b. A negative scale subtracts.
func (s *Passes) AddCodes(y []float32, a, b []uint8, pa, pb quant.Params) {
	pass.CheckLengths(len(y), len(a), len(b))
	j := job{dst: y, codes: a, others: b, scalars: [4]float32{float32(pa.Zero), pa.Scale, float32(pb.Zero), pb.Scale}}
	s.run(len(y), 1, j, func(j *job, b block) {
		v := &j.scalars
		j.AddCodes(j.dst[b.lo:b.hi], j.codes[b.lo:b.hi], j.others[b.lo:b.hi], v[0], v[1], v[2], v[3])
	})
}

// Sums holds, by channel, what the first backward pass gathers. Below, g is the gradient where the
// mark is positive and 0 elsewhere.
type Sums struct {
	// Plain is Σ g, and Marked is Σ g·|mark|.
	Plain, Marked []float64
	// Scale is the gradient of a learned scale.
	Scale []float64
}

// NewSums allocates for a number of channels.
func NewSums(channels int) Sums {
	return Sums{make([]float64, channels), make([]float64, channels), make([]float64, channels)}
}

// LearnedScale describes a quantizer whose scale is learned.
type LearnedScale struct {
	Codes []uint8
	// Value recovers x/scale from the magnitude of a mark.
	Value Affine
	Grid  Grid
}

// SumGradient sets the sums of a gradient. Scale is set only if learning has Codes.
func (s *Passes) SumGradient(sums Sums, dz []float32, marks []int16, learning LearnedScale) {
	pass.CheckLengths(len(dz), len(marks))
	j := job{src: dz, marks: marks, initialSums: zeros[:2]}
	if l := learning; l.Codes != nil {
		pass.CheckLengths(len(dz), len(l.Codes))
		j.codes, j.initialSums, j.columns = l.Codes, zeros[:3], columns{l.Value.Gain, l.Value.Offset}
		l.Grid.bind(&j, l.Grid.Clip, l.Grid.Range)
	}
	s.run(len(dz), len(sums.Plain), j, func(j *job, b block) {
		dz, marks, v := j.src[b.lo:b.hi], j.marks[b.lo:b.hi], &j.scalars
		j.MaskedSums(b.sums[0], b.sums[1], dz, marks, b.rows, b.width)
		if c := &j.columns; c[4] != nil {
			j.ChannelScaleSums(b.sums[2], dz, marks, j.codes[b.lo:b.hi], c[0], c[1], b.rows, b.width, c[4], c[5], c[6], c[7], c[8])
		} else if j.codes != nil {
			j.ScaleSums(b.sums[2], dz, marks, j.codes[b.lo:b.hi], j.columns[0], j.columns[1], b.rows, b.width, v[0], v[1], v[2], v[3], j.zero)
		}
	})
	s.reduceSums(sums.Plain, 0)
	s.reduceSums(sums.Marked, 1)
	if learning.Codes != nil {
		s.reduceSums(sums.Scale, 2)
	}
}

// Propagate is the second backward pass. It replaces the gradient by g·gains + correction(|mark|).
func (s *Passes) Propagate(dz []float32, marks []int16, gains []float32, correction Affine) {
	pass.CheckLengths(len(dz), len(marks))
	j := job{dst: dz, marks: marks, columns: columns{gains, correction.Gain, correction.Offset}}
	s.run(len(dz), len(gains), j, func(j *job, b block) {
		j.Propagate(j.dst[b.lo:b.hi], j.marks[b.lo:b.hi], j.columns[0], j.columns[1], j.columns[2], b.rows, b.width)
	})
}
