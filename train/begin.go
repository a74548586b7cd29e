package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/preprocess"
)

// newRun checks the settings and the data, and puts the run at its start or where its checkpoint left it.
func (t *Trainer) newRun(ctx context.Context, set data.Set, loop Loop) (*run, error) {
	loop, err := loop.resolved()
	if err != nil {
		return nil, err
	}
	r := &run{Trainer: t, Loop: loop, began: time.Now(), saved: time.Now()}
	f, saved, err := r.earlierRun()
	if err != nil {
		return nil, err
	}
	if t.defaults, t.own = currentDefaults, (ownLoop{}); saved != nil {
		t.defaults, r.recipe = saved.edition(), *cmp.Or(saved.Recipe, &Recipe{})
		set, r.Validation = asOf(set, t.defaults), asOf(r.Validation, t.defaults)
	}
	if set, err = r.match(set); err != nil {
		return nil, fmt.Errorf("the training data: %w", err)
	}
	r.Batch = cmp.Or(r.Batch, r.defaultBatch(set))
	if err := r.prepare(ctx, set, saved == nil); err != nil {
		return nil, err
	}
	if err := r.plan(ctx, set); err != nil {
		return nil, err
	}
	if err := r.checkRanks(); err != nil {
		return nil, err
	}
	if saved != nil {
		if err = r.cannotResume(r.resume(ctx, f, saved)); err == nil && !r.Finished {
			err = r.checkMemory()
		}
	} else {
		err = r.startAfresh(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, r.release())
	}
	if r.recipe.Rate = r.baseRate; r.Log != "" {
		r.log, err = openLog(r.Log, func(p Progress) bool {
			return p.Step <= r.Result.Steps && (p.Validation == nil || p.Epoch <= len(r.Scores))
		})
	}
	return r, err
}

// asOf gives a side of data.Split as an edition of the defaults had it, and any other set as it is.
func asOf(set data.Set, edition int) data.Set {
	if side, ok := set.(interface{ AsOf(edition int) data.Set }); ok && edition < currentDefaults {
		return side.AsOf(edition)
	}
	return set
}

// prepare has the model carry what its data was prepared with, and at the start of a run checks that they fit.
func (r *run) prepare(ctx context.Context, set data.Set, afresh bool) (err error) {
	if err := eval.StorePreprocessing(r.graph, set); err != nil {
		return fmt.Errorf("the training data: %w", err)
	}
	if teacher := r.options.Distillation.Teacher; teacher != nil {
		preprocess.Borrow(r.graph, teacher)
	}
	if r.detector.layout, err = detect.Of(r.graph); err != nil {
		return err
	}
	if data.HasBoxes(set) && r.teacher == nil && !slices.ContainsFunc(set.Fields(), isTarget) {
		return errors.New("boxes serve only to validate, and a detector learns from a teacher; give --distill or --teacher")
	}
	if !afresh {
		return nil
	}
	if _, err := eval.Classes(set, r.graph); err != nil {
		return err
	}
	if r.held, err = r.chooseHeld(); err != nil {
		return err
	}
	if err := r.checkFit(ctx, set, true); err != nil {
		return fmt.Errorf("the training data: %w", err)
	}
	return nil
}

// plan checks the data and counts the steps.
func (r *run) plan(ctx context.Context, set data.Set) (err error) {
	if set, err = r.holdOut(set); err != nil {
		return fmt.Errorf("the training data: %w", err)
	}
	if err := r.fitBatch(set); err != nil {
		return err
	}
	r.feed = newFeed(r.Trainer, set, streamOrder, r.Batch, r.Augmentation)
	if err := r.balanceClasses(ctx, set); err != nil {
		return fmt.Errorf("the training data: %w", err)
	}
	if r.Validation != nil && r.recipe.HeldOut == 0 {
		if r.Validation, err = r.match(r.Validation); err == nil {
			_, err = r.bindTargets(r.Validation)
		}
		if err != nil {
			return fmt.Errorf("the validation data: %w", err)
		}
	}
	if r.perEpoch = r.feed.perEpoch / r.Accumulate; r.perEpoch == 0 {
		return fmt.Errorf("%d samples do not fill one step of %d batches of %d", set.Len(), r.Accumulate, r.feed.size)
	}
	r.feed.perEpoch = r.perEpoch * r.Accumulate
	if r.Epochs > math.MaxInt32/r.feed.perEpoch {
		return fmt.Errorf("%d epochs of %d batches are more than the limit of %d batches", r.Epochs, r.feed.perEpoch, math.MaxInt32)
	}
	r.steps = r.Epochs * r.perEpoch
	if r.scoredSet, err = r.chooseScoredSet(); err != nil {
		return err
	}
	if r.Checkpoint != "" || r.group != nil {
		r.Origin, err = r.fingerprint(ctx)
	}
	return err
}

