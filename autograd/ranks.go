package autograd

import (
	"math"

	"github.com/qatkit/qatkit/autograd/passes"
	"github.com/qatkit/qatkit/autograd/ranks"
)

// ranks gives the processes that share the unit's batch, or nil in evaluation.
func (u *Unit) ranks() *ranks.Group {
	if !u.training() {
		return nil
	}
	return u.model.Ranks
}

// measureAllRanks is measure over the batch of all ranks, as in SyncBatchNorm. It gives the number of values per
// channel.
func (e *epilogue) measureAllRanks(y []float32) (count float64, err error) {
	if err := e.measure(y); err != nil || e.batchCount > 0 {
		return e.batchCount, err
	}
	m, group := e.moments, e.ranks()
	if e.batchCount = float64(len(y) / len(m.Mean)); group == nil {
		return e.batchCount, nil
	}
	e.message = append(e.message[:0], e.batchCount)
	for c, mean := range m.Mean {
		e.message = append(e.message, mean, m.Variance[c], float64(m.Lo[c]), float64(m.Hi[c]))
	}
	e.batchCount = 0
	ranks.Gather(group, e.message, func(theirs []float64) {
		e.batchCount += theirs[0]
		merge(m, theirs[1:], theirs[0]/e.batchCount)
	})
	return e.batchCount, nil
}

// merge adds the moments of more values. share is their fraction of all values so far (Chan et al., 1979).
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

// maxGathered bounds the values that are gathered from all ranks for an observer that needs more than their range.
const maxGathered = 1 << 19

// gatherValues gives the z of all ranks. If that is too much, each rank sends its minimum, its maximum and a sample of
// its pixels.
func (e *epilogue) gatherValues(z, y []float32) ([]float32, error) {
	group := e.ranks()
	if group == nil {
		return z, nil
	}
	if _, err := e.measureAllRanks(y); err != nil {
		return nil, err
	}
	width := len(e.observed.Lo)
	if pixels, most := len(z)/width, max(maxGathered/width/group.Size(), 1); pixels > most {
		e.findExtremes()
		e.model.sample = append(append(e.model.sample[:0], e.observed.Lo...), e.observed.Hi...)
		for i := range most {
			_, place := math.Modf(float64(i) * math.Phi) // an even step could fall on the same few channels
			e.model.sample = append(e.model.sample, z[int(place*float64(pixels))*width:][:width]...)
		}
		z = e.model.sample
	}
	m := e.model
	m.gathered = m.gathered[:0]
	ranks.Gather(group, z, func(theirs []float32) { m.gathered = append(m.gathered, theirs...) })
	return m.gathered, nil
}
