package misfit

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
)

// answers is how a model does on the class labels of a probe.
type answers struct {
	// right holds the share of each sample's labels that it got.
	right []float64
	// labelled and chosen count the labels and the model's choices, by class.
	labelled, chosen []float64
	// confidence is the sum of the probabilities of its choices, and credit that of the probabilities of the labels.
	confidence, credit, labels float64
}

// ownAnswers gives those of the float model on the data as it is, if the probe has targets. It runs the model only once.
func (p *Probe) ownAnswers(ctx context.Context) (_ answers, err error) {
	if p.float != nil || p.batches == nil || len(p.batches[0].Targets) == 0 {
		return p.own, nil
	}
	if p.float, err = eval.Float(p.model, p.threads); err == nil {
		p.own, err = p.answer(ctx, nil)
	}
	return p.own, err
}

func (p *Probe) answer(ctx context.Context, change *rescaling) (a answers, err error) {
	r := p.float
	err = p.each(ctx, r, change, func(b *data.Batch, outputs []data.Array) {
		for _, target := range b.Targets {
			at := slices.IndexFunc(r.Graph.Outputs, func(out graph.Output) bool { return out.Name == target.Name })
			if table, is := scores.ForLabels(outputs[at].Floats, outputs[at].Shape, target.Shape, scores.KindOf(r.Graph.Outputs[at].Node)); is && target.Integer {
				a.add(table, target.Floats, b.Len())
				return
			}
		}
	})
	return a, err
}

func (a *answers) add(table scores.Choices, labels []float32, samples int) {
	if a.labelled == nil {
		a.labelled, a.chosen = make([]float64, table.Classes), make([]float64, table.Classes)
	}
	logs, each := make([]float64, table.Classes), len(labels)/samples
	for sample := range samples {
		var right, count float64
		for position := sample * each; position < (sample+1)*each; position++ {
			if !scores.IsLabel(labels[position], table.Classes) {
				continue
			}
			label, best := int(labels[position]), table.Best(position)
			if count++; label == best {
				right++
			}
			table.LogSoftmax(logs, position, table.Kind, 1)
			a.labelled[label]++
			a.chosen[best]++
			a.confidence, a.credit = a.confidence+math.Exp(logs[best]), a.credit+math.Exp(logs[label])
		}
		if a.labels += count; count > 0 {
			a.right = append(a.right, right/count)
		}
	}
}

func (a *answers) accuracy() (mean float64) {
	for _, right := range a.right {
		mean += right / float64(len(a.right))
	}
	return mean
}

// chance is the accuracy of choices that are as frequent as the model's, but have nothing to do with the labels.
func (a *answers) chance() (share float64) {
	for class, count := range a.labelled {
		share += count * a.chosen[class] / (a.labels * a.labels)
	}
	return share
}

// skilled reports whether the model gets at least halfway from chance to perfection, and is sure of that. An
// untrained one may be right by luck, but is not sure.
func (a *answers) skilled() bool {
	return a.labels > 0 && min(a.accuracy(), a.credit/a.labels+0.1) >= (1+a.chance())/2
}

const (
	// leastLabelled samples are needed to speak of chance.
	leastLabelled = 20
	// A model that is near chance gains at most this share of what chance leaves, or three standard errors. It must
	// also overrate itself by overrated, as an untrained one does not.
	nearChance, overrated = 0.1, 0.2
	// Another scaling is better if it gains leastGain of the labels, and three standard errors.
	leastGain = 0.1
)

func (a *answers) nearChance() bool {
	count, chance := float64(len(a.right)), a.chance()
	return count >= leastLabelled && a.confidence/a.labels-a.accuracy() >= overrated &&
		a.accuracy() <= chance+max(nearChance*(1-chance), 3*math.Sqrt(chance*(1-chance)/count))
}

// varied reports whether the model chooses about as many classes as the labels have. Random weights favour a few.
func (a *answers) varied() bool {
	var labelled, chosen float64
	for class, count := range a.labelled {
		labelled, chosen = labelled+count*count, chosen+a.chosen[class]*a.chosen[class]
	}
	return labelled >= 0.75*chosen
}

func (a *answers) beats(other answers) bool {
	var squares float64
	for i, right := range a.right {
		squares += (right - other.right[i]) * (right - other.right[i])
	}
	return a.skilled() && a.accuracy()-other.accuracy() >= max(leastGain, 3*math.Sqrt(squares)/float64(len(a.right)))
}

// checkOtherScalings tries the usual ways to prepare an image, if the model has room to do better.
func (p *Probe) checkOtherScalings(ctx context.Context, own answers) error {
	if own.labels == 0 || own.accuracy() > 1-leastGain {
		return nil
	}
	found := map[*rescaling]answers{}
	best, err := p.bestRescaling(own.credit, true, func(change *rescaling) (credit float64, err error) {
		found[change], err = p.answer(ctx, change)
		return found[change].credit, err
	})
	if other := found[best]; err == nil && best != nil && other.beats(own) {
		return Error(fmt.Errorf("with inputs from %s, the float model gets %s of the labels of %d samples right, but %s with %s",
			p.span(), percent(own.accuracy()), len(own.right), percent(other.accuracy()), best))
	}
	return err
}
