package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/atomicfile"
	"github.com/qatkit/qatkit/internal/autograd"
	"github.com/qatkit/qatkit/preprocess"
)

// DefaultBatch is the size of a batch in a Loop that sets none.
const DefaultBatch = 64

// Loop says how Run goes over the data. The zero value is one epoch on a cosine schedule.
type Loop struct {
	Epochs int
	// Batch is the number of samples in a forward pass, and Accumulate the number of those in a step.
	Batch, Accumulate int
	Schedule          Schedule
	// Freezing applies to a prepared model. Nil stands for DefaultFreezing().
	Freezing     *Freezing
	Augmentation Augmentation

	// Validation, if it is not nil, is scored after each epoch. With KeepBest, the run ends with the
	// model that scored best, by accuracy and then by loss.
	Validation data.Set
	KeepBest   bool

	// Checkpoint is the file that receives the state of the run now and then and on cancellation,
	// and the trained model at the end.
	Checkpoint string
	// SaveEvery is the number of steps between checkpoints, or 0 for about one a minute.
	SaveEvery int
	// Resume goes on from Checkpoint, if that file exists.
	Resume bool

	// Log is a file that receives each Progress as a line of JSON.
	Log string
	// Progress is called with each, on the goroutine of Run.
	Progress func(Progress)
}

// Result is what a run came to.
type Result struct {
	Steps int `json:"steps"`
	// Losses and Scores hold the mean training loss and the validation of each epoch.
	Losses []float64 `json:"losses"`
	Scores []Score   `json:"scores,omitempty"`
	// Best is the index of the best of the Scores.
	Best int `json:"best"`
}

func (l Loop) resolved() (Loop, error) {
	l.Epochs, l.Batch, l.Accumulate = cmp.Or(l.Epochs, 1), cmp.Or(l.Batch, DefaultBatch), cmp.Or(l.Accumulate, 1)
	if l.Schedule == nil {
		l.Schedule = Cosine()
	}
	l.Freezing = cmp.Or(l.Freezing, DefaultFreezing())
	switch {
	case min(l.Epochs, l.Batch, l.Accumulate) < 1:
		return l, fmt.Errorf("%d epochs, batches of %d and %d batches a step must all be positive", l.Epochs, l.Batch, l.Accumulate)
	case l.SaveEvery < 0 || l.Augmentation.Crop < 0:
		return l, fmt.Errorf("%d steps between checkpoints and a crop by %d must not be negative", l.SaveEvery, l.Augmentation.Crop)
	case l.KeepBest && l.Validation == nil:
		return l, errors.New("keeping the best model needs validation data")
	case l.Checkpoint == "" && (l.Resume || l.SaveEvery > 0):
		return l, errors.New("saving and resuming need the path of a checkpoint")
	case l.Checkpoint != "" && l.Checkpoint == l.Log:
		return l, fmt.Errorf("%s cannot be both the checkpoint and the metrics log", l.Log)
	}
	return l, l.Freezing.validate()
}

