package qat

import (
	"context"
	"maps"

	"github.com/qatkit/qatkit/analyze/calibration"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
)

// Calibrate gives the activations of a prepared model their scales, in place, by running it on samples
// of a set. It needs no labels, and at 8 bits often makes training unnecessary. The model carries the set's
// settings and the range of its inputs from then on. Data that evidently does not fit it is a data.ErrMisfit.
//
// It then compares the model with its float form, and may Promote layers; Verdict or Progress says how that went. A model
// that has collapsed can still be trained, but Convert refuses it as it is. After an error the model is as it was.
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
