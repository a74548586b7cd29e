package train

import (
	"fmt"
	"iter"
	"math"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/graph"
)

// imitation is the default loss of an output that has a teacher and no target. It has no unit, so that boxes in
// pixels do not drown the scores beside them.
func imitation(byParts bool) Loss {
	return Loss{name: imitationName, bind: func(p pairing) (criterion, error) { return newRelativeError(p, byParts) }}
}

const imitationName = "relative squared error"

// leastPart is the fewest values in a sample from which the variance of a part of an output is taken.
const leastPart = 64

// relativeError is the mean, over the parts of an output, of log(1 + squared error / the teacher's variance). The
// logarithm keeps a part that is all but constant from deciding the step. The parts are the indices of the second
// or of the last axis, whichever differ more in scale.
type relativeError struct {
	cuts  []cut
	group *ranks.Group
}

// cut divides an output into interleaved parts, in runs of run values.
type cut struct {
	run   int
	parts []part
}

type part struct{ sum, variance, squaredError float64 }

func newRelativeError(p pairing, byParts bool) (criterion, error) {
	shape := p.output
	if !p.sameShape() {
		return nil, fmt.Errorf("the teacher's output has the shape %v, not %v", p.target, shape)
	}
	e := &relativeError{group: p.group}
	for _, axis := range [...]int{1, len(shape) - 1} {
		if byParts && len(shape) > 2 && graph.Elements(shape[1:])/shape[axis] >= leastPart {
			e.cuts = append(e.cuts, cut{graph.Elements(shape[axis+1:]), make([]part, shape[axis])})
		}
	}
	if e.cuts == nil {
		e.cuts = []cut{{graph.Elements(shape), make([]part, 1)}}
	}
	return e.measure, nil
}

// runs yields the part and the start of each run in an output of a length.
func (c cut) runs(length int) iter.Seq2[*part, int] {
	return func(yield func(*part, int) bool) {
		for at := 0; at < length; {
			for i := range c.parts {
				if !yield(&c.parts[i], at) {
					return
				}
				at += c.run
			}
		}
	}
}

// measure fills in the parts, and gives the mean logarithm of their variances, which is lower the more they differ.
func (c cut) measure(y, target []float32, group *ranks.Group) (evenness float64) {
	clear(c.parts)
	for p, at := range c.runs(len(y)) {
		sums := *p
		for i, v := range target[at:][:c.run] {
			value, difference := float64(v), float64(y[at+i]-v)
			sums = part{sums.sum + value, sums.variance + value*value, sums.squaredError + difference*difference}
		}
		*p = sums
	}
	c.pool(group)
	count, widest := group.Total(float64(len(y)/len(c.parts))), 0.0
	for i := range c.parts {
		p := &c.parts[i]
		p.variance -= p.sum * p.sum / count
		widest = max(widest, p.variance)
	}
	for i := range c.parts {
		p := &c.parts[i]
		if p.variance = max(p.variance, widest*minVariance); widest == 0 { // as for one value
			p.variance = count
		}
		evenness += math.Log(p.variance/count) / float64(len(c.parts))
	}
	return evenness
}

func (c cut) pool(group *ranks.Group) {
	if group == nil {
		return
	}
	var sums []float64
	for _, p := range c.parts {
		sums = append(sums, p.sum, p.variance, p.squaredError)
	}
	group.Sum(sums)
	for i := range c.parts {
		c.parts[i] = part{sums[3*i], sums[3*i+1], sums[3*i+2]}
	}
}

// minVariance is the least variance of a part, as a share of the greatest.
const minVariance = 1e-6

func (e *relativeError) measure(dy, y, target []float32, weight float32) (loss float64, _ error) {
	best, least := e.cuts[0], math.Inf(1)
	for _, c := range e.cuts {
		if evenness := c.measure(y, target, e.group); evenness < least {
			best, least = c, evenness
		}
	}
	share := 1 / float64(len(best.parts))
	for _, p := range best.parts {
		loss += share * math.Log1p(p.squaredError/p.variance)
	}
	for p, at := range best.runs(len(y)) {
		slope := float32(2*share/(p.variance+p.squaredError)) * weight
		for i := at; i < at+best.run; i++ {
			dy[i] += slope * (y[i] - target[i])
		}
	}
	return loss / float64(e.group.Size()), nil
}
