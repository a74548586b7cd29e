package qat

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/progress"
	"github.com/qatkit/qatkit/internal/runner"
	"github.com/qatkit/qatkit/preprocess"
)

// Calibrate gives the activations of a prepared model their scales, in place, by running it on samples
// of a set. It needs no labels, and at 8 bits often makes training unnecessary. It then compares the
// model with its float form, and may Promote layers; Verdict or Progress says how that went. After an error
// the model is as it was.
func Calibrate(ctx context.Context, model any, set data.Set, options ...Option) error {
	g, s, err := begin(calibrateCall, model, options)
	if err != nil {
		return err
	}
	set, size, err := runner.Match(set, g, s.batch)
	if err != nil {
		return err
	}
	indices := pick(set, s.samples, s.seed)
	bar := progress.New(s.progress, "calibrate", len(indices))
	defer bar.Close()
	calibrated, err := convert.Calibrate(ctx, g, runner.Calibration(set, indices, size), convert.Calibration{
		CorrectBias: s.correctBias, Rounding: s.rounding, Threads: s.threads, Progress: func(samples int) { bar.Set(samples, "") },
	})
	if err != nil {
		return err
	}
	bar.Close()
	if calibrated, err = s.review(ctx, calibrated, set, indices, size); err != nil {
		return err
	}
	if names, err := runner.Classes(set, g); err == nil { // calibration needs no labels, so they may be of other classes
		preprocess.SetClasses(calibrated, names)
	}
	*g = *calibrated
	return nil
}

// review judges a calibrated model on its samples, shuffled, since only the first few are taken.
func (s *settings) review(ctx context.Context, g *graph.Graph, set data.Set, indices []int, size int) (*graph.Graph, error) {
	rand.New(rand.NewPCG(s.seed, 1)).Shuffle(len(indices), func(i, j int) { indices[i], indices[j] = indices[j], indices[i] })
	set, err := data.Subset(set, indices)
	if err != nil {
		return nil, err
	}
	g, verdict, err := analyze.Review(ctx, g, set, analyze.ReviewOptions{CompareOptions: analyze.CompareOptions{Batch: size, Threads: s.threads}, Promote: s.promote})
	if err != nil {
		return nil, err
	}
	if s.verdict != nil {
		*s.verdict = *verdict
	} else {
		_, _ = fmt.Fprintln(s.progress, verdict)
	}
	return g, nil
}

// pick chooses at random, since the first samples of a sorted set would all be of one class.
func pick(set data.Set, count int, seed uint64) []int {
	indices := runner.Count(set.Len())
	if count == 0 || count >= len(indices) {
		return indices
	}
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(indices), func(i, j int) { indices[i], indices[j] = indices[j], indices[i] })
	slices.Sort(indices[:count])
	return indices[:count]
}
