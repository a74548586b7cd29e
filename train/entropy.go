package train

import (
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
)

// Unlabeled (−100) is the label that losses and accuracy ignore, like PyTorch's ignore_index.
const Unlabeled = scores.Unlabeled

// CrossEntropy is the mean cross-entropy over the classes on axis 1, or on the last axis if only that fits the labels.
//
// The target holds labels without that axis, or probabilities with it. The output is taken as logits, unless the model
// ends in a softmax.
func CrossEntropy() Loss {
	return Loss{name: "cross-entropy", bind: newEntropy, classifies: true, entropic: true}
}

// leastLogit keeps gradients from being subnormal numbers, on which every kernel is slow.
const leastLogit = -46

// entropy works on positions: the samples, times the pixels if there are spatial axes.
type entropy struct {
	pairing
	classes, pixels, positions int
	temperature                float64
	spans                      *spans
	// rows holds two distributions for each thread.
	rows [][]float64
}

func newEntropy(p pairing) (criterion, error) {
	if len(p.output) < 2 || p.output[1] < 2 {
		return nil, fmt.Errorf("cross-entropy needs two classes or more on axis 1, but the output has shape %v; "+
			"for yes or no use binary cross-entropy, and for a regression mean squared error", p.output)
	}
	if p.labels && !p.labelsFit() || !p.labels && !p.sameShape() {
		return nil, fmt.Errorf("cross-entropy needs integer labels of shape %v or float probabilities of shape %v, not a target of shape %v",
			slices.Delete(slices.Clone(p.output), 1, 2), p.output, p.target)
	}
	e := &entropy{pairing: p, classes: p.output[1], pixels: graph.Elements(p.output[2:]), temperature: 1}
	if p.teacher != nil {
		e.temperature = p.teacher.temperature
	}
	e.positions = p.output[0] * e.pixels
	e.spans = newSpans(p.team, e.positions, max(lossSpan/4/e.classes, 1), e.run)
	for range p.team.Threads() {
		e.rows = append(e.rows, make([]float64, 2*e.classes))
	}
	return e.measure, checkClassWeights(p.classWeights, e.classes)
}

func (e *entropy) measure(dy, y, target []float32, weight float32) (float64, error) {
	counted := float64(e.positions)
	if e.labels {
		counted = 0
		for _, label := range target {
			if err := scores.CheckLabel(label, e.classes); err != nil {
				return 0, err
			}
			if label != Unlabeled {
				counted += e.weightOf(int(label))
			}
		}
	}
	if counted = e.group.Total(counted); counted == 0 {
		return 0, nil
	}
	// Scaling by the square of the temperature keeps the size of the gradient.
	return e.spans.sum(dy, y, target, float64(weight)*e.temperature/counted) * e.temperature * e.temperature / counted, nil
}

func (e *entropy) weightOf(class int) float64 {
	if e.classWeights == nil {
		return 1
	}
	return e.classWeights[class]
}

func (e *entropy) run(s *spans, thread, from, to int) (sum float64) {
	predicted, wanted := e.rows[thread][:e.classes], e.rows[thread][e.classes:]
	for position := from; position < to; position++ {
		if e.labels && s.target[position] == Unlabeled {
			continue
		}
		first := position/e.pixels*e.classes*e.pixels + position%e.pixels
		sum -= e.want(wanted, s.target, position, first)
		for class := 0; (e.smoothing > 0 || e.classWeights != nil) && class < e.classes; class++ {
			wanted[class] = e.weightOf(class) * (wanted[class]*(1-e.smoothing) + e.smoothing/float64(e.classes))
		}
		scores.Of(s.y, e.output).LogSoftmax(predicted, position, e.kind, e.temperature)
		mass := total(wanted)
		for class, logProbability := range predicted {
			if wanted[class] != 0 {
				sum -= wanted[class] * logProbability
			}
			at := first + class*e.pixels
			gradient := (mass*math.Exp(max(logProbability, leastLogit)) - wanted[class]) * s.slope
			if e.kind == scores.Probabilities {
				gradient /= max(float64(s.y[at]), scores.LeastProbability)
			}
			s.dy[at] += float32(gradient)
		}
	}
	return sum
}

// want fills in the distribution of the target. For a teacher's it gives the entropy, so that the
// loss is a divergence and reaches zero.
func (e *entropy) want(wanted []float64, target []float32, position, first int) (floor float64) {
	switch {
	case e.labels:
		clear(wanted)
		wanted[int(target[position])] = 1
	case e.teacher != nil:
		scores.Of(target, e.output).LogSoftmax(wanted, position, e.teacher.kind, e.temperature)
		for class, logProbability := range wanted {
			wanted[class] = math.Exp(logProbability)
			floor -= wanted[class] * logProbability
		}
	default:
		for class := range wanted {
			wanted[class] = float64(target[first+class*e.pixels])
		}
	}
	return floor
}
