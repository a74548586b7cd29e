package train

import (
	"math"

	"github.com/qatkit/qatkit/engine/scores"
)

// Dice is one minus the mean Dice coefficient of the classes, (2·intersection + 1)/(predicted + target + 1), with the
// areas summed over the batch. It takes the targets of BinaryCrossEntropy. Logits go through a softmax if the target
// holds class labels, and otherwise through a sigmoid.
func Dice() Loss { return Loss{name: "Dice", bind: newDice, classifies: true, binary: true} }

type dice struct {
	binaryTargets
	predicted, logs, overlap, areas []float64
}

func newDice(p pairing) (criterion, error) {
	o, err := newBinaryTargets(p, "Dice")
	d := &dice{o, make([]float64, len(o.Values)), make([]float64, o.Classes), make([]float64, o.Classes), make([]float64, o.Classes)}
	return d.measure, err
}

// softmax fills dst with the probabilities of an output that chooses among classes.
func (d *dice) softmax(dst []float64, y []float32, kind scores.Kind) {
	for position := range d.Positions() {
		scores.Of(y, d.output).LogSoftmax(d.logs, position, kind, 1)
		for class, log := range d.logs {
			dst[d.Index(position, class)] = math.Exp(max(log, leastLogit))
		}
	}
}

func (d *dice) measure(dy, y, target []float32, weight float32) (loss float64, _ error) {
	if _, err := d.read(target); err != nil {
		return 0, err
	}
	if d.teacher != nil && d.Classes > 1 && d.teacher.kind == scores.Logits {
		d.softmax(d.predicted, target, scores.Logits)
		for i, p := range d.predicted {
			d.Values[i] = float32(p)
		}
	}
	exclusive := d.kind == scores.Logits && d.Classes > 1 && (d.teacher != nil || !d.sameShape())
	if exclusive {
		d.softmax(d.predicted, y, d.kind)
	}
	clear(d.overlap)
	clear(d.areas)
	for i, wanted := range d.Values {
		if !exclusive {
			d.predicted[i] = d.kind.Probability(max(y[i], leastLogit))
		}
		if wanted != Unlabeled {
			d.overlap[d.class(i)] += d.predicted[i] * float64(wanted)
			d.areas[d.class(i)] += d.predicted[i] + float64(wanted)
		}
	}
	d.group.Sum(d.overlap)
	d.group.Sum(d.areas)
	for class, area := range d.areas {
		d.overlap[class] = (2*d.overlap[class] + 1) / (area + 1)
		loss += (1 - d.overlap[class]) / float64(d.Classes)
	}
	d.backward(dy, exclusive, float64(weight)/float64(d.Classes))
	return loss / float64(d.group.Size()), nil
}

// backward expects measure to have replaced each overlap by its Dice coefficient.
func (d *dice) backward(dy []float32, exclusive bool, weight float64) {
	slopes := d.logs
	for position := range d.Positions() {
		var mean float64
		for class := range slopes {
			at := d.Index(position, class)
			if slopes[class] = 0; d.Values[at] != Unlabeled {
				slopes[class] = weight * (d.overlap[class] - 2*float64(d.Values[at])) / (d.areas[class] + 1)
			}
			mean += slopes[class] * d.predicted[at]
		}
		for class, slope := range slopes {
			at := d.Index(position, class)
			if p := d.predicted[at]; exclusive {
				slope = p * (slope - mean)
			} else if d.kind == scores.Logits {
				slope *= p * (1 - p)
			}
			dy[at] += float32(slope)
		}
	}
}
