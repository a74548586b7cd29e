package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/internal/runner"
)

// Metric says which of two scores is better. The zero value is ByAccuracy if the validation data has labels, and
// otherwise ByLoss.
type Metric string

// The metrics.
const (
	// ByAccuracy prefers the higher accuracy, and then the lower loss.
	ByAccuracy Metric = "accuracy"
	ByLoss     Metric = "loss"
)

func (m Metric) prefers(a, b Score) bool {
	if m != ByLoss && a.Accuracy != b.Accuracy {
		return a.Accuracy > b.Accuracy
	}
	return a.Loss < b.Loss
}

// A run without validation data scores its start and its end on an eighth as many samples as it trains on, within these.
const leastScored, mostScored = 32, 512

// scoreNow scores the model on the validation data, or else on some whole batches of the training data.
func (r *run) scoreNow(ctx context.Context) (_ *Score, err error) {
	set := r.Validation
	if set == nil {
		size := r.feed.size
		batches := min(max(min(r.steps*r.Accumulate/8, mostScored/size), leastScored/size, 1), r.feed.perEpoch)
		if set, err = data.Subset(r.feed.set, runner.Spread(batches*size, r.feed.set.Len())); err != nil {
			return nil, err
		}
	}
	score, err := r.evaluate(ctx, r.group, set, r.feed.share())
	switch {
	case err != nil && r.Result.Steps == 0:
		return nil, fmt.Errorf("validation before step 1: %w", err)
	case err != nil:
		return nil, fmt.Errorf("validation after step %d: %w", r.Result.Steps, err)
	case r.Metric == ByAccuracy && score.Labels == 0:
		return nil, errors.New("the metric is accuracy, but the data has no class labels; choose the loss")
	}
	return &score, nil
}

// scoreStart makes the model as it came the best so far. One without scales has no score.
func (r *run) scoreStart(ctx context.Context) (err error) {
	if r.unobserved() != nil {
		return nil
	}
	if r.Start, err = r.scoreNow(ctx); err == nil && r.KeepBest {
		r.best, r.KeptStart = r.Graph().Clone(), true
	}
	return err
}

// validate scores an epoch that has ended and has no score yet.
func (r *run) validate(ctx context.Context) error {
	if r.Validation == nil || len(r.Scores) == len(r.Losses) {
		return nil
	}
	score, err := r.scoreNow(ctx)
	if err != nil {
		return err
	}
	if len(r.Scores) == 0 || r.Metric.prefers(*score, r.Scores[r.Best]) {
		r.Best = len(r.Scores)
		if r.KeptStart = r.KeptStart && !r.Metric.prefers(*score, *r.Start); !r.KeptStart {
			if r.best = nil; r.KeepBest && r.Result.Steps < r.steps {
				r.best = r.Graph().Clone()
			}
		}
	}
	r.Scores = append(r.Scores, *score)
	return r.report(score)
}

// outOfPatience reports whether the run should stop early.
func (r *run) outOfPatience() bool {
	since := len(r.Scores) - 1 - r.Best
	if r.KeptStart {
		since = len(r.Scores)
	}
	return r.Patience > 0 && since >= r.Patience
}

// scoreEnd scores the model that the run ends with, as its start was scored.
func (r *run) scoreEnd(ctx context.Context) (err error) {
	metric := r.Metric
	switch {
	case r.KeptStart:
		r.End = new(*r.Start)
	case r.KeepBest:
		r.End = new(r.Scores[r.Best])
	case r.Validation != nil:
		r.End = new(r.Scores[len(r.Scores)-1])
	default:
		r.End, err = r.scoreNow(ctx)
		metric = cmp.Or(metric, ByLoss) // so few samples say little of the accuracy
	}
	r.Worse = err == nil && r.Start != nil && metric.prefers(*r.Start, *r.End)
	return err
}
