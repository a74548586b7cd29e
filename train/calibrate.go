package train

import (
	"context"
	"slices"

	"github.com/qatkit/qatkit/analyze/calibration"
	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/eval/misfit"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/prepare/ranges"
)

// checkFit checks that a matched set suits the model, before training on it. Unless it is strict, a misfit is no error.
func (r *run) checkFit(ctx context.Context, set data.Set, strict bool) (err error) {
	defer panics.Catch(&err)
	_, batch, err := eval.Match(set, r.graph, 0)
	if err != nil {
		return err
	}
	probe, err := misfit.NewProbe(ctx, r.Graph(), set, batch, r.options.Threads)
	if err != nil {
		return err
	}
	if r.newNorms = misfit.NewNorms(r.graph, r.held); strict && !r.options.Force {
		err = probe.Check(ctx, true)
	}
	if err == nil && !r.newNorms {
		r.newNorms, err = probe.StaleNorms(ctx, r.held)
	}
	if r.recipe.FromScratch = r.newNorms; err == nil && !r.newNorms && r.teacher == nil {
		r.recipe.FromScratch, err = probe.NewHead(ctx)
	}
	if err != nil {
		return err
	}
	known, _ := ranges.Of(r.graph) // those that cannot be read are replaced
	if r.moved = probe.Ranges.Check(r.graph) != nil; known == nil || strict && (r.moved || r.graph.Stage == graph.Float || r.unobserved() != nil) {
		probe.Ranges.Store(r.graph)
	}
	return nil
}

// calibrate gives scales to a model that has none for this data, as qat.Calibrate does, so that its start can be scored. A
// network whose batch norms are new gets them from its first step instead. Its channels are all alike, so it keeps one
// scale a tensor unless it was told otherwise.
func (r *run) calibrate(ctx context.Context) error {
	has := func(is func(*graph.Observer) bool) bool {
		return slices.ContainsFunc(r.graph.Nodes, func(n *graph.Node) bool { return n.Observer != nil && is(n.Observer) })
	}
	mustSplit, live := has(func(o *graph.Observer) bool { return o.Split == graph.SplitAlways }), has(func(o *graph.Observer) bool { return !o.Frozen })
	if mustSplit || live && r.overBudget() || !r.newNorms && (r.unobserved() != nil || r.moved && live) {
		options := calibration.Defaults()
		options.Seed, options.Threads, options.Promote = r.options.Seed, r.options.Threads, !r.recipe.FromScratch
		_, options.Batch, _ = eval.Match(r.feed.set, r.graph, 0) // it has been matched before
		calibrated, verdict, err := calibration.Run(ctx, r.Graph(), r.feed.set, options)
		if err != nil {
			return err
		}
		if r.recipe.Verdict = verdict; r.recipe.FromScratch {
			r.recipe.Verdict = nil
			calibration.Mark(calibrated, nil)
		}
		return r.replace(calibrated)
	}
	for _, n := range r.graph.Nodes {
		if n.Observer != nil {
			n.Observer.Split = ""
		}
	}
	return nil
}

// overBudget reports whether a model has a size budget that it has yet to meet.
func (t *Trainer) overBudget() bool {
	budget := prepare.MaxSize(t.graph)
	if budget == 0 {
		return false
	}
	size, err := convert.Size(t.Graph())
	return err != nil || size > budget
}

// shrink keeps the model within its size budget.
func (t *Trainer) shrink(ctx context.Context) error {
	if prepare.MaxSize(t.graph) == 0 {
		return nil
	}
	changed, err := convert.Shrink(context.WithoutCancel(ctx), t.Graph()) // it belongs to the step, which is never left half done
	if changed {
		t.model.Load()
	}
	return err
}

// reviewCollapse judges anew a model that calibration found collapsed, against its teacher, or else by its labels.
// Values to regress give no verdict, since the float form of a trained model is no reference.
func (r *run) reviewCollapse(ctx context.Context) error {
	if calibration.Collapsed(r.graph) == nil {
		return nil
	}
	labelled := slices.ContainsFunc(r.scoredSet.Fields(), func(f data.Field) bool { return f.Target && f.Integer })
	if r.recipe.FromScratch || !labelled && r.labelled() {
		calibration.Mark(r.graph, nil)
		return nil
	}
	return calibration.Review(ctx, r.Graph(), r.options.Distillation.Teacher, r.scoredSet, r.options.Threads)
}

// replace makes the trainer's graph a form of it that has other observers. Nodes that stay keep their
// identity and their tensors, which callers may hold.
func (t *Trainer) replace(g *graph.Graph) error {
	old := map[string]*graph.Node{}
	for _, n := range t.graph.Nodes {
		old[n.Name] = n
	}
	err := g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		kept := old[n.Name]
		if kept == nil || kept.Op != n.Op {
			return n, nil
		}
		if n.Value != nil && len(kept.Value.Floats) == len(n.Value.Floats) {
			copy(kept.Value.Floats, n.Value.Floats)
			n.Value = kept.Value
		}
		*kept = *n
		return kept, nil
	})
	if err != nil {
		return err
	}
	*t.graph = *g
	return t.start()
}
