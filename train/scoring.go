package train

import (
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/qatkit/qatkit/data"
)

// Metric selects the best model. The zero value is ByAccuracy if the validation data has labels, and otherwise ByLoss.
type Metric string

// The metrics.
const (
	// ByAccuracy prefers the higher balanced accuracy, or a detector's mAP, and then the lower loss.
	ByAccuracy Metric = "accuracy"
	ByLoss     Metric = "loss"
)

// tie is the largest difference of accuracies that counts as rounding error.
const tie = 1e-12

func (m Metric) prefers(a, b Score) bool {
	if m != ByLoss && math.Abs(a.Balanced-b.Balanced) > tie {
		return a.Balanced > b.Balanced
	}
	if m != ByLoss && math.Abs(a.MAP-b.MAP) > tie {
		return a.MAP > b.MAP
	}
	return a.Loss < b.Loss
}

// beats reports whether a is preferred to b by more than noise. A gain in accuracy takes many samples to
// show, so a clear gain in the loss is enough where the accuracy has not fallen. The more tries a run has, the clearer each must be.
func (m Metric) beats(a, b measurement, tries int) bool {
	risk := significance / float64(tries)
	return m.prefers(a.Score, b.Score) && (exceeds(b.Losses, a.Losses, risk) || m != ByLoss && exceeds(a.Accuracies, b.Accuracies, risk))
}

// significance is the probability that noise passes for a gain in any epoch of a run.
const significance = 0.05

// gain gives the sum of a minus that of b, and its standard error.
func gain(a, b []float64) (sum, noise float64) {
	if len(a) < 2 || len(a) != len(b) {
		return 0, math.Inf(1)
	}
	gains, blocks := make([]float64, len(a)), float64(len(a))
	for i := range gains {
		gains[i] = a[i] - b[i]
	}
	mean, deviation := stat.MeanStdDev(gains, nil)
	return mean * blocks, deviation * math.Sqrt(blocks)
}

// exceeds is Student's paired, one-sided test that the sum of a is above that of b.
func exceeds(a, b []float64, risk float64) bool {
	sum, noise := gain(a, b)
	return sum > distuv.StudentsT{Sigma: 1, Nu: max(float64(len(a)-1), 1)}.Quantile(1-risk)*noise
}

// An epoch generalizes if its relative gain in loss on training samples exceeds that on held-out ones by at most maxGap,
// with two standard errors to spare, and its held-out accuracy falls by at most maxDrop.
const maxGap, maxDrop = 0.2, 0.02

// improvesOnTrainingSamples is for a start that may have been trained on the very set of this run. The held-out samples
// have then leaked into it, and favour it. Training samples are fair to both, as long as the epoch generalizes.
func improvesOnTrainingSamples(epoch, start standing, tries int) bool {
	if epoch.Learned == nil || start.Learned == nil || min(start.Loss, start.Learned.Loss) <= 0 {
		return false
	}
	held, heldNoise := gain(start.Losses, epoch.Losses)
	learned, learnedNoise := gain(start.Learned.Losses, epoch.Learned.Losses)
	gap := learned/start.Learned.Loss - held/start.Loss + 2*math.Hypot(learnedNoise/start.Learned.Loss, heldNoise/start.Loss)
	return gap <= maxGap && epoch.Balanced >= start.Balanced-maxDrop &&
		exceeds(start.Learned.Losses, epoch.Learned.Losses, significance/float64(tries)) && !exceeds(start.Learned.Accuracies, epoch.Learned.Accuracies, significance)
}

// standing is how the model that a run would end with has scored.
type standing struct {
	measurement
	// Rare is its balanced accuracy on the training samples of rare classes.
	Rare float64 `json:"rare"`
	// Learned is its score on as many training samples as the run holds out, if those are many.
	Learned *measurement `json:"learned,omitempty"`
}

