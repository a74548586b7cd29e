package train

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/atomicfile"
)

// DefaultBatch is the default batch size. Without labels it is halved until an epoch has 16 steps, down to 8.
const DefaultBatch = 64

// The stages of Loop.Stage. The trial may end before its total, and a step is reported only if it has several batches.
const (
	StageTrial = "rate trial"
	StageStep  = "step"
)

// Loop configures Run. The zero value is one epoch on a cosine schedule.
type Loop struct {
	Epochs int
	// Batch is the batch size, over all ranks. Accumulate is the number of batches whose mean gradient makes a step. Each
	// epoch is shuffled anew, and drops the samples that do not fill its last step.
	Batch, Accumulate int
	// Schedule defaults to Cosine, after a warm-up of 10% of the run if the learning rate is found by trial.
	Schedule Schedule
	// Freezing applies to a prepared model. If it is nil, the run chooses; see Recipe.
	Freezing     *Freezing
	Augmentation Augmentation
	// Freeze lists layers, modules or parameters that this run does not train, nor their batch norms. An entry is a path,
	// with * as a wildcard, or Head. If TrainOnly is set, everything that it does not list is frozen too.
	Freeze, TrainOnly []string

	// Validation is scored at the start and after each epoch. If it is nil and the model is pretrained, the run holds out
	// a tenth of its set, at most 4,096 samples (of a small set a fifth, at most 64).
	//
	// The run ends with the best model by Metric, even if it is cancelled. To replace a pretrained start, an epoch must
	// pass a paired t-test, and must not lower the recall of classes that are too rare to validate on.
	Validation data.Set
	Metric     Metric
	// KeepBest holds out validation data even when training from scratch. KeepLast holds out none, and ends with the last
	// step whatever its score.
	KeepBest, KeepLast bool
	// Patience, if positive, stops early after that many epochs without a better score. It implies KeepBest.
	Patience int

	// Checkpoint is the file that receives the state of the run periodically and on cancellation, and the trained model at
	// the end. It always converts as the best model so far. A finished model at that path stays until the end, and the run
	// is kept beside it with UnfinishedSuffix. Without Resume, an unfinished run in either file is an error.
	Checkpoint string
	// SaveEvery is the number of steps between checkpoints, or 0 for about one a minute.
	SaveEvery int
	// Resume continues from Checkpoint if that exists, and does nothing if its run has finished. It refuses different
	// settings, layers, weights, preprocessing, data or teacher, and names the difference.
	Resume bool
	// NewData lets Resume continue on changed data, as when a broken file was removed. The position in the epoch stays,
	// and any held-out samples are drawn again.
	NewData bool

	// Log is a file that receives each Progress as a line of JSON. A new run overwrites it, and a resumed one truncates it
	// to its checkpoint.
	Log string
	// Progress is called after each step and each validation, on the goroutine of Run.
	Progress func(Progress)
	// Begin is called once with the settings that the run chose, before it takes a step.
	Begin func(Recipe)
	// Stage reports the batches done within StageTrial or StageStep, during which Progress is not called.
	Stage func(name string, done, total int)
}

// Result is the outcome of a run.
type Result struct {
	Steps int `json:"steps"`
	// Losses and Scores hold the mean training loss and the validation of each epoch.
	Losses []float64 `json:"losses"`
	Scores []Score   `json:"scores,omitempty"`
	// Best is the index of the best of the Scores.
	Best int `json:"best"`
	// Start and End score the model before and after the run, on the validation data or else on up to 512 training
	// samples. A model without scales has no Start. Worse is set if Start is better, which is possible only with KeepLast
	// or when training from scratch.
	Start *Score `json:"start,omitempty"`
	End   *Score `json:"end,omitempty"`
	Worse bool   `json:"worse,omitempty"`
	// Flattered means that the held-out samples seem to have leaked into the pretrained model, so Start and End are scores
	// on training samples instead. The final model scores about the same on both.
	Flattered bool `json:"flattered,omitempty"`
	// KeptStart means that no epoch beat the initial model, so the run ended with that.
	KeptStart bool    `json:"kept_start,omitempty"`
	Recipe    *Recipe `json:"recipe,omitempty"`
	// Saved is the checkpoint to resume from, if the run wrote one as it was interrupted.
	Saved string `json:"-"`
}

