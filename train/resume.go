package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/atomicfile"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// savePeriod is the time between checkpoints when Loop.SaveEvery is 0.
const savePeriod = time.Minute

// The settings that a record holds only if they are set, and those that follow from the data.
const (
	settingBest, settingFrozen                      = "what counts as best", "frozen layers"
	settingSamples, settingHeldOut, settingSchedule = "number of samples", "number of validation samples", "schedule"
)

const newDataRemedy = "if the data was meant to change, --new-data or Loop.NewData goes on with it"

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
	// While a run keeps its best model, that is the checkpoint's own, and the latest lies beside it. Release
	// 0a8e827 had them the other way round.
	BestObservers   map[string]*graph.Observer `json:"best_observers"`
	LatestObservers map[string]*graph.Observer `json:"latest_observers,omitempty"`
	Origin          *origin                    `json:"origin,omitempty"`
	// Defaults is their edition, Standing the score of the model that the run would end with, and StartLearned the start's
	// on training samples.
	Defaults     int       `json:"defaults,omitempty"`
	Standing     *standing `json:"standing,omitempty"`
	StartLearned *Score    `json:"start_learned,omitempty"`
	// Held names the parameters and batch norms that are frozen until the run ends.
	Held []string `json:"held,omitempty"`
}

func (saved *record) edition() int {
	if saved.Defaults == 0 && saved.Recipe != nil {
		return 1
	}
	return saved.Defaults
}

// migrate gives the record of an earlier edition the scores that today's run compares.
func (saved *record) migrate(validated bool) {
	if !validated { // its start was scored on other samples
		saved.Start = nil
	}
	for i := range saved.Scores {
		saved.Scores[i].Balanced = saved.Scores[i].Accuracy
	}
	if saved.Start != nil {
		saved.Start.Balanced = saved.Start.Accuracy
	}
	if saved.KeptStart {
		saved.Standing = &standing{measurement: measurement{Score: *saved.Start}}
	} else if len(saved.Scores) > 0 {
		saved.Standing = &standing{measurement: measurement{Score: saved.Scores[saved.Best]}}
	}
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
	batch, batches := r.feed.size, r.Accumulate
	if r.fixedBatch > 0 { // as on one rank, so that a run can go on with any number
		batch, batches = r.fixedBatch, batches*r.group.Size()
	}
	settings := map[string]string{}
	for name, value := range map[string]any{
		"epochs": r.Epochs, "batch size": batch, "batches a step": batches, settingSamples: r.feed.set.Len(),
		settingHeldOut: validation, "keeping of the best": r.KeepBest, settingSchedule: schedule,
		"freezing": *r.Freezing, "augmentation": r.Augmentation, "seed": o.Seed, "losses": losses, "optimizer": o.Optimizer,
		"learning rate": rate, "rate of scales": o.ScaleRate, "clipping norm": o.ClipNorm, "distillation": distillation,
	} {
		settings[name] = fmt.Sprintf("%+v", value)
	}
	if r.Patience > 0 || r.Metric != "" {
		settings[settingBest] = fmt.Sprintf("metric %q, patience %d", r.Metric, r.Patience)
	}
	if r.KeepLast {
		settings[settingBest] = "the last step"
	}
	if len(r.Loop.Freeze)+len(r.TrainOnly) > 0 {
		settings[settingFrozen] = fmt.Sprintf("%q, training only %q", r.Loop.Freeze, r.TrainOnly)
	}
	return settings
}

// earlierRun gives the checkpoint to go on from and its record, or nil.
func (r *run) earlierRun() (f *modelfile.File, _ *record, err error) {
	if f, err = r.findCheckpoint(); err != nil {
		return nil, nil, err
	}
	if f, err = r.shareCheckpoint(f); f == nil || err != nil {
		return nil, nil, err
	}
	saved := &record{}
	return f, saved, r.cannotResume(getRecord(f, keyRun, saved))
}

func (r *run) cannotResume(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot resume from %s: %w", r.file, err)
}

// resume puts the run where its checkpoint left it.
func (r *run) resume(ctx context.Context, f *modelfile.File, saved *record) error {
	r.follow(*cmp.Or(saved.Recipe, &Recipe{Freezing: *DefaultFreezing(), Batch: r.feed.size, Accumulate: r.Accumulate}))
	r.Settings = r.settings()
	rescore := r.NewData && saved.Origin != nil && (saved.Origin.Data != r.Origin.Data || saved.Origin.Validation != r.Origin.Validation)
	if r.NewData {
		r.moveToNewData(saved)
	}
	respelled := r.defaults < currentDefaults && r.importAsBefore(f.Graph, saved.Origin)
	if err := cmp.Or(r.checkRecord(saved), r.checkOrigin(saved, f.Graph, respelled)); err != nil {
		return err
	}
	latest, best, err := saved.models(f)
	if err != nil {
		return err
	}
	if err := errors.Join(r.replace(latest), r.useHints(r.recipe.Hints)); err != nil {
		return err
	}
	if r.defaults < currentDefaults && !saved.Finished {
		saved.migrate(r.Validation != nil)
	}
	if r.record, r.best = *saved, best; r.Finished {
		return nil
	}
	if err := eval.StorePreprocessing(r.graph, r.feed.set); err != nil { // which an earlier release did not
		return err
	}
	if rescore && best != nil {
		if err := r.measureBestAgain(ctx); err != nil {
			return err
		}
	}
	return r.restoreOptimizer(f)
}

