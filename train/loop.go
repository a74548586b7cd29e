package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/ranks"
)

// DefaultBatch is the size of a batch in a Loop that sets none.
const DefaultBatch = 64

// Loop says how Run goes over the data. The zero value is one epoch on a cosine schedule.
type Loop struct {
	Epochs int
	// Batch is the number of samples in a forward pass, on all ranks together, and Accumulate the number of those in a step.
	Batch, Accumulate int
	// Schedule is Cosine if it is nil, after a warm-up if the run finds its own rate.
	Schedule Schedule
	// Freezing applies to a prepared model. If it is nil, the run chooses; see Recipe.
	Freezing     *Freezing
	Augmentation Augmentation
	// Freeze names layers, modules or parameters that this run leaves as they are, by path, with * for any text, or as Head.
	// If TrainOnly names any, it leaves all others too.
	Freeze, TrainOnly []string

	// Validation, if it is not nil, is scored at the start and after each epoch. With KeepBest, the run
	// ends with the model that scored best by Metric, even if that is the start or the run is cancelled.
	Validation data.Set
	KeepBest   bool
	Metric     Metric
	// Patience, if it is positive, ends the run after that many epochs without a better score. It implies KeepBest.
	Patience int

	// Checkpoint is the file that receives the state of the run now and then and on cancellation,
	// and the trained model at the end.
	Checkpoint string
	// SaveEvery is the number of steps between checkpoints, or 0 for about one a minute.
	SaveEvery int
	// Resume goes on from Checkpoint, if that file exists.
	Resume bool
	// NewData lets it go on although the data has changed, as when a broken file was removed.
	NewData bool

	// Log is a file that receives each Progress as a line of JSON.
	Log string
	// Progress is called with each, on the goroutine of Run.
	Progress func(Progress)
	// Begin is called once, before the first step that is left to take.
	Begin func(Recipe)
}

// Result is what a run came to.
type Result struct {
	Steps int `json:"steps"`
	// Losses and Scores hold the mean training loss and the validation of each epoch.
	Losses []float64 `json:"losses"`
	Scores []Score   `json:"scores,omitempty"`
	// Best is the index of the best of the Scores.
	Best int `json:"best"`
	// Start and End score the model before and after the run, on the validation data or else on up to 512
	// training samples. A model that had no scales yet has no Start. Worse is set if Start is the better one.
	Start *Score `json:"start,omitempty"`
	End   *Score `json:"end,omitempty"`
	Worse bool   `json:"worse,omitempty"`
	// KeptStart says that no epoch beat the start, so that KeepBest kept that.
	KeptStart bool    `json:"kept_start,omitempty"`
	Recipe    *Recipe `json:"recipe,omitempty"`
}

func (l Loop) resolved() (Loop, error) {
	l.Epochs, l.Batch, l.Accumulate = cmp.Or(l.Epochs, 1), cmp.Or(l.Batch, DefaultBatch), cmp.Or(l.Accumulate, 1)
	l.KeepBest = l.KeepBest || l.Patience > 0
	switch {
	case min(l.Epochs, l.Batch, l.Accumulate) < 1:
		return l, fmt.Errorf("%d epochs, batches of %d and %d batches a step must all be positive", l.Epochs, l.Batch, l.Accumulate)
	case l.SaveEvery < 0 || l.Augmentation.Crop < 0:
		return l, fmt.Errorf("%d steps between checkpoints and a crop by %d must not be negative", l.SaveEvery, l.Augmentation.Crop)
	case l.Patience < 0:
		return l, fmt.Errorf("a patience of %d epochs must not be negative", l.Patience)
	case l.Metric != "" && l.Metric != ByAccuracy && l.Metric != ByLoss:
		return l, fmt.Errorf("the metric %q is neither %s nor %s", l.Metric, ByAccuracy, ByLoss)
	case l.KeepBest && l.Validation == nil:
		return l, errors.New("keeping the best model needs validation data")
	case l.Checkpoint == "" && (l.Resume || l.SaveEvery > 0):
		return l, errors.New("saving and resuming need the path of a checkpoint")
	case l.Checkpoint != "" && l.Checkpoint == l.Log:
		return l, fmt.Errorf("%s cannot be both the checkpoint and the metrics log", l.Log)
	}
	return l, cmp.Or(l.Freezing, DefaultFreezing()).validate()
}

// run is one call of Run.
type run struct {
	*Trainer
	Loop
	record
	untrained bool
	// fixedBatch is the size of the batch that the model has written into it, if the run takes its own in such parts.
	fixedBatch      int
	recipe          Recipe
	feed            *feed
	steps, perEpoch int
	best            *graph.Graph
	log             *metricsLog
	began, saved    time.Time
}