func (l Loop) resolved() (Loop, error) {
	l.Epochs, l.Accumulate = cmp.Or(l.Epochs, 1), cmp.Or(l.Accumulate, 1)
	if l.KeepBest = l.KeepBest || l.Patience > 0; l.Stage == nil {
		l.Stage = func(string, int, int) {}
	}
	switch {
	case min(l.Epochs, l.Accumulate) < 1 || l.Batch < 0:
		return l, fmt.Errorf("%d epochs, batches of %d and %d batches a step must all be positive", l.Epochs, l.Batch, l.Accumulate)
	case l.SaveEvery < 0 || l.Augmentation.Crop < 0:
		return l, fmt.Errorf("%d steps between checkpoints and a crop by %d must not be negative", l.SaveEvery, l.Augmentation.Crop)
	case l.Patience < 0:
		return l, fmt.Errorf("a patience of %d epochs must not be negative", l.Patience)
	case l.Metric != "" && l.Metric != ByAccuracy && l.Metric != ByLoss:
		return l, fmt.Errorf("the metric %q is neither %s nor %s", l.Metric, ByAccuracy, ByLoss)
	case l.KeepBest && l.KeepLast:
		return l, errors.New("a run cannot keep both its best model and its last")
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
	// newNorms says that some batch norm has yet to learn the statistics of this data, and moved that the data is far
	// from the model's calibration.
	newNorms, moved bool
	held            map[string]bool
	// scoredSet holds the samples that score the model. rare holds the training samples of classes too rare to hold out,
	// and learned other training samples, to compare with the held-out ones.
	scoredSet, rare, learned data.Set
	// file is where the run is kept until it ends.
	file string
	// inStep is set while the model is partly through a step.
	inStep bool
	// fixedBatch is the size of the batch that the model has written into it, if the run takes its own in such parts.
	fixedBatch      int
	recipe          Recipe
	feed            *feed
	steps, perEpoch int
	best            *graph.Graph
	log             *os.File
	began, saved    time.Time
}

// Run trains the model in place, with a new optimizer unless it resumes. A prepared model is calibrated first if it has
// no scales, and ends frozen. The model records the shape, preprocessing and class names of the data. A model with a
// fixed batch size takes each batch in parts of that size. A batch that would not fit in memory is an ErrMemory.
//
// When ctx is cancelled, Run finishes the step, writes the checkpoint and returns the context's error. It also saves
// after any other error between steps. After an error within a step, such as ErrNotFinite, resume from the last
// checkpoint: the statistics of the graph in memory have seen the bad batch.
//
// Under an MPI launcher, every rank calls Run alike and gets the same outcome. Only rank 0 writes files and calls back.
func (t *Trainer) Run(ctx context.Context, set data.Set, loop Loop) (result Result, err error) {
	err = ranks.Run(ctx, func(group *ranks.Group) (err error) {
		t.join(group)
		defer t.join(nil)
		if group.Rank() > 0 {
			loop.Log, loop.Progress, loop.Begin, loop.Stage = "", nil, nil, nil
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
		defer func() { err = errors.Join(err, r.log.Close()) }()
	}
	if r.Finished {
		return r.Result, nil
	}
	if r.Begin != nil {
		r.Begin(r.recipe)
	}
	if err = r.train(ctx); err == nil {
		err = r.finish(context.WithoutCancel(ctx))
	} else {
		if !r.inStep && r.group.Err() == nil && (r.Result.Steps > 0 || errors.Is(err, context.Canceled) || ctx.Err() != nil) {
			if failed := r.save(); failed != nil {
				err = errors.Join(err, failed)
			} else if !atomicfile.IsStream(r.file) {
				r.Saved = r.file
			}
		}
		err = errors.Join(err, r.keepBest())
	}
	if t.pending = 0; !r.Finished {
		err = errors.Join(err, r.release())
	}
	t.model.Store()
	return r.Result, err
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
		if err := r.step(ctx, l); err != nil {
			return err
		}
		if err := r.saveOnTime(); err != nil {
			return err
		}
	}
}

func (r *run) clock(step int) Clock { return Clock{step, r.steps, step / r.perEpoch, r.Epochs} }

func (r *run) step(ctx context.Context, l *loader) error {
	r.SetRate(r.baseRate * r.Schedule(r.clock(r.Result.Steps)))
	var loss float64
	for i := range r.Accumulate {
		if r.Accumulate > 1 {
			r.Stage(StageStep, i, r.Accumulate)
		}
		batch, err := l.next()
		if err != nil {
			return r.atStep(err)
		}
		r.inStep = true
		part, err := r.backward(batch, i == r.Accumulate-1)
		if err != nil {
			return err
		}
		loss += part / float64(r.Accumulate)
	}
	if err := r.update(); err != nil {
		return err
	}
	if (r.Result.Steps+1)%r.perEpoch == 0 { // any epoch may be the one that the run ends with
		if err := r.shrink(ctx); err != nil {
			return err
		}
	}
	r.Result.Steps, r.inStep = r.Result.Steps+1, false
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
		if err := json.NewEncoder(r.log).Encode(p); err != nil {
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
	if err := r.scoreEnd(ctx); err != nil {
		return err
	}
	r.Finished, r.best, r.Standing, r.StartLearned = true, nil, nil, nil
	return r.save()
}
