package train

import (
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
)

// BinaryCrossEntropy is the mean loss of binary or multi-label classification. The output is taken as logits, unless the
// model ends in a sigmoid; then each term is capped at 100, as in PyTorch.
//
// The target has the output's shape, with values from 0 to 1 or Unlabeled, or holds class labels without axis 1.
func BinaryCrossEntropy() Loss {
	return Loss{name: binaryName, bind: newBinaryEntropy, classifies: true, entropic: true, binary: true}
}

const binaryName = "binary cross-entropy"

// binaryTargets reads a target as the probability of each value of an output.
type binaryTargets struct {
	pairing
	scores.Table
}

func newBinaryTargets(p pairing, loss string) (binaryTargets, error) {
	o := binaryTargets{p, scores.Table{Values: make([]float32, graph.Elements(p.output)), Classes: 1, Pixels: 1}}
	if p.labelsFit() && !p.sameShape() || !scores.Alone(p.output) {
		o.Classes, o.Pixels = p.output[1], graph.Elements(p.output[2:])
	}
	if !p.sameShape() && !p.labelsFit() {
		return o, fmt.Errorf("%s needs a target of the output's shape %v, or class labels without axis 1, not one of shape %v", loss, p.output, p.target)
	}
	return o, nil
}

func (o *binaryTargets) class(index int) int { return index / o.Pixels % o.Classes }

// read fills Values, and counts those that are not Unlabeled.
func (o *binaryTargets) read(target []float32) (counted int, _ error) {
	for i := range o.Values {
		if len(target) < len(o.Values) {
			label := target[i/(o.Classes*o.Pixels)*o.Pixels+i%o.Pixels]
			if err := scores.CheckLabel(label, o.Classes); err != nil {
				return 0, err
			}
			if o.Values[i] = min(label, 0); int(label) == o.class(i) {
				o.Values[i] = 1
			}
		} else if o.Values[i] = target[i]; o.teacher != nil {
			o.Values[i] = float32(o.teacher.kind.Probability(target[i]))
		} else if !(target[i] >= 0 && target[i] <= 1) && target[i] != Unlabeled {
			return 0, fmt.Errorf("the target %v is not between 0 and 1; leave it out with --ignore-label, or for a regression choose mean squared error", target[i])
		}
		if o.Values[i] != Unlabeled {
			counted++
		}
	}
	return counted, nil
}

type binaryEntropy struct {
	binaryTargets
	spans *spans
	// no weighs that answer, and yes the other for each class.
	no  float64
	yes []float64
}

func newBinaryEntropy(p pairing) (_ criterion, err error) {
	e := &binaryEntropy{no: 1, yes: p.classWeights}
	if e.binaryTargets, err = newBinaryTargets(p, binaryName); err != nil {
		return nil, err
	}
	switch {
	case e.yes == nil:
		e.yes = slices.Repeat([]float64{1}, e.Classes)
	case e.Classes == 1 && len(e.yes) == 2:
		e.no, e.yes = e.yes[0], e.yes[1:]
	}
	e.spans = newSpans(p.team, len(e.Values), lossSpan, e.run)
	return e.measure, checkClassWeights(e.yes, e.Classes)
}

func (e *binaryEntropy) measure(dy, y, target []float32, weight float32) (float64, error) {
	own, err := e.read(target)
	if err != nil {
		return 0, err
	}
	counted := e.group.Total(float64(own))
	if counted == 0 {
		return 0, nil
	}
	return e.spans.sum(dy, y, target, float64(weight)/counted) / counted, nil
}

func (e *binaryEntropy) run(s *spans, _, from, to int) (sum float64) {
	for i := from; i < to; i++ {
		if e.Values[i] == Unlabeled {
			continue
		}
		wanted, score := float64(e.Values[i])*(1-e.smoothing)+e.smoothing/2, float64(s.y[i])
		yes, no := e.yes[e.class(i)]*wanted, e.no*(1-wanted)
		if e.kind == scores.Logits {
			tail := math.Log1p(math.Exp(-math.Abs(score)))
			sum += yes*(tail+max(-score, 0)) + no*(tail+max(score, 0))
			s.dy[i] += float32(((yes+no)/(1+math.Exp(-max(score, leastLogit))) - yes) * s.slope)
			continue
		}
		p := min(max(score, 0), 1) // a quantized sigmoid may round to just beyond
		sum -= yes*max(math.Log(p), leastLog) + no*max(math.Log1p(-p), leastLog)
		s.dy[i] += float32((no*p - yes*(1-p)) / max(p*(1-p), leastVariance) * s.slope)
	}
	return sum
}

// PyTorch's bounds on the loss and the gradient of a probability that has rounded to 0 or 1.
const (
	leastLog      = -100
	leastVariance = 1e-12
)
