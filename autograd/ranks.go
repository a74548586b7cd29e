package autograd

import (
	"math"

	"github.com/qatkit/qatkit/autograd/passes"
	"github.com/qatkit/qatkit/autograd/ranks"
)

// Ranks gives those that hold the rest of the unit's batch. In evaluation there are none.
func (u *Unit) Ranks() *ranks.Group {
	if !u.Training() {
		return nil
	}
	return u.Model.Ranks
}

// MeasureBatch is Measure, but leaves the Moments of all ranks' y together. It gives the number of values in a channel.
func (e *Epilogue) MeasureBatch(y []float32) (count float64, err error) {
	if err := e.Measure(y); err != nil || e.pooled > 0 {
		return e.pooled, err
	}
	m, group := e.Moments, e.Ranks()
	if e.pooled = float64(len(y) / len(m.Mean)); group == nil {
		return e.pooled, nil
	}
	e.message = append(e.message[:0], e.pooled)
	for c, mean := range m.Mean {
		e.message = append(e.message, mean, m.Variance[c], float64(m.Lo[c]), float64(m.Hi[c]))
	}
	e.pooled = 0
	ranks.Gather(group, e.message, func(theirs []float64) {
		e.pooled += theirs[0]
		merge(m, theirs[1:], theirs[0]/e.pooled)
	})
	return e.pooled, nil
}

// merge adds the moments of more values, which are a share of all so far (Chan et al., 1979).
func merge(m passes.Moments, more []float64, share float64) {
	for c := range m.Mean {
		mean, variance, lo, hi := more[4*c], more[4*c+1], float32(more[4*c+2]), float32(more[4*c+3])
		if share < 1 {
			shift := mean - m.Mean[c]
			mean, variance = m.Mean[c]+share*shift, (1-share)*(m.Variance[c]+share*shift*shift)+share*variance
			lo, hi = min(lo, m.Lo[c]), max(hi, m.Hi[c])
		}
		m.Mean[c], m.Variance[c], m.Lo[c], m.Hi[c] = mean, variance, lo, hi
	}
}

// mostPooled bounds the values that all ranks together show to an observer that needs more than their range.
const mostPooled = 1 << 19

// poolValues gives the z of all ranks. If that is too many, each gives its extremes and pixels from all over its part.
func (e *Epilogue) poolValues(z, y []float32) ([]float32, error) {
	group := e.Ranks()
	if group == nil {
		return z, nil
	}
	if _, err := e.MeasureBatch(y); err != nil {
		return nil, err
	}
	width := len(e.observed.Lo)
	if pixels, most := len(z)/width, max(mostPooled/width/group.Size(), 1); pixels > most {
		e.findExtremes()
		e.Model.sample = append(append(e.Model.sample[:0], e.observed.Lo...), e.observed.Hi...)
		for i := range most {
			_, place := math.Modf(float64(i) * math.Phi) // an even step could fall on the same few channels
			e.Model.sample = append(e.Model.sample, z[int(place*float64(pixels))*width:][:width]...)
		}
		z = e.Model.sample
	}
	m := e.Model
	m.pooled = m.pooled[:0]
	ranks.Gather(group, z, func(theirs []float32) { m.pooled = append(m.pooled, theirs...) })
	return m.pooled, nil
}
