package passes

import (
	"math"

	"github.com/qatkit/qatkit/internal/simd"
	"github.com/qatkit/qatkit/quant"
)

// MaxMark is the largest magnitude of a mark.
//
// A mark is all that the backward pass keeps of a value. It is positive if the gradient passes the
// clip and the quantizer, and its magnitude, from 1 up, places the value within its channel's range.
const MaxMark = simd.MaxMark

// Affine is y·Gain + Offset, by channel.
type Affine struct{ Gain, Offset []float32 }

// NewAffine gives the identity.
func NewAffine(channels int) Affine {
	a := Affine{make([]float32, channels), make([]float32, channels)}
	simd.Repeat(a.Gain, []float32{1})
	return a
}

// Interval is the values above Lo and below Hi.
type Interval struct{ Lo, Hi float32 }

// Moments describes each channel of a tensor. Variance is the biased one. The mean of a channel that
// holds a NaN or an infinity is not finite, and its other figures mean nothing.
type Moments struct {
	Mean, Variance []float64
	Lo, Hi         []float32
}

// NewMoments gives room for that many channels.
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
	// Sums are taken about the first pixel, so that a large mean cannot cancel the variance.
	pivots := y[:len(m.Mean)]
	s.run(len(y), len(pivots), job{src: y, columns: [4][]float32{pivots}, starts: momentStarts}, func(j *job, b block) {
		j.Moments(b.sums[0], b.sums[1], b.sums[2], b.sums[3], j.src[b.lo:b.hi], j.columns[0], b.rows, b.width)
	})
	s.join(m.Mean, 0)
	s.join(m.Variance, 1)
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

// ToCodes gives out(v) for v = value(y), and marks of the magnitude mark(y) that are positive where
// v is in passes.
func (s *Passes) ToCodes(codes []uint8, marks []int16, y []float32, value, mark Affine, passes Interval, out quant.Params) {
	simd.Need(len(y), len(codes), len(marks))
	lo, hi := out.Limits()
	j := job{
		codes: codes, marks: marks, src: y, columns: [4][]float32{value.Gain, value.Offset, mark.Gain, mark.Offset},
		scalars: [4]float32{passes.Lo, passes.Hi, lo, hi}, zero: int32(out.Zero),
	}
	s.run(len(y), len(value.Gain), j, func(j *job, b block) {
		c, v := &j.columns, &j.scalars
		j.ToCodes(j.codes[b.lo:b.hi], j.marks[b.lo:b.hi], j.src[b.lo:b.hi], c[0], c[1], c[2], c[3], b.rows, b.width, v[0], v[1], v[2], v[3], j.zero)
	})
}

// ToFloats gives value(y) clamped to clip, and marks as ToCodes does. NaN stays NaN, and z may be y.
func (s *Passes) ToFloats(z []float32, marks []int16, y []float32, value, mark Affine, clip Interval) {
	simd.Need(len(y), len(z), len(marks))
	j := job{
		dst: z, marks: marks, src: y, columns: [4][]float32{value.Gain, value.Offset, mark.Gain, mark.Offset},
		scalars: [4]float32{clip.Lo, clip.Hi},
	}
	s.run(len(y), len(value.Gain), j, func(j *job, b block) {
		c := &j.columns
		j.ToFloats(j.dst[b.lo:b.hi], j.marks[b.lo:b.hi], j.src[b.lo:b.hi], c[0], c[1], c[2], c[3], b.rows, b.width, j.scalars[0], j.scalars[1])
	})
}

// AddCodes gives the sum of the real values of a and b. A negative scale subtracts.
func (s *Passes) AddCodes(y []float32, a, b []uint8, pa, pb quant.Params) {
	simd.Need(len(y), len(a), len(b))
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

// NewSums gives room for that many channels.
func NewSums(channels int) Sums {
	return Sums{make([]float64, channels), make([]float64, channels), make([]float64, channels)}
}

// Learning describes a quantizer whose scale is learned. All but Codes are in its steps, from its
// zero point.
type Learning struct {
	Codes []uint8
	Zero  uint8
	// Value gives what was quantized from the magnitude of its mark, Clip bounds that, and the
	// quantizer clamps what is not in Range.
	Value       Affine
	Clip, Range Interval
}

// Gather sets the sums of a gradient. Scale is set only if learning has Codes.
func (s *Passes) Gather(sums Sums, dz []float32, marks []int16, learning Learning) {
	simd.Need(len(dz), len(marks))
	j := job{src: dz, marks: marks, starts: zeros[:2]}
	if l := learning; l.Codes != nil {
		simd.Need(len(dz), len(l.Codes))
		j.codes, j.zero, j.starts = l.Codes, int32(l.Zero), zeros[:3]
		j.columns, j.scalars = [4][]float32{l.Value.Gain, l.Value.Offset}, [4]float32{l.Clip.Lo, l.Clip.Hi, l.Range.Lo, l.Range.Hi}
	}
	s.run(len(dz), len(sums.Plain), j, func(j *job, b block) {
		dz, marks, v := j.src[b.lo:b.hi], j.marks[b.lo:b.hi], &j.scalars
		j.MaskedSums(b.sums[0], b.sums[1], dz, marks, b.rows, b.width)
		if j.codes != nil {
			j.ScaleSums(b.sums[2], dz, marks, j.codes[b.lo:b.hi], j.columns[0], j.columns[1], b.rows, b.width, v[0], v[1], v[2], v[3], j.zero)
		}
	})
	s.join(sums.Plain, 0)
	s.join(sums.Marked, 1)
	if learning.Codes != nil {
		s.join(sums.Scale, 2)
	}
}

// Propagate is the second backward pass. It replaces the gradient by g·gains + correction(|mark|).
func (s *Passes) Propagate(dz []float32, marks []int16, gains []float32, correction Affine) {
	simd.Need(len(dz), len(marks))
	j := job{dst: dz, marks: marks, columns: [4][]float32{gains, correction.Gain, correction.Offset}}
	s.run(len(dz), len(gains), j, func(j *job, b block) {
		j.Propagate(j.dst[b.lo:b.hi], j.marks[b.lo:b.hi], j.columns[0], j.columns[1], j.columns[2], b.rows, b.width)
	})
}
