// Package misfit finds evidence that data is not what a model was made for, and names the likely cause.
package misfit

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/sampling"
	"github.com/qatkit/qatkit/prepare/ranges"
)

// A probe holds about probeValues input values, in minSamples to maxSamples samples.
const probeValues, minSamples, maxSamples = 1 << 22, 48, 256

// Probe holds a class-balanced sample of a set.
type Probe struct {
	model   *graph.Graph
	field   data.Field
	batches []data.Batch
	threads int
	// float and unscaled are set by the first call of baseline.
	float    *eval.Runner
	unscaled predictions
	// Ranges holds the ranges of its inputs.
	Ranges ranges.Meter
}

// NewProbe samples a matched set, in batches of a size.
func NewProbe(ctx context.Context, g *graph.Graph, set data.Set, batch, threads int) (*Probe, error) {
	classes, err := data.ClassOf(set)
	if err != nil {
		return nil, err
	}
	p := &Probe{model: g, field: set.Fields()[0], threads: threads, Ranges: ranges.NewMeter(g)}
	size := max(graph.Elements(p.field.Shape), 1)
	count := min(max(probeValues/size, minSamples), maxSamples, max(8*probeValues/size, 1))
	order := sampling.Interleave(eval.Indices(set.Len()), classes, 0)
	for indices := range slices.Chunk(order[:min(max(count/batch, 1), max(len(order)/batch, 1))*min(batch, len(order))], batch) {
		var b data.Batch
		if err := b.Gather(set, indices); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(b.Inputs, holdsNaN) { // calibration or training will report where
			continue
		}
		for _, in := range b.Inputs {
			p.Ranges.Add(in.Name, in.Shape, in.Floats)
		}
		p.batches = append(p.batches, b)
	}
	return p, ctx.Err()
}

func holdsNaN(a data.Array) bool {
	return slices.ContainsFunc(a.Floats, func(v float32) bool { return math.IsNaN(float64(v)) })
}

// Error wraps a cause in data.ErrMisfit, unless it is nil.
func Error(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w. If the data is meant to be so, give --force, or Force in Go", data.ErrMisfit, cause)
}

// Check is NewProbe and then its Check.
func Check(ctx context.Context, g *graph.Graph, set data.Set, batch, threads int) error {
	p, err := NewProbe(ctx, g, set, batch, threads)
	if err != nil {
		return err
	}
	return p.Check(ctx, false)
}

// CheckRanges is the part of Check that compares a matched set with the input ranges stored in a model.
func CheckRanges(ctx context.Context, g *graph.Graph, set data.Set, batch int) error {
	if known, err := ranges.Of(g); known == nil {
		return err
	}
	p, err := NewProbe(ctx, g, set, batch, 0)
	if err != nil {
		return err
	}
	return Error(p.Ranges.Check(g))
}

// Check gives a data.ErrMisfit if the data contradicts the model's stored input ranges, predictions or batch norm statistics.
// A model that is about to be trained may have random weights, so its wrong predictions need more evidence to count.
func (p *Probe) Check(ctx context.Context, toTrain bool) error {
	if err := p.Ranges.Check(p.model); err != nil || p.batches == nil || NewNorms(p.model, nil) {
		return Error(err)
	}
	newHead, err := p.NewHead(ctx)
	var baseline predictions
	if err == nil && !newHead {
		baseline, err = p.baseline(ctx)
	}
	if err != nil {
		return err
	}
	if err := p.checkOtherScalings(ctx, baseline); err != nil || baseline.accurate() {
		return err
	}
	if err := p.checkNorm(ctx, newHead); err != nil {
		return err
	}
	if baseline.nearChance() && (!toTrain || baseline.varied()) {
		return Error(fmt.Errorf("the float model gets %s of the labels of %d samples right, which is no better than chance; check that the classes "+
			"are in the model's order (--classes) and that the inputs, which go from %s, are prepared as in its training, or give it a --new-head",
			percent(baseline.accuracy()), len(baseline.SampleAccuracies), p.span()))
	}
	return nil
}

// NewHead reports whether the last layers have their initial weights. A small trained head may look so too, but is accurate.
func (p *Probe) NewHead(ctx context.Context) (bool, error) {
	if !NewHead(p.model) {
		return false, nil
	}
	baseline, err := p.baseline(ctx)
	return !baseline.accurate(), err
}

// span describes the range of the first input.
func (p *Probe) span() string {
	values := p.batches[0].Inputs[0].Floats
	r, has := p.Ranges.Range(p.field.Name)
	if !has {
		r.Lo, r.Hi = slices.Min(values), slices.Max(values)
	}
	return fmt.Sprintf("%.4g to %.4g", r.Lo, r.Hi)
}

// each runs a model on every batch. A change, unless it is nil, rescales the first input.
func (p *Probe) each(ctx context.Context, r *eval.Runner, change *rescaling, see func(b *data.Batch, outputs []data.Array)) error {
	for i := range p.batches {
		inputs := slices.Clone(p.batches[i].Inputs)
		if change != nil {
			inputs[0].Floats = change.apply(inputs[0])
		}
		outputs, err := r.Run(ctx, inputs)
		if err != nil {
			return err
		}
		see(&p.batches[i], outputs)
	}
	return nil
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