// run is one call of Run.
type run struct {
	*Trainer
	Loop
	record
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
func (t *Trainer) Run(ctx context.Context, set data.Set, loop Loop) (result Result, err error) {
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
	if err = r.train(ctx); err == nil {
		err = r.finish()
	} else if ctx.Err() != nil && errors.Is(err, ctx.Err()) && t.pending == 0 {
		err = errors.Join(err, r.save())
	}
	t.pending = 0
	t.model.Store()
	return r.Result, err
}

func (t *Trainer) newRun(ctx context.Context, set data.Set, loop Loop) (*run, error) {
	loop, err := loop.resolved()
	if err != nil {
		return nil, err
	}
	r := &run{Trainer: t, Loop: loop, began: time.Now(), saved: time.Now()}
	if err := r.plan(set); err != nil {
		return nil, err
	}
	if r.Checkpoint != "" {
		if err := atomicfile.Check(r.Checkpoint); err != nil {
			return nil, err
		}
	}
	if err := r.calibrate(ctx); err != nil {
		return nil, err
	}
	if err := r.begin(); err != nil {
		return nil, err
	}
	for _, field := range r.feed.set.Fields() {
		if field.Target && field.Name == t.outputs[0] && len(field.Classes) > 0 {
			preprocess.SetClasses(t.graph, field.Classes)
		}
	}
	if r.Log != "" {
		r.log, err = openLog(r.Log, func(p Progress) bool {
			return p.Step <= r.Result.Steps && (p.Validation == nil || p.Epoch <= len(r.Scores))
		})
	}
	return r, err
}

// plan checks the data and counts the steps.
func (r *run) plan(set data.Set) (err error) {
	if set, err = r.match(set); err != nil {
		return fmt.Errorf("the training data: %w", err)
	}
	if r.Validation != nil {
		if r.Validation, err = r.match(r.Validation); err == nil {
			err = r.checkTargets(r.Validation)
		}
		if err != nil {
			return fmt.Errorf("the validation data: %w", err)
		}
	}
	r.feed = newFeed(r.Trainer, set, streamOrder, r.Batch, r.Augmentation)
	if r.perEpoch = r.feed.perEpoch / r.Accumulate; r.perEpoch == 0 {
		return fmt.Errorf("%d samples do not fill one step of %d batches of %d", set.Len(), r.Accumulate, r.feed.size)
	}
	r.feed.perEpoch = r.perEpoch * r.Accumulate
	if r.Epochs > math.MaxInt32/r.feed.perEpoch {
		return fmt.Errorf("%d epochs of %d batches are more than the limit of %d batches", r.Epochs, r.feed.perEpoch, math.MaxInt32)
	}
	r.steps = r.Epochs * r.perEpoch
	return nil
}

// checkTargets finds out now, and not after an epoch, whether a set can be scored.
func (r *run) checkTargets(set data.Set) error {
	var batch data.Batch
	if err := batch.Gather(set, make([]int, min(r.Batch, set.Len()))); err != nil {
		return err
	}
	p, err := r.programFor(batch.Inputs, autograd.Evaluation)
	if err != nil {
		return err
	}
	return p.bind(&batch)
}

func (r *run) train(ctx context.Context) error {
	l := loadAhead(r.Result.Steps*r.Accumulate, r.steps*r.Accumulate, r.feed.load)
	defer l.stop()
	for {
		if err := r.validate(ctx); err != nil || r.Result.Steps == r.steps {
			return err
		}
		if err := ctx.Err(); err != nil {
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

func (r *run) clock(step int) Clock { return Clock{step, r.steps, step / r.perEpoch, r.Epochs} }

func (r *run) step(l *loader) error {
	r.SetRate(r.baseRate * r.Schedule(r.clock(r.Result.Steps)))
	var loss float64
	for range r.Accumulate {
		batch, err := l.next()
		if err != nil {
			return r.atStep(err)
		}
		part, err := r.backward(batch)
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

// validate scores an epoch that has ended and has no score yet.
func (r *run) validate(ctx context.Context) error {
	if r.Validation == nil || len(r.Scores) == len(r.Losses) {
		return nil
	}
	score, err := r.evaluate(ctx, r.Validation, r.Batch)
	if err != nil {
		return fmt.Errorf("validation after step %d: %w", r.Result.Steps, err)
	}
	if len(r.Scores) == 0 || score.beats(r.Scores[r.Best]) {
		if r.Best, r.best = len(r.Scores), nil; r.KeepBest && r.Result.Steps < r.steps {
			r.best = r.Graph().Clone()
		}
	}
	r.Scores = append(r.Scores, score)
	return r.report(&score)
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

func (r *run) finish() error {
	if r.best != nil {
		if err := r.adopt(r.best); err != nil {
			return err
		}
	}
	if r.graph.Stage == graph.Prepared {
		if err := r.Freeze(); err != nil {
			return err
		}
	}
	r.model.Store()
	if err := r.checkFinite(); err != nil {
		return err
	}
	r.Finished, r.best = true, nil
	return r.save()
}