// Run trains the model on a set, with a new optimizer unless it resumes. It leaves the result in the
// graph, and a prepared model frozen.
//
// When ctx is cancelled it finishes the step, writes the checkpoint and returns the context's error.
// After any other error the last checkpoint stays as it was.
//
// Under an MPI launcher, every rank calls Run alike and gets the same outcome. Rank 0 alone writes files and calls back.
func (t *Trainer) Run(ctx context.Context, set data.Set, loop Loop) (result Result, err error) {
	err = ranks.Run(ctx, func(group *ranks.Group) (err error) {
		t.join(group)
		defer t.join(nil)
		if group.Rank() > 0 {
			loop.Log, loop.Progress, loop.Begin = "", nil, nil
		}
		result, err = t.run(ctx, set, loop)
		return err
	})
	return result, err
}

func (t *Trainer) run(ctx context.Context, set data.Set, loop Loop) (result Result, err error) {
	defer func() {
		if failed := t.useHints(nil); err == nil {
			err = failed
		}
	}()
	r, err := t.newRun(ctx, set, loop)
	if err != nil {
		return Result{}, err
	}
	if r.log != nil {
		defer func() { err = errors.Join(err, r.log.file.Close()) }()
	}
	if r.Finished {
		return r.Result, nil
	}
	if r.Begin != nil {
		r.Begin(r.recipe)
	}
	if err = r.train(ctx); err == nil {
		err = r.finish(context.WithoutCancel(ctx))
	} else if r.stoppedBy(ctx, err) {
		err = errors.Join(err, r.save(), r.keepBest())
	}
	if t.pending = 0; !r.Finished {
		err = errors.Join(err, r.release())
	}
	t.model.Store()
	return r.Result, err
}

// stoppedBy reports whether err is a cancellation between two steps, which on several ranks may be another's.
func (r *run) stoppedBy(ctx context.Context, err error) bool {
	cancelled := ctx.Err() != nil && errors.Is(err, ctx.Err()) || r.group != nil && errors.Is(err, context.Canceled)
	return cancelled && r.pending == 0 && r.group.Err() == nil
}

func (r *run) train(ctx context.Context) error {
	l := loadAhead(r.Result.Steps*r.Accumulate, r.steps*r.Accumulate, r.feed.load)
	defer l.stop()
	for {
		if err := r.validate(ctx); err != nil || r.Result.Steps == r.steps || r.outOfPatience() {
			return err
		}
		if err := interrupted(ctx, r.group); err != nil {
			return err
		}
		if err := r.freezeOnTime(ctx); err != nil {
			return err
		}
		if err := r.step(l); err != nil {
			return err
		}
		if err := r.saveOnTime(); err != nil {
			return err
		}
	}
}

func (r *run) clock(step int) Clock { return Clock{step, r.steps, step / r.perEpoch, r.Epochs} }

func (r *run) step(l *loader) error {
	r.SetRate(r.baseRate * r.Schedule(r.clock(r.Result.Steps)))
	var loss float64
	for i := range r.Accumulate {
		batch, err := l.next()
		if err != nil {
			return r.atStep(err)
		}
		part, err := r.backward(batch, i == r.Accumulate-1)
		if err != nil {
			return err
		}
		loss += part / float64(r.Accumulate)
	}
	if err := r.Update(); err != nil {
		return err
	}
	r.Result.Steps++
	if r.LossSum += loss; r.Result.Steps%r.perEpoch == 0 {
		r.Losses, r.LossSum = append(r.Losses, r.LossSum/float64(r.perEpoch)), 0
	}
	r.Last = Progress{
		Step: r.Result.Steps, Steps: r.steps, Epoch: (r.Result.Steps-1)/r.perEpoch + 1, Epochs: r.Epochs,
		Loss: loss, Norm: r.norm, Rate: r.solver.Rate, Frozen: r.NormsFrozen && r.ObserversFrozen,
	}
	return r.report(nil)
}

func (r *run) report(validation *Score) error {
	p := r.Last
	p.Seconds, p.Validation = time.Since(r.began).Seconds(), validation
	if r.log != nil {
		if err := r.log.encoder.Encode(p); err != nil {
			return fmt.Errorf("the metrics log: %w", err)
		}
	}
	if r.Progress != nil {
		r.Progress(p)
	}
	return nil
}

func (r *run) keepBest() error {
	if r.best == nil {
		return nil
	}
	return r.adopt(r.best)
}

func (r *run) finish(ctx context.Context) error {
	if err := r.keepBest(); err != nil {
		return err
	}
	if err := r.release(); err != nil {
		return err
	}
	if r.graph.Stage == graph.Prepared {
		if err := r.Trainer.Freeze(); err != nil {
			return err
		}
	}
	r.model.Store()
	if err := cmp.Or(r.checkFinite(), r.checkReplicas()); err != nil {
		return err
	}
	if r.defaults > 0 {
		if err := r.scoreEnd(ctx); err != nil {
			return err
		}
	}
	r.Finished, r.best = true, nil
	return r.save()
}
