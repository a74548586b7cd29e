package analyze

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// agreement reads an output as decisions, among classes or between yes and no, and counts those that another model keeps.
type agreement struct {
	kind scores.Kind
	// certain is set if the output is known to hold scores. Otherwise it may be features, which only look like them.
	certain bool
	// By class: the reference's decisions, the other's, those that they share, and those of which the reference is sure.
	wanted, found, shared, sure []int
	// Of the labels, if there are any, the reference and the other model get so many.
	wantedRight, foundRight int
}

const (
	// sureOf is the probability of a decision that is not a near tie.
	sureOf = 0.7
	// leastAnswers are needed to speak of a share of them.
	leastAnswers = 5
)

// choices reads an output with a decision for each sample or pixel, if it has one. Without labels, the classes are on
// the shorter of the second and the last axis. Logits with several of those could as well be boxes, and decide nothing.
func (a *agreement) choices(y *data.Array, labels *data.Array) (scores.Choices, bool) {
	last := len(y.Shape) - 1
	switch {
	case labels != nil:
		return scores.ForLabels(y.Floats, y.Shape, labels.Shape, a.kind)
	case a.kind == scores.Independent || scores.Alone(y.Shape) || y.Shape[last] == 1 && last == 2:
		return scores.ForLabels(y.Floats, []int{len(y.Floats)}, []int{len(y.Floats)}, a.kind)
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
	if a.certain = a.certain || labels != nil; a.wanted == nil {
		a.wanted, a.found, a.shared, a.sure = make([]int, wanted.Classes), make([]int, wanted.Classes), make([]int, wanted.Classes), make([]int, wanted.Classes)
	}
	if wanted.Classes != len(a.wanted) {
		return
	}
	logs := make([]float64, wanted.Classes)
	for position := range wanted.Positions() {
		w, f := wanted.Best(position), found.Best(position)
		a.wanted[w]++
		a.found[f]++
		if w == f {
			a.shared[w]++
		}
		if a.certain && a.sure[w] < leastAnswers {
			if wanted.LogSoftmax(logs, position, wanted.Kind, 1); logs[w] >= math.Log(sureOf) {
				a.sure[w]++
			}
		}
		if labels != nil && float32(w) == labels.Floats[position] {
			a.wantedRight++
		}
		if labels != nil && float32(f) == labels.Floats[position] {
			a.foundRight++
		}
	}
}

// kept gives the share of the decisions that are kept, as an F1 score. A class that has most of them is the
// background, and does not count if others occur. It also reports whether the share can speak against the model.
func (a *agreement) kept() (share float64, telling bool) {
	if a.wanted == nil {
		return 0, false
	}
	sum := func(counts []int, but int) (total int) {
		for class, count := range counts {
			if class != but {
				total += count
			}
		}
		return total
	}
	background := slices.Index(a.wanted, slices.Max(a.wanted))
	if others := sum(a.wanted, background); others >= a.wanted[background] || others < leastAnswers {
		background = -1
	}
	share = 2 * float64(sum(a.shared, background)) / float64(max(sum(a.wanted, background)+sum(a.found, background), 1))
	if a.wantedRight >= leastAnswers && a.foundRight >= a.wantedRight { // a trained model may differ by being better
		share = 1
	} else if background < 0 && a.wantedRight >= leastAnswers {
		share = max(share, float64(a.foundRight)/float64(a.wantedRight))
	}
	return share, sum(a.sure, background) >= leastAnswers
}