// fitBatch checks that the model takes a rank's share of a batch. A model that has its batch size written into it takes a batch in
// parts of that size, whose gradients add up.
func (r *run) fitBatch(set data.Set) error {
	fit := func(size int) error {
		_, err := r.shapesFor(set, size)
		return err
	}
	size, ranks := min(r.Batch, set.Len()), r.group.Size()
	if size < ranks {
		return fmt.Errorf("a batch of %d samples leaves some of %d ranks without any; raise the batch, or start fewer ranks", size, ranks)
	}
	dims := r.graph.Inputs()[0].Dims
	if err := cmp.Or(fit(size), fit((size-1)/ranks+1)); err == nil || len(dims) == 0 || size%dims[0] != 0 {
		return err
	}
	if r.fixedBatch, r.Batch = dims[0], dims[0]*ranks; size%r.Batch != 0 {
		return fmt.Errorf("the model takes %d samples at a time, so on %d ranks a batch must be a multiple of %d, not %d", dims[0], ranks, r.Batch, size)
	}
	r.Accumulate *= size / r.Batch
	return fit(r.fixedBatch)
}

// bindTargets finds out now, and not after an epoch, whether a set suits the losses.
func (r *run) bindTargets(set data.Set) (_ *program, err error) {
	defer panics.Catch(&err)
	var batch data.Batch
	if err := batch.Gather(set, make([]int, min(r.feed.share(), set.Len()))); err != nil {
		return nil, err
	}
	return r.boundProgram(&batch, autograd.Evaluation)
}

func (r *run) startAfresh(ctx context.Context) error {
	classes, err := eval.Classes(r.feed.set, r.graph)
	if err != nil {
		return err
	}
	if r.held == nil { // ahead of the long stages, unless frozen layers may yet make it fit
		if err := r.checkMemory(); err != nil {
			return err
		}
	}
	chosen := r.Freezing == nil
	r.follow(r.chooseRecipe())
	r.Settings, r.Defaults = r.settings(), r.defaults
	p, err := r.bindTargets(r.feed.set)
	if err != nil {
		return fmt.Errorf("the training data: %w", err)
	}
	r.recipe.Losses = nameLosses(p)
	if r.teacher != nil && !slices.ContainsFunc(p.heads, func(h head) bool { return h.distilled.loss != imitationName && h.distilled.loss != detectionsName }) {
		if r.recipe.Hints, err = r.chooseHints(); err != nil {
			return err
		}
	}
	if err := r.useHints(r.recipe.Hints); err != nil {
		return err
	}
	preprocess.SetClasses(r.graph, classes) // which count toward a size budget
	if err := r.calibrate(ctx); err != nil {
		return err
	}
	p.recordShapes()
	if err := r.hold(r.held); err != nil {
		return err
	}
	if r.resetOptimizer(); r.graph.Stage == graph.Float && r.recipe.Freezing.Norms == 0 {
		r.holdNorms()
	}
	if chosen && r.spareRanges() {
		r.freezeRanges()
		r.recipe.RangesFrozen = true
	}
	if err := r.checkMemory(); err != nil {
		return err
	}
	if err := errors.Join(r.freezeOnTime(ctx), r.shrink(ctx), r.scoreStart(ctx)); err != nil {
		return err
	}
	if r.recipe.Found {
		if err := r.findRate(ctx); err != nil {
			return fmt.Errorf("finding a learning rate: %w", err)
		}
	}
	r.recipe.Rate, r.Recipe = r.baseRate, &r.recipe
	return nil
}
