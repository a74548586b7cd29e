// Package calibration gives a prepared model its scales from a set and judges the result, for qat.Calibrate and
// for training alike.
package calibration

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/eval/misfit"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/progress"
	"github.com/qatkit/qatkit/internal/sampling"
)

// DefaultSamples is the default number of calibration samples.
const DefaultSamples = 1024

// Options says how to calibrate.
type Options struct {
	convert.Calibration
	// Samples is 0 for all. Batch must be positive.
	Samples, Batch int
	Seed           uint64
	Promote        bool
	// CheckFit first checks that the samples suit the model.
	CheckFit bool
	// Show receives a progress bar.
	Show io.Writer
}

// Defaults gives the default options.
func Defaults() Options {
	return Options{Calibration: convert.Calibration{CorrectBias: true}, Samples: DefaultSamples, Promote: true, Show: io.Discard}
}

// Run gives a copy of g that is calibrated on a matched set, and marked with its verdict.
func Run(ctx context.Context, g *graph.Graph, set data.Set, o Options) (*graph.Graph, *analyze.Verdict, error) {
	classes, err := data.ClassOf(set)
	if err != nil {
		return nil, nil, err
	}
	indices := sampling.Pick(set.Len(), o.Samples, classes, o.Seed)
	if classes != nil { // Layers are refitted to the first samples, which in a sorted set would all be of one class
		indices = sampling.Interleave(indices, classes, o.Seed)
	}
	shuffled, err := data.Subset(set, sampling.Interleave(indices, classes, o.Seed))
	if err == nil && o.CheckFit && g.Stage == graph.Prepared {
		err = misfit.Check(ctx, g, shuffled, o.Batch, o.Threads)
	}
	if err != nil {
		return nil, nil, err
	}
	stages := progress.NewStages(o.Show)
	defer stages.Close()
	stages.Set("calibrate", 0, len(indices))
	o.Progress, o.Stage = func(samples int) { stages.Set("calibrate", samples, len(indices)) }, stages.Set
	if g, err = convert.Calibrate(ctx, g, eval.Calibration(set, indices, o.Batch), o.Calibration); err != nil {
		return nil, nil, err
	}
	check := analyze.CompareOptions{Batch: o.Batch, Threads: o.Threads, Progress: func(samples int) { stages.Set("check", samples, min(len(indices), reviewSamples)) }}
	trial := func(done, total int) { stages.Set("promote", done, total) }
	g, verdict, err := analyze.Review(ctx, g, shuffled, analyze.ReviewOptions{CompareOptions: check, Promote: o.Promote, Trial: trial})
	if err != nil {
		return nil, nil, err
	}
	Mark(g, verdict)
	return g, verdict, nil
}

// reviewSamples is how many samples Review looks at.
const reviewSamples = 64

// Review marks a trained model with its verdict against a reference, or against its float form if that is nil.
func Review(ctx context.Context, g, reference *graph.Graph, set data.Set, threads int) error {
	classes, err := data.ClassOf(set)
	if err == nil && reference == nil {
		reference, err = convert.View(g, convert.Options{Unquantized: true})
	}
	if err != nil {
		return err
	}
	if set, err = data.Subset(set, sampling.Pick(set.Len(), reviewSamples, classes, 0)); err != nil {
		return err
	}
	c, err := analyze.Compare(ctx, reference, g, set, analyze.CompareOptions{Threads: threads})
	if err == nil {
		Mark(g, c.Verdict)
	}
	return err
}

// collapsedKey is the key in graph.Meta that says why a prepared model must not be shipped as it is.
const collapsedKey = "collapsed"

// Mark stores a verdict of collapse in a model, and for any other clears the stored one. The verdict may be nil.
func Mark(g *graph.Graph, v *analyze.Verdict) {
	if delete(g.Meta, collapsedKey); v == nil || v.Err() == nil {
		return
	}
	g.SetMeta(collapsedKey, strings.TrimPrefix(v.Err().Error(), analyze.ErrCollapsed.Error()+": "))
}

// Collapsed gives an analyze.ErrCollapsed if a prepared model has such a verdict stored.
func Collapsed(g *graph.Graph) error {
	if why := g.Meta[collapsedKey]; why != "" && g.Stage == graph.Prepared {
		return fmt.Errorf("%w: %s", analyze.ErrCollapsed, why)
	}
	return nil
}