// importAsBefore takes from a model what earlier releases did not read from its ONNX file: its fixed sizes and its padding rows.
// It reports whether the two models differ at most in how they are spelled.
func (r *run) importAsBefore(saved *graph.Graph, was *origin) (respelled bool) {
	for _, n := range r.graph.Nodes {
		if n.Op != graph.Input && n.Op != graph.Take {
			continue
		}
		if was := saved.Find(n.Name); was != nil && n.Op == graph.Input {
			n.Requires = was.Requires
		} else if was != nil {
			n.Dims = was.Dims
		}
	}
	r.Origin.Layers, _ = checksums(r.graph)
	// They also spelled some operators in other nodes and constants, above all those on integers, and left tables float and untied.
	if respelled = was != nil && slices.Equal(outline(saved), outline(r.graph)); respelled && was.Layers != r.Origin.Layers {
		was.Layers, was.Weights, was.Teacher = r.Origin.Layers, r.Origin.Weights, r.Origin.Teacher
	}
	return respelled
}

// outline describes the layers and the quantizers of a model, and nothing between them.
func outline(g *graph.Graph) (parts []string) {
	for _, n := range g.Nodes {
		if lowering.IsLayer(n) {
			parts = append(parts, fmt.Sprint(n.Op, fixedPart(n)))
		} else if n.Op == graph.Observe && !n.Observer.Weight {
			parts = append(parts, fmt.Sprint(n.Observer.Kind, n.Observer.Options, n.Observer.Bits))
		}
		for w := n.Input(graph.SlotWeight); lowering.IsLayer(n) && w != nil; w = w.Input(0) {
			parts = append(parts, fixedPart(w))
		}
	}
	return parts
}

// measureBestAgain scores the best model so far on new data, as the epochs to come will be.
func (r *run) measureBestAgain(ctx context.Context) error {
	latest := r.Graph().Clone()
	if err := r.adopt(r.best); err != nil {
		return err
	}
	best, err := r.measure(ctx)
	if r.Standing = &best; r.KeptStart {
		r.Start = new(best.Score)
	}
	return errors.Join(err, r.adopt(latest))
}

// moveToNewData makes a record that of a run on today's data, at the same place in the same epoch.
func (r *run) moveToNewData(saved *record) {
	if saved.Settings == nil {
		return
	}
	if saved.Origin != nil {
		saved.Origin.Data, saved.Origin.Validation = r.Origin.Data, r.Origin.Validation
	}
	if r.Validation != nil && saved.Settings[settingHeldOut] != "0" {
		saved.Settings[settingHeldOut] = r.Settings[settingHeldOut]
	}
	saved.Settings[settingSamples] = r.Settings[settingSamples]
	if perEpoch := saved.Last.Steps / r.Epochs; perEpoch != r.perEpoch {
		taken := saved.Steps % max(perEpoch, 1)
		now := int(int64(taken) * int64(r.perEpoch) / int64(max(perEpoch, 1)))
		saved.Steps, saved.LossSum = len(saved.Losses)*r.perEpoch+now, saved.LossSum*float64(now)/float64(max(taken, 1))
		saved.Last.Step, saved.Last.Steps, saved.Settings[settingSchedule] = saved.Steps, r.steps, r.Settings[settingSchedule]
	}
}

// models gives a checkpoint's model as the last step left it, and the best one, if that is kept.
func (saved *record) models(f *modelfile.File) (latest, best *graph.Graph, err error) {
	switch {
	case hasTwin(f, prefixLatest):
		if latest, err = loadTwin(f, prefixLatest, saved.LatestObservers); err == nil && saved.NormsFrozen {
			setNorms(latest, true)
		}
		return latest, f.Graph, err
	case saved.BestObservers != nil:
		best, err = loadTwin(f, prefixBest, saved.BestObservers)
	}
	return f.Graph, best, err
}

func (r *run) checkRecord(saved *record) error {
	for _, name := range append(slices.Sorted(maps.Keys(r.Settings)), settingBest, settingFrozen) {
		if was, is := saved.Settings[name], r.Settings[name]; was != is {
			err := changed("the setting of "+name, cmp.Or(was, "the default"), cmp.Or(is, "the default"))
			if name == settingSamples || name == settingHeldOut {
				err = fmt.Errorf("%w; %s", err, newDataRemedy)
			}
			return err
		}
	}
	epochs, scores := len(saved.Losses), len(saved.Scores)
	if saved.Steps < 0 || saved.Steps > r.steps || epochs != saved.Steps/r.perEpoch ||
		scores > epochs || saved.Best < 0 || saved.Best >= max(scores, 1) || saved.KeptStart && saved.Start == nil ||
		!saved.Finished && r.defaults == currentDefaults && r.keepsBest() && saved.Standing == nil && (scores > 0 || saved.KeptStart) {
		return errors.New("the record of its run does not add up")
	}
	return nil
}

// writes reports whether the run has a checkpoint, and this rank keeps it.
func (r *run) writes() bool { return r.Checkpoint != "" && r.group.Rank() == 0 }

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
	if !r.writes() || !r.Finished && atomicfile.IsStream(r.Checkpoint) {
		return nil
	}
	f := &modelfile.File{Graph: r.graph, State: map[string]string{}}
	if !r.Finished {
		if f, err = r.checkpoint(); err != nil {
			return err
		}
	}
	if r.BestObservers, r.LatestObservers = nil, nil; r.best != nil {
		r.LatestObservers = storeTwin(f, prefixLatest, r.graph)
		f.Graph = r.best
	}
	if err := putRecord(f, keyRun, r.record); err != nil {
		return err
	}
	if r.Finished {
		return r.saveFinished(f)
	}
	err = f.Save(r.file)
	r.saved = time.Now()
	return err
}
