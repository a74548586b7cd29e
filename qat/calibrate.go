package qat

import (
	"context"
	"maps"

	"github.com/qatkit/qatkit/analyze/calibration"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
)

// Calibrate is post-training quantization: it sets the activation scales of a prepared model, in place, from
// DefaultSamples random samples of a set. It needs no labels; with them, the draw includes up to 16 samples of every
// class. The model records the set's preprocessing and input range. Data that clearly does not fit it is a
// data.ErrMisfit.
//
// It then compares the model with its float form on up to 64 samples, and may Promote layers; Verdict or Progress reports
// the result. A collapsed model can still be trained, but Convert refuses it. After an error the model is unchanged.
func Calibrate(ctx context.Context, model any, set data.Set, options ...Option) error {
	g, s, err := begin(calibrateCall, model, options)
	if err != nil {
		return err
	}
	o := s.calibration
	if set, o.Batch, err = eval.Match(set, g, s.batch); err != nil {
		return err
	}
	o.Seed, o.Threads, o.Show, o.CheckFit = s.seed, s.threads, s.progress, !s.force
	described := *g
	described.Meta = maps.Clone(g.Meta)
	if err := eval.Describe(&described, set); err != nil {
		return err
	}
	calibrated, verdict, err := calibration.Run(ctx, &described, set, o)
	if err != nil {
		return err
	}
	if *g = *calibrated; s.verdict != nil {
		*s.verdict = *verdict
	} else {
		s.tell(verdict.Lines()...)
	}
	return nil
}
