package analyze

import (
	"math"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// agreement reads an output as predictions, of a class or of yes or no, and counts those that another model keeps.
type agreement struct {
	kind scores.Kind
	// certain is set if the output is known to hold scores. Otherwise it may be features, which only look like them.
	certain bool
	// counts takes the reference's predictions as the labels of the other model.
	counts eval.Counts
	// confident counts, by class, the reference's predictions that have at least minConfidence.
	confident []int
	// reference and other score each model on the true labels, if the data has any.
	reference, other eval.Scorer
}

const (
	// minConfidence is the probability of a prediction that is not a near tie.
	minConfidence = 0.7
	// minPredictions are needed for a fraction of them to mean anything.
	minPredictions = 5
)

// choices reads an output with a prediction for each sample or pixel, if it has one. Without labels, the classes are on
// the shorter of the second and the last axis. Logits with several of those could as well be boxes, and predict nothing.
func (a *agreement) choices(y *data.Array, labels *data.Array) (scores.Choices, bool) {
	last := len(y.Shape) - 1
	switch {
	case labels != nil:
		return scores.ForLabels(y.Floats, y.Shape, labels.Shape, a.kind)
	case a.kind == scores.Independent || scores.Alone(y.Shape) || y.Shape[last] == 1 && last == 2:
		return scores.Binary(y.Floats, a.kind), true
	case !a.certain && len(geometry.Squeezed(y.Shape[1:])) > 1:
		return scores.Choices{}, false
	case y.Shape[last] < y.Shape[1] && y.Shape[last] > 1 && (last == 2 || y.Shape[last] != y.Shape[last-1]):
		return scores.Choices{Table: scores.Table{Values: y.Floats, Classes: y.Shape[last], Pixels: 1}, Kind: a.kind}, true
	}
	return scores.Choices{Table: scores.Of(y.Floats, y.Shape), Kind: a.kind}, true
}

// add takes labels, unless they are nil.
func (a *agreement) add(want, got, labels *data.Array) {
	wanted, is := a.choices(want, labels)
	if !is {
		labels = nil
		if wanted, is = a.choices(want, nil); !is {
			return
		}
	}
	found, _ := a.choices(got, labels)
	if a.certain = a.certain || labels != nil; a.confident == nil {
		scorer := eval.Scorer{Kind: a.kind, Binary: true, CountsOnly: true}
		a.confident, a.reference, a.other = make([]int, wanted.Classes), scorer, scorer
	}
	if wanted.Classes != len(a.confident) {
		return
	}
	logs := make([]float64, wanted.Classes)
	for position := range wanted.Positions() {
		class := wanted.Best(position)
		a.counts.Record(class, found.Best(position), wanted.Classes)
		if a.certain && a.confident[class] < minPredictions {
			if wanted.LogSoftmax(logs, position, wanted.Kind, 1); logs[class] >= math.Log(minConfidence) {
				a.confident[class]++
			}
		}
	}
	if labels != nil {
		a.reference.Add(*want, *labels)
		a.other.Add(*got, *labels)
	}
}

// kept gives the fraction of the predictions that are kept, as an F1 score. A class that has most of them is the
// background, and does not count if others occur. It also reports whether enough are confident to count against the model.
func (a *agreement) kept() (share float64, telling bool) {
	if a.counts.Classes == nil {
		return 0, false
	}
	total, confident := a.counts.Total, 0
	for class, n := range a.counts.Classes {
		if others := a.counts.Total.Labels - n.Labels; others < n.Labels && others >= minPredictions {
			total = eval.Count{Labels: others, Predicted: total.Predicted - n.Predicted, Correct: total.Correct - n.Correct}
		} else {
			confident += a.confident[class]
		}
	}
	share = total.F1()
	if a.reference.Total.Correct >= minPredictions && a.other.Total.Correct >= a.reference.Total.Correct { // a trained model may differ by being better
		share = 1
	} else if noBackground := total == a.counts.Total; noBackground && a.reference.Total.Correct >= minPredictions {
		share = max(share, float64(a.other.Total.Correct)/float64(a.reference.Total.Correct))
	}
	return share, confident >= minPredictions
}
