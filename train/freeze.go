package train

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
)

// Freezing says when a run of a prepared model freezes its batch norms and observers. From then on the forward pass is
// the converted model's arithmetic, and the weights adapt to it. The model always ends frozen, and stays so until
// Trainer.Thaw.
type Freezing struct {
	// Norms and Observers are the fractions of the run's steps during which each is still updated.
	Norms, Observers float64
	// Reestimate is the number of batches over which batch norm statistics are recomputed just before they freeze, or 0 to
	// keep the running ones. At low bit widths, weights oscillate between codes and running statistics lag them.
	Reestimate int
}

// DefaultFreezing gives the usual default of Loop.Freezing. For a pretrained model, the default freezes these from the
// start:
//   - batch norms, without labels or with batches of fewer than 16 samples (in a float model, for that run only);
//   - all scales, without labels;
//   - activation scales that are not learned, if no batch norm is updated and the weights were rounded by GPTQ or a class
//     is rare.
func DefaultFreezing() *Freezing { return &Freezing{Norms: 0.75, Observers: 0.75, Reestimate: 32} }

func (f *Freezing) validate() error {
	return errors.Join(
		checkShare("the share of steps with live batch norms", f.Norms), checkShare("the share of steps with live observers", f.Observers),
		checkAmount("the number of batches that re-estimate batch norms", float64(f.Reestimate)),
	)
}

// freezingStep gives the number of live steps. It leaves the last step frozen.
func freezingStep(share float64, steps int) int { return min(int(share*float64(steps)), steps-1) }

// Freeze freezes the batch norms and the observers. It also shrinks a model that has outgrown its size budget.
func (t *Trainer) Freeze() error {
	if err := t.FreezeObservers(); err != nil {
		return err
	}
	t.FreezeNorms()
	return t.shrink(context.Background())
}

// FreezeNorms puts every batch norm that has running statistics in eval mode.
func (t *Trainer) FreezeNorms() {
	setNorms(t.graph, true)
	t.model.Changed()
}

// FreezeObservers fixes every scale. They must all have seen data.
func (t *Trainer) FreezeObservers() error {
	if n := t.unobserved(); n != nil {
		return n.Wrap(errors.New("it has seen no data, so it has no scale to freeze; calibrate or take a step first"))
	}
	observers.SetFrozen(t.graph, true)
	t.model.Changed()
	return nil
}

// Thaw unfreezes all batch norms and observers, as for another run of a model that ended frozen.
func (t *Trainer) Thaw() {
	t.own.thawed = true
	observers.SetFrozen(t.graph, false)
	setNorms(t.graph, false)
	t.model.Changed()
}

func setNorms(g *graph.Graph, frozen bool) {
	for _, n := range g.Nodes {
		if n.KeepsStatistics() {
			n.Frozen = frozen
		}
	}
}

// unobserved gives an Observe node that has no scale yet, or nil.
func (t *Trainer) unobserved() *graph.Node {
	for _, n := range t.graph.Nodes {
		if n.Observer != nil && len(n.Observer.Scales) == 0 {
			return n
		}
	}
	return nil
}

// Reestimate recomputes the running statistics of the unfrozen batch norms, as plain means over random batches of a set.
// Weights and observers do not change. After an error the statistics are as they were.
func (t *Trainer) Reestimate(ctx context.Context, set data.Set, batch, batches int) error {
	if batch < 1 || batches < 1 {
		return fmt.Errorf("re-estimation needs at least one batch of one sample, not %d of %d", batches, batch)
	}
	set, err := t.match(set)
	if err != nil {
		return err
	}
	return t.reestimate(ctx, newFeed(t, set, streamStatistics, batch, Augmentation{}), batches)
}

func (t *Trainer) reestimate(ctx context.Context, f *feed, batches int) (err error) {
	norms := slices.DeleteFunc(slices.Clone(t.graph.Nodes), func(n *graph.Node) bool { return !n.KeepsStatistics() || n.Frozen })
	if len(norms) == 0 {
		return nil
	}
	if n := t.unobserved(); n != nil {
		return n.Wrap(errors.New("it has seen no data; calibrate or take a step before re-estimating batch norms"))
	}
	defer t.model.Changed()
	for _, n := range t.graph.Nodes {
		if o := n.Observer; o != nil && !o.Frozen {
			o.Frozen = true
			defer func() { o.Frozen = false }()
		}
	}
	for _, n := range norms {
		mean, variance := n.Inputs[graph.SlotMean].Value.Floats, n.Inputs[graph.SlotVariance].Value.Floats
		momentum, oldMean, oldVariance := n.Momentum, slices.Clone(mean), slices.Clone(variance)
		defer func() {
			if n.Momentum = momentum; err != nil {
				copy(mean, oldMean)
				copy(variance, oldVariance)
			}
		}()
	}
	var batch data.Batch
	for i := range min(batches, f.perEpoch) {
		if err := interrupted(ctx, t.group); err != nil {
			return err
		}
		if err := f.load(&batch, i); err != nil {
			return err
		}
		for _, n := range norms {
			n.Momentum = 1 / float32(i+1)
		}
		p, err := t.programFor(batch.Inputs, autograd.Training)
		if err != nil {
			return err
		}
		t.trained = nil
		if err := p.forward(batch.Inputs, t.seed(streamDropout, -1, i)); err != nil {
			return err
		}
	}
	return nil
}

// freezeOnTime applies the freezing that is due before the next step. Observers without a scale get
// one live step first.
func (r *run) freezeOnTime(ctx context.Context) error {
	if r.graph.Stage != graph.Prepared || r.NormsFrozen && r.ObserversFrozen || r.unobserved() != nil {
		return nil
	}
	if !r.NormsFrozen && r.Result.Steps >= freezingStep(r.Freezing.Norms, r.steps) {
		if r.Freezing.Reestimate > 0 && r.Result.Steps > 0 {
			still := newFeed(r.Trainer, r.feed.set, streamStatistics, r.Batch, Augmentation{})
			if err := r.reestimate(ctx, still, r.Freezing.Reestimate); err != nil {
				return r.atStep(err)
			}
		}
		r.FreezeNorms()
		r.NormsFrozen = true
	}
	if !r.ObserversFrozen && r.Result.Steps >= freezingStep(r.Freezing.Observers, r.steps) {
		r.ObserversFrozen = true
		return r.FreezeObservers()
	}
	return nil
}

// freezeRanges stops the observers of activations that follow the batches.
func (t *Trainer) freezeRanges() {
	for _, n := range t.graph.Nodes {
		if o := n.Observer; o != nil && !o.Weight && o.Kind != observers.Learned {
			o.Frozen = true
		}
	}
	t.model.Changed()
}