// measure scores the model as it is now.
func (r *run) measure(ctx context.Context) (s standing, err error) {
	on := func(set data.Set) (measurement, error) { return r.evaluate(ctx, r.group, set, r.feed.share()) }
	if s.measurement, err = on(r.scoredSet); err == nil && r.rare != nil {
		var rare measurement
		rare, err = on(r.rare)
		s.Rare = rare.Balanced
	}
	if err == nil && r.learned != nil {
		s.Learned = &measurement{}
		*s.Learned, err = on(r.learned)
	}
	switch {
	case err != nil && r.Result.Steps == 0:
		return s, fmt.Errorf("validation before step 1: %w", err)
	case err != nil:
		return s, fmt.Errorf("validation after step %d: %w", r.Result.Steps, err)
	case r.Metric == ByAccuracy && s.Labels+s.Boxes == 0:
		return s, errors.New("the metric is accuracy, but the data has no class labels; choose the loss")
	case r.defaults < currentDefaults: // earlier releases compared plain accuracy
		s.Balanced = s.Accuracy
	}
	return s, nil
}

// scoreStart makes the model as it came the best so far. One without scales has no score.
func (r *run) scoreStart(ctx context.Context) error {
	if r.unobserved() != nil {
		return nil
	}
	start, err := r.measure(ctx)
	if r.Start, r.Standing = new(start.Score), &start; r.keepsBest() {
		r.best, r.KeptStart = r.Graph().Clone(), true
	}
	if start.Learned != nil {
		r.StartLearned = &start.Learned.Score
	}
	return err
}

// keepsBest reports whether the run ends with the best of its start and its epochs, and not with its last step.
func (r *run) keepsBest() bool {
	return r.KeepBest || r.Validation != nil && !r.KeepLast && r.defaults == currentDefaults
}

// validate scores an epoch that has ended and has no score yet.
func (r *run) validate(ctx context.Context) error {
	if r.Validation == nil || len(r.Scores) == len(r.Losses) {
		return nil
	}
	epoch, err := r.measure(ctx)
	if err != nil {
		return err
	}
	if r.improves(epoch) {
		if err := r.reviewCollapse(ctx); err != nil {
			return err
		}
		r.Best, r.KeptStart, r.best = len(r.Scores), false, nil
		if r.keepsBest() {
			r.Standing = &epoch
		}
		if r.keepsBest() && r.Result.Steps < r.steps {
			r.best = r.Graph().Clone()
		}
	} else if len(r.Scores) > 0 && r.KeptStart && r.Metric.prefers(epoch.Score, r.Scores[r.Best]) {
		r.Best = len(r.Scores)
	}
	r.Scores = append(r.Scores, epoch.Score)
	return r.report(&epoch.Score)
}

// improves reports whether an epoch takes the place of the best model so far. The burden of proof is on the epoch if
// the start has answers to keep, and otherwise on the start.
func (r *run) improves(epoch standing) bool {
	switch best := r.Standing; {
	case !r.keepsBest() || best == nil:
		return len(r.Scores) == 0 || r.Metric.prefers(epoch.Score, r.Scores[r.Best])
	case r.KeptStart && r.recipe.FromScratch:
		return !r.Metric.beats(best.measurement, epoch.measurement, r.Epochs)
	case epoch.Rare < best.Rare-tie:
		return false
	case r.KeptStart && r.defaults == currentDefaults:
		return r.Metric.beats(epoch.measurement, best.measurement, r.Epochs) || improvesOnTrainingSamples(epoch, *best, r.Epochs)
	default:
		return r.Metric.prefers(epoch.Score, best.Score)
	}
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
func (r *run) scoreEnd(ctx context.Context) error {
	metric := r.Metric
	switch {
	case r.keepsBest() && r.StartLearned != nil && r.Standing.Learned != nil && metric.prefers(*r.Start, r.Standing.Score):
		r.Start, r.End, r.Flattered = r.StartLearned, &r.Standing.Learned.Score, true
		return nil
	case r.keepsBest():
		r.End = new(r.Standing.Score)
		return nil
	case r.Validation != nil:
		r.End = new(r.Scores[len(r.Scores)-1])
	default:
		end, err := r.measure(ctx)
		if err != nil {
			return err
		}
		if r.End = &end.Score; metric == "" { // so few samples say little of the accuracy
			metric = ByLoss
		}
	}
	r.Worse = r.Start != nil && metric.prefers(*r.Start, *r.End)
	return r.reviewCollapse(ctx)
}
