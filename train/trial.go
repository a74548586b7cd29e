package train

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
)

const (
	// A first step at the full rate may raise the loss of other samples by harmAllowed times itself. A run of more
	// than shortRun steps has time to recover, and allows more in proportion, up to mostHarm. Later steps are far
	// gentler, since Adam's first moves every weight by the whole rate.
	harmAllowed, mostHarm, shortRun = 0.3, 10, 120
	// trialSamples is how many other samples that is, at least.
	trialSamples = 16
	// The rate is looked for as far as trialOctaves below its ceiling, by halving that span trialRounds times.
	trialOctaves, trialRounds = 12.0, 5
	// headRate is the ceiling for the head of a float model alone, which may be new and has no features to spoil.
	headRate = 0.03
)

// findRate lowers the default rate until the model can bear it, and leaves the model as it was.
func (r *run) findRate(ctx context.Context) error {
	start := r.Graph().Clone()
	if r.measureUnits(); r.trainsOnlyHead() {
		r.baseRate = headRate
	}
	ceiling := r.baseRate
	octaves, err := r.searchRate(ctx)
	if restored := r.adopt(start); err != nil || restored != nil {
		return errors.Join(err, restored)
	}
	r.measureUnits()
	r.lowerRates(ceiling, r.scaleRate, octaves)
	return nil
}

func (r *run) trainsOnlyHead() bool {
	head, err := parametersOf(r.graph, []string{Head})
	afterLayer, _ := lowering.AroundLayers(r.graph)
	return err == nil && r.graph.Stage == graph.Float && slices.ContainsFunc(r.graph.Nodes, func(n *graph.Node) bool { return n.Op.Weighted() && afterLayer[n] }) &&
		!slices.ContainsFunc(r.graph.Nodes, func(n *graph.Node) bool { return n.Trainable && !head[n] })
}

func (t *Trainer) lowerRates(rate, scaleRate, octaves float64) {
	if t.baseRate = rate * math.Exp2(-octaves); !t.scaleRateGiven {
		t.scaleRate = scaleRate * math.Exp2(-octaves)
	}
	t.SetRate(t.baseRate)
}

// trial takes the step whose gradients are waiting again and again, from the same parameters.
type trial struct {
	*Trainer
	values          [][]float32
	batches         int
	rate, scaleRate float64
}

func (t *Trainer) newTrial() *trial {
	try := &trial{Trainer: t, batches: t.pending, rate: t.baseRate, scaleRate: t.scaleRate}
	for _, p := range t.model.Params() {
		try.values = append(try.values, slices.Clone(p.Values))
	}
	return try
}

// undo has the gradients wait again.
func (t *trial) undo() {
	for i, p := range t.model.Params() {
		copy(p.Values, t.values[i])
	}
	t.solver.restart()
	t.scales.restart()
	t.pending = t.batches
	t.model.Changed()
}

// step takes it at so many octaves below the first rates.
func (t *trial) step(octaves float64) error {
	t.undo()
	t.lowerRates(t.rate, t.scaleRate, octaves)
	if rule := t.options.Optimizer; rule.Kind == kindSGD { // whose steps grow to this
		t.solver.Rate /= 1 - rule.Momentum
	}
	return t.update()
}

// searchRate takes the same first step at several rates, and gives by how many octaves the default is too high.
func (r *run) searchRate(ctx context.Context) (octaves float64, err error) {
	f := newFeed(r.Trainer, r.feed.set, streamTrial, r.Batch, r.Augmentation)
	var batch data.Batch
	done, others := 0, (trialSamples-1)/f.size+1
	load := func(number int) (*data.Batch, error) {
		r.Stage(StageTrial, done, r.Accumulate+(2+trialRounds)*others)
		done++
		return &batch, errors.Join(interrupted(ctx, r.group), f.load(&batch, number))
	}
	for i := range r.Accumulate {
		if _, err := load(i); err != nil {
			return 0, err
		}
		if _, err := r.backward(&batch, i == r.Accumulate-1); err != nil {
			return 0, err
		}
	}
	before, err := r.trialLoss(others, load)
	if err != nil {
		return 0, err
	}
	harm := min(harmAllowed*max(float64(r.steps)/shortRun, 1), mostHarm)
	trial, limit := r.newTrial(), before+harm*max(math.Abs(before), math.Abs(r.Start.Loss))
	return leastSafe(func(octaves float64) (bool, error) {
		if err := trial.step(octaves); err != nil {
			return false, err
		}
		after, err := r.trialLoss(others, load)
		if err = r.group.Try(err); errors.Is(err, ErrNotFinite) && r.group.Err() == nil {
			return false, nil
		}
		return after <= limit, err
	})
}

// leastSafe finds by bisection the fewest octaves that a model bears.
func leastSafe(bears func(octaves float64) (bool, error)) (float64, error) {
	if ok, err := bears(0); ok || err != nil {
		return 0, err
	}
	harmful, safe := 0.0, trialOctaves
	for range trialRounds {
		middle := (harmful + safe) / 2
		if ok, err := bears(middle); err != nil {
			return 0, err
		} else if ok {
			safe = middle
		} else {
			harmful = middle
		}
	}
	return safe, nil
}

// trialLoss gives the training loss of so many batches that follow the first step's.
func (r *run) trialLoss(count int, load func(number int) (*data.Batch, error)) (loss float64, err error) {
	for i := range count {
		batch, err := load(r.Accumulate + i)
		if err != nil {
			return 0, err
		}
		p, err := r.forwardLoss(batch, autograd.Training)
		if err != nil {
			return 0, err
		}
		loss += p.loss / float64(count)
	}
	return loss, nil
}
