package qat

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/eval/misfit"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/internal/progress"
	"github.com/qatkit/qatkit/preprocess"
)

// Evaluation holds a model's metrics on a set.
type Evaluation struct {
	Samples int `json:"samples"`
	// Outputs has a score for each output that has a target, in the model's order.
	Outputs []eval.Score `json:"outputs"`
	// Details has the task-specific metrics of the same outputs.
	Details []eval.Detail `json:"details"`
}

// Accuracy gives the top-1 accuracy over the labels of all outputs, or 0 without any.
func (e *Evaluation) Accuracy() float64 {
	correct, labels := 0, 0
	for _, s := range e.Outputs {
		correct, labels = correct+s.Correct, labels+s.Labels
	}
	return float64(correct) / float64(max(labels, 1))
}

// MAP gives COCO's mean average precision of a detector, from 0 to 1, or 0 if the data had no boxes.
func (e *Evaluation) MAP() float64 {
	if len(e.Details) == 0 || e.Details[0].MAP == nil {
		return 0
	}
	return *e.Details[0].MAP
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
	scorers := scorersFor(set, g)
	detector, err := checkTargets(set, g, len(scorers))
	if err != nil {
		return nil, err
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
	for batch, err := range eval.Batches(set, eval.Indices(set.Len()), size) {
		if err != nil {
			return nil, err
		}
		if err := scoreBatch(ctx, r, padding, detector, batch, scorers); err != nil {
			return nil, fmt.Errorf("evaluation, after %d samples: %w", e.Samples, err)
		}
		e.Samples += batch.Len()
		bar.Set(e.Samples, "")
	}
	for _, scorer := range scorers {
		score, detail := scorer.Result()
		e.Outputs, e.Details = append(e.Outputs, score), append(e.Details, detail)
	}
	return e, nil
}

// checkTargets gives the layout of the model if the set has boxes, which are then its first target.
func checkTargets(set data.Set, g *graph.Graph, targets int) (*detect.Table, error) {
	switch detects := detect.LayoutIn(g.Meta) != ""; {
	case targets == 0 && detects:
		return nil, errors.New("the data has no boxes; give YOLO's data.yaml, its folders images and labels, or COCO's JSON")
	case targets == 0:
		return nil, errors.New("the data has no targets; name them y, or after the outputs of the model, or for a detector give --boxes")
	case !data.HasBoxes(set):
		return nil, nil
	case !detects:
		return nil, fmt.Errorf("the data has boxes, but %w", infer.ErrNotDetector)
	}
	if _, err := eval.Classes(set, g); err != nil {
		return nil, err
	}
	return detect.Of(g)
}

// scorersFor gives a scorer for each target of a matched set.
func scorersFor(set data.Set, g *graph.Graph) (scorers []*eval.Scorer) {
	for _, field := range set.Fields() {
		if !field.Target {
			continue
		}
		if field.Name == g.Outputs[0].Name && field.Classes == nil {
			field.Classes, _ = preprocess.Classes(g) // without them the classes are numbered
		}
		scorers = append(scorers, eval.NewScorer(g, field))
	}
	return scorers
}

func scoreBatch(ctx context.Context, r *eval.Runner, padding *eval.Padding, detector *detect.Table, batch *data.Batch, scorers []*eval.Scorer) error {
	outputs, err := r.Run(ctx, batch.Inputs)
	if err = cmp.Or(err, padding.Find(ctx, batch.Inputs)); err != nil {
		return err
	}
	if detector != nil {
		scenes, err := eval.Scenes(detector.Detector, outputs, batch.Boxes)
		for _, scene := range scenes {
			scorers[0].AddScene(scene)
		}
		if err != nil {
			return err
		}
		scorers = scorers[1:]
	}
	for i, scorer := range scorers {
		output, target := padding.Strip(outputs[eval.OutputIndex(r.Graph, scorer.Target.Name)], batch.Targets[i])
		if err := eval.Check(output, target); err != nil {
			return fmt.Errorf("output %q: %w", scorer.Target.Name, err)
		}
		scorer.Add(output, target)
	}
	return nil
}
