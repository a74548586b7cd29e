package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/atomicfile"
	"github.com/qatkit/qatkit/internal/autograd"
	"github.com/qatkit/qatkit/internal/runner"
	"github.com/qatkit/qatkit/preprocess"
)

// newRun checks the settings and the data, and puts the run at its start or where its checkpoint left it.
func (t *Trainer) newRun(ctx context.Context, set data.Set, loop Loop) (*run, error) {
	loop, err := loop.resolved()
	if err != nil {
		return nil, err
	}
	r := &run{Trainer: t, Loop: loop, began: time.Now(), saved: time.Now()}
	if r.writes() {
		if err := atomicfile.Check(r.Checkpoint); err != nil {
			return nil, err
		}
	}
	f, saved, err := r.earlierRun()
	if err != nil {
		return nil, err
	}
	if t.defaults = currentDefaults; saved != nil && saved.Recipe == nil {
		t.defaults, set, r.Validation = 0, unstratified(set), unstratified(r.Validation)
	}
	if err := r.plan(ctx, set); err != nil {
		return nil, err
	}
	if err := r.checkRanks(); err != nil {
		return nil, err
	}
	if saved != nil {
		err = r.cannotResume(r.resume(f, saved))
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

// unstratified gives a side of data.Split as release 0a8e827 made it, and any other set as it is.
func unstratified(set data.Set) data.Set {
	if side, ok := set.(interface{ Unstratified() data.Set }); ok {
		return side.Unstratified()
	}
	return set
}

// plan checks the data and counts the steps.
func (r *run) plan(ctx context.Context, set data.Set) (err error) {
	if set, err = r.match(set); err != nil {
		return fmt.Errorf("the training data: %w", err)
	}
	shapes, err := r.fitBatch(set)
	if err != nil {
		return err
	}
	r.feed = newFeed(r.Trainer, set, streamOrder, r.Batch, r.Augmentation)
	if err := r.checkMemory(shapes); err != nil {
		return err
	}
	if err := r.balanceClasses(ctx, set); err != nil {
		return fmt.Errorf("the training data: %w", err)
	}
	if r.Validation != nil {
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
	if r.Checkpoint != "" || r.group != nil {
		r.Origin, err = r.fingerprint(ctx)
	}
	return err
}

// fitBatch gives the shapes of a rank's share of a batch. A model that has its batch size written into it takes a batch in
// parts of that size, whose gradients add up.
func (r *run) fitBatch(set data.Set) (map[*graph.Node][]int, error) {
	fit := func(size int) (map[*graph.Node][]int, error) {
		inputs := map[string][]int{}
		for i, name := range r.inputs {
			inputs[name] = set.Fields()[i].BatchShape(size)
		}
		return r.graph.Fit(inputs)
	}
	size, ranks := min(r.Batch, set.Len()), r.group.Size()
	if size < ranks {
		return nil, fmt.Errorf("a batch of %d samples leaves some of %d ranks without any; raise the batch, or start fewer ranks", size, ranks)
	}
	_, err := fit(size)
	shapes, errShare := fit((size-1)/ranks + 1)
	dims := r.graph.Inputs()[0].Dims
	if err = cmp.Or(err, errShare); err == nil || len(dims) == 0 || size%dims[0] != 0 {
		return shapes, err
	}
	if r.fixedBatch, r.Batch = dims[0], dims[0]*ranks; size%r.Batch != 0 {
		return nil, fmt.Errorf("the model takes %d samples at a time, so on %d ranks a batch must be a multiple of %d, not %d", dims[0], ranks, r.Batch, size)
	}
	r.Accumulate *= size / r.Batch
	return fit(r.fixedBatch)
}

// bindTargets finds out now, and not after an epoch, whether a set suits the losses.
func (r *run) bindTargets(set data.Set) (_ *program, err error) {
	defer catch(&err)
	var batch data.Batch
	if err := batch.Gather(set, make([]int, min(r.feed.share(), set.Len()))); err != nil {
		return nil, err
	}
	p, err := r.programFor(batch.Inputs, autograd.Evaluation)
	if err != nil {
		return nil, err
	}
	return p, p.bind(&batch)
}

func (r *run) startAfresh(ctx context.Context) error {
	classes, err := runner.Classes(r.feed.set, r.graph)
	if err != nil {
		return err
	}
	held, err := r.chooseHeld()
	if err != nil {
		return err
	}
	if r.untrained, err = r.looksUntrained(held); err != nil {
		return err
	}
	chosen := r.Freezing == nil
	r.follow(r.chooseRecipe())
	r.Settings = r.settings()
	p, err := r.bindTargets(r.feed.set)
	if err != nil {
		return fmt.Errorf("the training data: %w", err)
	}
	r.recipe.Losses = nameLosses(p)
	if r.teacher != nil && !slices.ContainsFunc(p.heads, func(h head) bool { return h.lesson.loss != imitationName }) {
		if r.recipe.Hints, err = r.chooseHints(); err != nil {
			return err
		}
	}
	if err := r.useHints(r.recipe.Hints); err != nil {
		return err
	}
	if err := r.calibrate(ctx); err != nil {
		return err
	}
	p.recordShapes()
	preprocess.SetClasses(r.graph, classes)
	if err := r.hold(held); err != nil {
		return err
	}
	if r.resetOptimizer(); r.graph.Stage == graph.Float && r.recipe.Freezing.Norms == 0 {
		r.holdNorms()
	}
	if chosen && r.graph.Stage == graph.Prepared && r.unobserved() == nil && (!r.labelled() || r.compensated() && !r.normsMove()) {
		r.freezeRanges()
		r.recipe.RangesFrozen = true
	}
	if err := errors.Join(r.freezeOnTime(ctx), r.scoreStart(ctx)); err != nil {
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
