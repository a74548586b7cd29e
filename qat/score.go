package qat

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/train"
)

// Score is how close one output comes to its target. Integer targets that lack the output's axis 1
// are class labels. A target of the output's own shape has a MeanSquaredError, and labels too if it holds
// only yes and no, as the integers 1 and 0 or for a sigmoid.
type Score struct {
	Name string `json:"name"`
	// Labels counts the samples, or pixels, that have a label. For Correct of them, its class has the
	// highest score; of equal scores, the first wins.
	Labels  int `json:"labels"`
	Correct int `json:"correct"`
	// Accuracy is Correct/Labels, and Top5 the share of labels among the five highest scores.
	Accuracy float64 `json:"accuracy"`
	Top5     float64 `json:"top5"`
	// CrossEntropy takes the scores as logits, unless the model ends in a softmax.
	CrossEntropy     float64 `json:"cross_entropy"`
	MeanSquaredError float64 `json:"mean_squared_error"`
}

// tally sums up one output over the batches.
type tally struct {
	name   string
	output int
	kind   scores.Kind

	labels, correct, top5 int
	entropy, squares      float64
	elements              int64
	distances             float64

	field   data.Field
	classes []string
	counts  classCounts
	// binary holds for as long as a target of the output's shape has been only yes and no.
	binary  bool
	picture pictureTally
}

func (t *tally) add(y, target data.Array) error {
	if slices.ContainsFunc(y.Floats, notFinite) {
		return errors.New("it holds NaN or an infinity")
	}
	if rows, labels := scores.Labelled(y.Shape, target.Shape); len(rows) < len(y.Shape) {
		y.Shape, target.Shape, t.counts.mask = rows, labels, true
	}
	switch {
	case slices.Equal(geometry.Squeezed(y.Shape), geometry.Squeezed(target.Shape)):
		return t.addValues(y, target)
	case !scores.LabelsFit(y.Shape, target.Shape):
		return fmt.Errorf("it has the shape %v, so its target of shape %v holds neither its values nor labels for axis 1", y.Shape, target.Shape)
	}
	return t.addLabels(y, target.Floats)
}

func (t *tally) addValues(y, target data.Array) error {
	if slices.ContainsFunc(target.Floats, notFinite) {
		return errors.New("its target holds NaN or an infinity")
	}
	table := scores.Table{Classes: 1, Pixels: len(y.Floats) / target.Shape[0]}
	if !scores.Alone(y.Shape) {
		table = scores.Of(y.Floats, y.Shape)
	}
	for i, v := range y.Floats {
		wanted := target.Floats[i]
		if wanted == train.Unlabeled && t.binary {
			continue
		}
		d := float64(v) - float64(wanted)
		t.squares, t.distances, t.elements = t.squares+d*d, t.distances+math.Abs(d), t.elements+1
		if t.binary = t.binary && (wanted == 0 || wanted == 1); t.binary {
			t.counts.addAnswer(table, i, t.kind.Yes(v), wanted == 1)
			t.entropy -= math.Log(max(math.Abs(1-float64(wanted)-t.kind.Probability(v)), scores.LeastProbability))
		}
	}
	t.picture.add(y, target)
	return nil
}

func (t *tally) addLabels(y data.Array, labels []float32) error {
	table := scores.Table{Values: y.Floats, Classes: y.Shape[1], Pixels: graph.Elements(y.Shape[2:])}
	logs := make([]float64, table.Classes)
	for position, label := range labels {
		if label == train.Unlabeled {
			continue
		}
		if err := scores.CheckLabel(label, table.Classes); err != nil {
			return err
		}
		t.counts.addLabel(table, int(label), table.Best(position))
		ahead := table.Rank(position, int(label))
		table.LogSoftmax(logs, position, t.kind, 1)
		t.labels, t.entropy = t.labels+1, t.entropy-logs[int(label)]
		t.correct, t.top5 = t.correct+1-min(ahead, 1), t.top5+1-min(ahead/5, 1)
	}
	return nil
}

func (t *tally) score() (Score, Detail) {
	if t.binary && t.elements > 0 {
		t.labels, t.correct, t.top5 = t.counts.answers, t.counts.right, t.counts.answers
	}
	labels := float64(max(t.labels, 1))
	s := Score{
		Name: t.name, Labels: t.labels, Correct: t.correct,
		Accuracy: float64(t.correct) / labels, Top5: float64(t.top5) / labels,
		CrossEntropy: t.entropy / labels, MeanSquaredError: t.squares / float64(max(t.elements, 1)),
	}
	if t.labels > 0 {
		return s, t.counts.detail(t.name, t.classes)
	}
	s.CrossEntropy = 0
	return s, Detail{Name: t.name, MeanAbsoluteError: new(t.distances / float64(max(t.elements, 1))), PSNR: t.picture.psnr(t.field)}
}

func notFinite(v float32) bool { return v-v != 0 }
