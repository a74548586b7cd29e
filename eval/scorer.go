package eval

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// Score holds the main metrics of one output.
type Score struct {
	Name string `json:"name"`
	// Labels counts the samples, or pixels, that have a label, and Correct those whose label has the
	// highest score. Of equal scores, the first wins.
	Labels  int `json:"labels"`
	Correct int `json:"correct"`
	// Accuracy is Correct/Labels, and Top5 the fraction of labels among the five highest scores.
	Accuracy float64 `json:"accuracy"`
	Top5     float64 `json:"top5"`
	// CrossEntropy takes the scores as logits, unless the model ends in a softmax or a sigmoid.
	CrossEntropy float64 `json:"cross_entropy"`
	// MeanSquaredError is set for a target of the output's own shape.
	MeanSquaredError float64 `json:"mean_squared_error"`
}

// Detail holds the metrics that apply to an output's task, and leaves the others empty.
type Detail struct {
	Name string `json:"name"`
	// Classes is set if the target has labels.
	Classes []ClassScore `json:"classes,omitempty"`
	// Confusion has a row for each label and a column for each predicted class. A multi-label output
	// has none, nor has one of more than 256 classes.
	Confusion [][]int `json:"confusion,omitempty"`
	// MeanF1 and, for a mask, MeanIoU are means over the classes that occur among the labels or the predictions.
	MeanF1  *float64 `json:"mean_f1,omitempty"`
	MeanIoU *float64 `json:"mean_iou,omitempty"`
	// MeanAbsoluteError is set for any other target, and PSNR if that is an image: the mean over the samples, in dB, of at most 100 each.
	MeanAbsoluteError *float64 `json:"mean_absolute_error,omitempty"`
	PSNR              *float64 `json:"psnr,omitempty"`
	// MAP is set for boxes: COCO's mean average precision, from 0 to 1. MAP50 is that at an IoU of 0.5 alone.
	MAP   *float64 `json:"map,omitempty"`
	MAP50 *float64 `json:"map50,omitempty"`
}

// Scorer accumulates the metrics of one output over batches. The shape of the target chooses the task:
//
//   - Without the output's class axis, which is axis 1 or else the last, it holds class labels.
//   - With a value for each of the output's it is a regression, and if Binary is set also a binary label for each score.
//
// The zero value scores logits. A detector is scored by AddScene instead.
type Scorer struct {
	Kind scores.Kind
	// Target describes the target. Only Result reads it.
	Target data.Field
	// Binary reads the targets 0 and 1 as labels. Result ignores them if other values occur too.
	Binary bool
	// CountsOnly skips all metrics but the Counts, which is much faster.
	CountsOnly bool

	// Counts has an entry for each class. A binary output has two for each score: negative, then positive.
	Counts
	// SampleAccuracies has one for each sample with labels. A test of significance needs them, since pixels are not independent.
	SampleAccuracies []float64
	// Confidence sums the probabilities of the predicted classes, and Likelihood those of the labels.
	Confidence, Likelihood float64

	classification
	regression
	detection
}

// NewScorer gives the Scorer for the output that a target of a matched set is named after.
func NewScorer(g *graph.Graph, target data.Field) *Scorer {
	kind := scores.KindOf(g.Outputs[OutputIndex(g, target.Name)].Node)
	return &Scorer{Kind: kind, Target: target, Binary: target.Peak == 0 && (target.Integer || kind == scores.Independent)}
}

// Add scores a batch of floats, with the samples on axis 0. It skips a target whose shape fits no task, and each label that is not
// a class, such as scores.Unlabeled. Use Check to refuse those.
func (s *Scorer) Add(output, target data.Array) {
	if len(output.Floats) == len(target.Floats) {
		if s.Binary {
			s.addBinary(output, target)
		}
		if !s.CountsOnly && len(target.Floats) > 0 {
			s.addValues(output, target, s.Binary && !s.soft)
		}
	} else if choices, fit := scores.ForLabels(output.Floats, output.Shape, target.Shape, s.Kind); fit {
		s.addLabels(choices, target, 1, 1)
	}
}

// Check reports what Add would skip in a batch, apart from scores.Unlabeled, and values that are not finite.
func Check(output, target data.Array) error {
	shape, labels := scores.Labelled(output.Shape, target.Shape)
	switch sameShape := slices.Equal(geometry.Squeezed(shape), geometry.Squeezed(labels)); {
	case slices.ContainsFunc(output.Floats, notFinite):
		return errors.New("it holds NaN or an infinity")
	case sameShape && slices.ContainsFunc(target.Floats, notFinite):
		return errors.New("its target holds NaN or an infinity")
	case sameShape:
		return nil
	case !scores.LabelsFit(shape, labels):
		return fmt.Errorf("it has the shape %v, so its target of shape %v holds neither its values nor labels for axis 1", output.Shape, target.Shape)
	}
	for _, label := range target.Floats {
		if err := scores.CheckLabel(label, shape[1]); err != nil {
			return err
		}
	}
	return nil
}

// Result gives the metrics so far. With CountsOnly, those that do not follow from the Counts are 0.
func (s *Scorer) Result() (Score, Detail) {
	score, detail := Score{Name: s.Target.Name}, Detail{Name: s.Target.Name}
	score.MeanSquaredError = s.mean(s.squared)
	switch {
	case s.Target.Boxes || s.boxes != nil:
		s.reportBoxes(&detail)
	case s.Total.Labels > 0 && !s.soft:
		s.reportClasses(&score, &detail)
	default:
		detail.MeanAbsoluteError, detail.PSNR = new(s.mean(s.absolute)), s.psnr(s.Target)
	}
	return score, detail
}

func notFinite(v float32) bool { return v-v != 0 }
