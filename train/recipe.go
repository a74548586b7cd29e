package train

import (
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
)

const (
	// warmupShare is that of a run whose rate is found by trial.
	warmupShare = 0.1
	// leastNormBatch is the smallest batch whose statistics a trained batch norm takes by default.
	leastNormBatch = 16
	// Without labels, the default batch is halved until an epoch has leastSteps, down to leastBatch.
	leastSteps, leastBatch = 16, 8
)

// Recipe records the settings that a run chose for itself.
type Recipe struct {
	// Losses names the loss of each output that has one.
	Losses map[string]string `json:"losses"`
	// Hints names the layers whose inputs are matched to the teacher's, for feature distillation.
	Hints []string `json:"hints,omitempty"`
	// Rate is the highest learning rate. If it was Found by trial, it is Adam's for a weight of the model's mean
	// magnitude, and each parameter's rate scales with the magnitude of its channel.
	Rate  float64 `json:"rate"`
	Found bool    `json:"found"`
	// Warmup is the fraction of the run over which the default schedule warms up.
	Warmup float64 `json:"warmup"`
	// Freezing applies to a prepared model. In a float one, Norms is 0 if batch norms are frozen for the run.
	Freezing Freezing `json:"freezing"`
	// RangesFrozen means that activation scales that are not learned stay as calibrated.
	RangesFrozen bool `json:"ranges_frozen"`
	// FromScratch means that the model is untrained: a batch norm has seen no data or has variances ten times off the
	// data's, or there is no teacher and the head has its initial weights. HeldOut counts the samples held out for
	// validation.
	FromScratch bool `json:"from_scratch,omitempty"`
	HeldOut     int  `json:"held_out,omitempty"`
	// Verdict is that of the calibration, if the model came without scales.
	Verdict *analyze.Verdict `json:"verdict,omitempty"`
	// Trained and Frozen count the parameter values that are trained and frozen. Both are 0 without Loop.Freeze or
	// TrainOnly.
	Trained int `json:"trained,omitempty"`
	Frozen  int `json:"frozen,omitempty"`
	// Batch and Accumulate differ from the Loop's if the model has a fixed batch size.
	Batch      int `json:"batch"`
	Accumulate int `json:"accumulate"`
}

// defaultBatch gives distillation on a hundred photos more than a step an epoch. Its batch norms are frozen, so they do not mind.
func (r *run) defaultBatch(set data.Set) int {
	batch, unit := DefaultBatch, slices.Concat(r.graph.Inputs()[0].Dims, []int{1})[0] // which may be written into the model
	if r.defaults < currentDefaults || slices.ContainsFunc(set.Fields(), isTarget) {
		return batch
	}
	for batch > leastBatch && set.Len() < leastSteps*batch && batch/2%unit == 0 && batch/2 >= unit*r.group.Size() {
		batch /= 2
	}
	return batch
}

// chooseRecipe settles all but the rate and the losses.
func (r *run) chooseRecipe() Recipe {
	recipe := r.recipe
	recipe.Freezing, recipe.Found, recipe.Batch, recipe.Accumulate = *DefaultFreezing(), r.options.Rate == 0 && !r.newNorms, r.feed.size, r.Accumulate
	if recipe.Found && r.Schedule == nil {
		recipe.Warmup = warmupShare
	}
	if r.Freezing != nil && r.graph.Stage == graph.Prepared {
		recipe.Freezing = *r.Freezing
		return recipe
	}
	// Statistics of a few samples are noise, and a teacher gives its outputs with the running ones.
	if !r.newNorms && (!r.labelled() || r.feed.size < leastNormBatch) {
		recipe.Freezing.Norms = 0
	}
	if !r.newNorms && !r.labelled() {
		recipe.Freezing.Observers = 0
	}
	return recipe
}

func (r *run) labelled() bool {
	return slices.ContainsFunc(r.feed.set.Fields(), isTarget)
}

// isTarget leaves out boxes, which serve only to validate.
func isTarget(f data.Field) bool { return f.Target && !f.Boxes }

// spareRanges reports whether the ranges of activations had better stay as they were calibrated. The batches would
// move them for no gain without labels, and would soon forget a rare class.
func (r *run) spareRanges() bool {
	return r.graph.Stage == graph.Prepared && r.unobserved() == nil &&
		(!r.labelled() || !r.normsMove() && (r.compensated() || r.rare != nil && !r.recipe.FromScratch))
}

// compensated reports whether weights were rounded by GPTQ. A drift of 1% in the scales of their inputs would undo that.
func (t *Trainer) compensated() bool {
	return slices.ContainsFunc(t.graph.Nodes, func(n *graph.Node) bool { return n.Observer != nil && len(n.Observer.Compensation) > 0 })
}

// normsMove reports whether some batch norm will take the statistics of the batches, and so shift all that follows it.
func (r *run) normsMove() bool {
	return r.Freezing.Norms > 0 && slices.ContainsFunc(r.graph.Nodes, func(n *graph.Node) bool { return n.Normalizes() && !n.Frozen })
}

// follow fills in the settings that the loop left open.
func (r *run) follow(recipe Recipe) {
	if r.recipe = recipe; r.Freezing == nil {
		r.Freezing = &recipe.Freezing
	}
	if r.Schedule == nil {
		r.Schedule = Warmup(recipe.Warmup, Cosine())
	}
}

// nameLosses reads them off a program that has been bound to a batch.
func nameLosses(p *program) map[string]string {
	names := map[string]string{}
	for _, h := range p.heads {
		var terms []string
		if h.supervised.weight > 0 {
			terms = append(terms, h.supervised.text)
		}
		if h.distilled.weight > 0 {
			terms = append(terms, fmt.Sprint(h.distilled.loss, " against the teacher"))
		}
		if len(terms) > 0 {
			names[h.name] = strings.Join(terms, " and ")
		}
	}
	return names
}
