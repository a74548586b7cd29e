package qat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/eval/misfit"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/progress"
	"github.com/qatkit/qatkit/preprocess"
)

// Evaluation is how well a model does on a set.
type Evaluation struct {
	Samples int `json:"samples"`
	// Outputs has a score for each output that has a target, in the model's order.
	Outputs []Score `json:"outputs"`
	// Details has more on each of those.
	Details []Detail `json:"details"`
}

// Accuracy gives the share of the labels of all outputs that the model got right, or 0 without any.
func (e *Evaluation) Accuracy() float64 {
	correct, labels := 0, 0
	for _, s := range e.Outputs {
		correct, labels = correct+s.Correct, labels+s.Labels
	}
	return float64(correct) / float64(max(labels, 1))
}

// Evaluate scores a model of any stage on a set with targets, and changes nothing. It runs the model
// as it would be shipped: float layers in float, and quantized ones in integers. Padded positions do not count.
// A set that is far from the range of the model's calibration is a data.ErrMisfit.
func Evaluate(ctx context.Context, model any, set data.Set, options ...Option) (*Evaluation, error) {
	g, s, err := begin(evaluateCall, model, options)
	if err != nil {
		return nil, err
	}
	set, size, err := eval.Match(set, g, s.batch)
	if err != nil {
		return nil, err
	}
	if set, err = eval.Labels(set, g, func(string) bool { return true }); err != nil {
		return nil, err
	}
	tallies := talliesFor(set, g)
	if len(tallies) == 0 {
		return nil, errors.New("the data has no targets; name them y, or after the outputs of the model")
	}
	r, err := eval.New(g, s.threads)
	if err != nil {
		return nil, err
	}
	padding, err := eval.NewPadding(r.Graph)
	if err == nil && !s.force {
		err = misfit.CheckRanges(ctx, g, set, size)
	}
	if err != nil {
		return nil, err
	}
	bar := progress.New(s.progress, "evaluate", set.Len())
	defer bar.Close()
	e := &Evaluation{}
	for batch, err := range eval.Batches(set, eval.Count(set.Len()), size) {
		if err != nil {
			return nil, err
		}
		if err := scoreBatch(ctx, r, padding, batch, tallies); err != nil {
			return nil, fmt.Errorf("evaluation, after %d samples: %w", e.Samples, err)
		}
		e.Samples += batch.Len()
		bar.Set(e.Samples, "")
	}
	for _, t := range tallies {
		score, detail := t.score()
		e.Outputs, e.Details = append(e.Outputs, score), append(e.Details, detail)
	}
	return e, nil
}

// talliesFor gives a tally for each target of a matched set.
func talliesFor(set data.Set, g *graph.Graph) []*tally {
	var tallies []*tally
	for _, field := range set.Fields() {
		if field.Target {
			i := slices.IndexFunc(g.Outputs, func(out graph.Output) bool { return out.Name == field.Name })
			t := &tally{name: field.Name, output: i, kind: scores.KindOf(g.Outputs[i].Node), field: field, classes: field.Classes}
			if t.binary = field.Peak == 0 && (field.Integer || t.kind == scores.Independent); i == 0 && t.classes == nil {
				t.classes, _ = preprocess.Classes(g) // without them the classes are numbered
			}
			tallies = append(tallies, t)
		}
	}
	return tallies
}

func scoreBatch(ctx context.Context, r *eval.Runner, padding *eval.Padding, batch *data.Batch, tallies []*tally) error {
	outputs, err := r.Run(ctx, batch.Inputs)
	if err = cmp.Or(err, padding.Find(ctx, batch.Inputs)); err != nil {
		return err
	}
	for i, t := range tallies {
		if err := t.add(padding.Strip(outputs[t.output], batch.Targets[i])); err != nil {
			return fmt.Errorf("output %q: %w", t.name, err)
		}
	}
	return nil
}
