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

// tally adds up the quality of a model's outputs.
type tally []outputTally

type outputTally struct {
	OutputDifference
	kind            scores.Kind
	labels, correct int
	// distance is the sum of squared Hellinger distances, if the output has labels.
	distance float64
}

func newTally(float *graph.Graph) (t tally) {
	for _, out := range float.Outputs {
		t = append(t, outputTally{OutputDifference: OutputDifference{Name: out.Name}, kind: scores.KindOf(out.Node)})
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
				if err := t[i].addLabels(labels, &wanted, &found); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// addLabels leaves out negative labels, and integers that are not one for each prediction.
func (o *outputTally) addLabels(target data.Array, want, got *data.Array) error {
	expected, found := scores.Of(want.Floats, want.Shape), scores.Of(got.Floats, got.Shape)
	if found.Positions() != len(target.Floats) {
		return nil
	}
	classes := found.Classes
	p, q := make([]float64, classes), make([]float64, classes)
	for i, label := range target.Floats {
		if label >= float32(classes) {
			return fmt.Errorf("the data has the label %v, but output %q has only %d classes, counted from 0", label, o.Name, classes)
		}
		if label < 0 {
			continue
		}
		if o.labels++; int(label) == found.Best(i) {
			o.correct++
		}
		expected.LogSoftmax(p, i, o.kind, 1)
		found.LogSoftmax(q, i, o.kind, 1)
		o.distance += squaredHellinger(p, q)
	}
	return nil
}

// squaredHellinger takes logarithms, and is from 0 to 1. Unlike the error of logits, it ignores classes
// that are out of the running; unlike the Kullback-Leibler divergence, it lets no single sample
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
		labels, correct = labels+o.labels, correct+o.correct
		if o.signal == 0 {
			continue
		}
		noise, outputs = noise+o.noise/o.signal, outputs+1
		if o.labels > 0 && !byValues {
			squares += o.distance / float64(o.labels)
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
