package analyze

import (
	"errors"
	"fmt"
	"math"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
)

// tally accumulates the error of a model's outputs against the float model's, and their accuracy.
type tally []outputTally

type outputTally struct {
	OutputDifference
	scorer eval.Scorer
	// distance is the sum of the squared Hellinger distances at the labelled positions.
	distance float64
}

func newTally(float *graph.Graph) (t tally) {
	for _, out := range float.Outputs {
		t = append(t, outputTally{OutputDifference: OutputDifference{Name: out.Name}, scorer: eval.Scorer{Kind: scores.KindOf(out.Node), Binary: true, CountsOnly: true}})
	}
	return t
}

func (t tally) add(b *batch, got []data.Array, padding *eval.Padding) error {
	for i := range t {
		wanted, found, err := t[i].add(b.want[i], got[i], padding)
		if err != nil {
			return err
		}
		for _, target := range b.Targets {
			if target.Name == t[i].Name && target.Integer {
				_, labels := padding.Strip(b.want[i], target)
				if err := t[i].addLabels(labels, wanted, found); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// addLabels skips negative labels, and a target that does not have one label for each prediction.
func (o *outputTally) addLabels(target, want, got data.Array) error {
	expected, isClassifier := scores.ForLabels(want.Floats, want.Shape, target.Shape, o.scorer.Kind)
	if !isClassifier {
		return nil
	}
	found, _ := scores.ForLabels(got.Floats, got.Shape, target.Shape, o.scorer.Kind)
	o.scorer.Add(got, target)
	p, q := make([]float64, found.Classes), make([]float64, found.Classes)
	for i, label := range target.Floats {
		if scores.IsLabel(label, found.Classes) {
			expected.LogSoftmax(p, i, expected.Kind, 1)
			found.LogSoftmax(q, i, found.Kind, 1)
			o.distance += squaredHellinger(p, q)
		} else if label > 0 && len(got.Floats) > len(target.Floats) { // a single score may be a regression to integers
			return fmt.Errorf("the data has the label %v, but output %q has only %d classes, counted from 0", label, o.Name, found.Classes)
		}
	}
	return nil
}

// squaredHellinger takes logarithms, and is from 0 to 1. Unlike the error of logits, it ignores classes
// of negligible probability; unlike the Kullback-Leibler divergence, it lets no single sample
// outweigh the others.
func squaredHellinger(p, q []float64) (sum float64) {
	for class := range p {
		apart := math.Exp(p[class]/2) - math.Exp(q[class]/2)
		sum += apart * apart / 2
	}
	if math.IsNaN(sum) {
		return 1
	}
	return sum
}

func (t tally) point(bytes int64, byValues bool) (Point, error) {
	var noise, squares, outputs float64
	var labels, correct int
	for _, o := range t {
		score, _ := o.scorer.Result()
		labels, correct = labels+score.Labels, correct+score.Correct
		if o.signal == 0 {
			continue
		}
		noise, outputs = noise+o.noise/o.signal, outputs+1
		if score.Labels > 0 && !byValues {
			squares += o.distance / float64(score.Labels)
		} else {
			squares += o.noise / o.signal
		}
	}
	if outputs == 0 {
		return Point{}, errors.New("the float model gives only zeros on this data, so there is no error to measure")
	}
	p := Point{Bytes: bytes, Error: math.Sqrt(squares / outputs), SNR: Decibels(-10 * math.Log10(noise/outputs))}
	if labels > 0 {
		p.Accuracy = new(float64(correct) / float64(labels))
	}
	return p, nil
}
