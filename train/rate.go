package train

import (
	"math"

	"github.com/qatkit/qatkit/graph"
)

const (
	// rateShare is the rate of a prepared model over the mean magnitude of its weights. Adam moves each
	// weight by about the rate, so one that suits a narrow network would wipe out a wide one, whose
	// weights are ten times smaller.
	rateShare = 0.015
	// maxChosenRate spares biases and batch norms, which do not grow with the weights.
	maxChosenRate = 1e-2
)

// chooseRate gives the learning rate that was set, or else the most that a run may find by trial.
func (t *Trainer) chooseRate() float64 {
	switch {
	case t.options.Rate > 0:
		return t.options.Rate
	case t.options.Optimizer.Kind == kindSGD:
		return DefaultSGDRate
	case t.graph.Stage != graph.Prepared:
		return DefaultRate
	}
	if mean := t.meanWeight(); mean > 0 {
		return min(rateShare*mean, maxChosenRate)
	}
	return DefaultRate
}

// meanWeight gives the mean magnitude of the trainable weights, or 0 if that is not finite.
func (t *Trainer) meanWeight() float64 {
	t.model.Store()
	var sum, count float64
	for _, p := range t.model.Params() {
		if p.Scale || len(p.Node.Value.Shape) < 2 {
			continue
		}
		for _, w := range p.Node.Value.Floats {
			sum, count = sum+math.Abs(float64(w)), count+1
		}
	}
	if !finite(sum / count) {
		return 0
	}
	return sum / count
}

// Rate gives the learning rate of the next step.
func (t *Trainer) Rate() float64 { return t.solver.Rate }

// SetRate sets the learning rate, and that of learned scales in proportion. It cannot exceed a rate that the first Update
// found; for a higher one, set Options.Rate.
func (t *Trainer) SetRate(rate float64) {
	if t.own.MostRate > 0 {
		rate = min(rate, t.own.MostRate)
	}
	t.solver.Rate, t.scales.Rate = rate, rate/t.baseRate*t.scaleRate
}
