package train

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
)

// savePeriod is the time between checkpoints when Loop.SaveEvery is 0.
const savePeriod = time.Minute

// record is the state of a run, apart from the model and the optimizer. It holds no time and no path,
// so that equal runs give equal files.
type record struct {
	// Settings holds all that must be the same for the run to go on.
	Settings map[string]string `json:"settings"`
	Result
	// LossSum adds up the losses of the epoch under way.
	LossSum         float64  `json:"loss_sum"`
	Last            Progress `json:"last"`
	NormsFrozen     bool     `json:"norms_frozen"`
	ObserversFrozen bool     `json:"observers_frozen"`
	Finished        bool     `json:"finished"`
	// BestObservers is nil unless the checkpoint holds a best model.
	BestObservers map[string]*graph.Observer `json:"best_observers"`
}

func (r *run) settings() map[string]string {
	o, validation := &r.options, 0
	if r.Validation != nil {
		validation = r.Validation.Len()
	}
	var losses, schedule []string
	for _, name := range r.outputs {
		losses = append(losses, o.lossOf(name).String())
	}
	// A schedule is a function, so it is known by some of its values.
	for _, step := range [...]int{0, r.steps / 16, r.steps / 3, r.steps - 1 - r.steps/3, r.steps - 1} {
		schedule = append(schedule, fmt.Sprintf("%.4g", r.Schedule(r.clock(step))))
	}
	distillation := "none"
	if r.teacher != nil {
		distillation = fmt.Sprintf("share %v, temperature %v", o.Distillation.Share, o.Distillation.Temperature)
	}
	var rate any = o.Rate
	if o.Rate == 0 {
		rate = "the default"
	}
	settings := map[string]string{}
	for name, value := range map[string]any{
		"epochs": r.Epochs, "batch size": r.feed.size, "batches a step": r.Accumulate, "number of samples": r.feed.set.Len(),
		"number of validation samples": validation, "keeping of the best": r.KeepBest, "schedule": schedule,
		"freezing": *r.Freezing, "augmentation": r.Augmentation, "seed": o.Seed, "losses": losses, "optimizer": o.Optimizer,
		"learning rate": rate, "rate of scales": o.ScaleRate, "clipping norm": o.ClipNorm, "distillation": distillation,
	} {
		settings[name] = fmt.Sprintf("%+v", value)
	}
	return settings
}

// begin puts the run at its start, or where its checkpoint left it.
func (r *run) begin() error {
	r.Settings = r.settings()
	if r.resetOptimizer(); !r.Resume {
		return nil
	}
	f, err := modelfile.LoadFile(r.Checkpoint)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := r.resume(f); err != nil {
		return fmt.Errorf("cannot resume from %s: %w", r.Checkpoint, err)
	}
	return nil
}

func (r *run) resume(f *modelfile.File) error {
	var saved record
	err := getRecord(f, keyRun, &saved)
	if err != nil {
		return err
	}
	if err := r.checkRecord(&saved); err != nil {
		return err
	}
	if saved.BestObservers != nil {
		if r.best, err = loadBest(f, saved.BestObservers); err != nil {
			return err
		}
	}
	if err := r.adopt(f.Graph); err != nil {
		return err
	}
	if r.record = saved; r.Finished {
		return nil
	}
	return r.restoreOptimizer(f)
}

func (r *run) checkRecord(saved *record) error {
	for _, name := range slices.Sorted(maps.Keys(r.Settings)) {
		if was, is := saved.Settings[name], r.Settings[name]; was != is {
			return fmt.Errorf("the setting of %s was %s and is now %s; set it back, or start a new run from this file", name, was, is)
		}
	}
	epochs, scores := len(saved.Losses), len(saved.Scores)
	if saved.Steps < 0 || saved.Steps > r.steps || epochs != saved.Steps/r.perEpoch ||
		scores > epochs || saved.Best < 0 || saved.Best >= max(scores, 1) {
		return errors.New("the record of its run does not add up")
	}
	return nil
}

func (r *run) saveOnTime() error {
	due := time.Since(r.saved) >= savePeriod
	if r.SaveEvery > 0 {
		due = r.Result.Steps%r.SaveEvery == 0
	}
	if !due {
		return nil
	}
	return r.save()
}

// save leaves the optimizer out of a finished run, whose file is then no larger than its model.
func (r *run) save() (err error) {
	if r.Checkpoint == "" {
		return nil
	}
	f := &modelfile.File{Graph: r.graph, State: map[string]string{}}
	if !r.Finished {
		if f, err = r.checkpoint(); err != nil {
			return err
		}
	}
	if r.BestObservers = nil; r.best != nil {
		r.BestObservers = storeBest(f, r.best)
	}
	if err := putRecord(f, keyRun, r.record); err != nil {
		return err
	}
	err = f.Save(r.Checkpoint)
	r.saved = time.Now()
	return err
}
