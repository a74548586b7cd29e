package misfit

import (
	"context"
	"fmt"
	"math"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/eval"
)

// predictions scores the float model on the class labels of a probe. The zero value has no labels.
type predictions struct{ eval.Scorer }

// baseline gives the predictions on the data as it is, if the probe has targets. It runs the model only once.
func (p *Probe) baseline(ctx context.Context) (_ predictions, err error) {
	if p.float != nil || p.batches == nil || len(p.batches[0].Targets) == 0 {
		return p.unscaled, nil
	}
	if p.float, err = eval.Float(p.model, p.threads); err == nil {
		p.unscaled, err = p.predict(ctx, nil)
	}
	return p.unscaled, err
}

// predict scores the first target that has one label for each prediction.
func (p *Probe) predict(ctx context.Context, change *rescaling) (s predictions, err error) {
	g := p.float.Graph
	err = p.each(ctx, p.float, change, func(b *data.Batch, outputs []data.Array) {
		for _, target := range b.Targets {
			at := eval.OutputIndex(g, target.Name)
			s.Kind, s.Binary = scores.KindOf(g.Outputs[at].Node), true
			if _, is := scores.ForLabels(outputs[at].Floats, outputs[at].Shape, target.Shape, s.Kind); is && target.Integer {
				s.Add(outputs[at], target)
				return
			}
		}
	})
	return s, err
}

// accuracy weighs every sample alike, however many labels it has.
func (s *predictions) accuracy() (mean float64) {
	for _, accuracy := range s.SampleAccuracies {
		mean += accuracy / float64(len(s.SampleAccuracies))
	}
	return mean
}

// chance is the accuracy of predictions that have the model's class frequencies, but are independent of the labels.
func (s *predictions) chance() (accuracy float64) {
	labels := float64(s.Total.Labels)
	for _, n := range s.Classes {
		accuracy += float64(n.Labels) * float64(n.Predicted) / (labels * labels)
	}
	return accuracy
}

// accurate reports whether the model gets at least halfway from chance to 100%, and is confident too. An
// untrained one may be right by luck, but is not confident.
func (s *predictions) accurate() bool {
	return s.Total.Labels > 0 && min(s.accuracy(), s.Likelihood/float64(s.Total.Labels)+0.1) >= (1+s.chance())/2
}

const (
	// minLabelled samples are needed to compare with chance.
	minLabelled = 20
	// A model is near chance if it closes at most chanceMargin of the gap to 100%, or three standard errors. Its
	// confidence must also exceed its accuracy by overconfidence, which an untrained model's does not.
	chanceMargin, overconfidence = 0.1, 0.2
	// Another scaling is better if it gains minGain of accuracy, and three standard errors.
	minGain = 0.1
)

func (s *predictions) nearChance() bool {
	count, chance := float64(len(s.SampleAccuracies)), s.chance()
	return count >= minLabelled && s.Confidence/float64(s.Total.Labels)-s.accuracy() >= overconfidence &&
		s.accuracy() <= chance+max(chanceMargin*(1-chance), 3*math.Sqrt(chance*(1-chance)/count))
}

// varied reports whether the model predicts about as many classes as the labels have. Random weights favour a few.
func (s *predictions) varied() bool {
	var labelled, predicted float64
	for _, n := range s.Classes {
		labelled, predicted = labelled+float64(n.Labels)*float64(n.Labels), predicted+float64(n.Predicted)*float64(n.Predicted)
	}
	return labelled >= 0.75*predicted
}

func (s *predictions) beats(other predictions) bool {
	var squares float64
	for i, accuracy := range s.SampleAccuracies {
		gain := accuracy - other.SampleAccuracies[i]
		squares += gain * gain
	}
	return s.accurate() && s.accuracy()-other.accuracy() >= max(minGain, 3*math.Sqrt(squares)/float64(len(s.SampleAccuracies)))
}

// checkOtherScalings tries the usual normalizations of an image, if the model has room to do better.
func (p *Probe) checkOtherScalings(ctx context.Context, baseline predictions) error {
	if baseline.Total.Labels == 0 || baseline.accuracy() > 1-minGain {
		return nil
	}
	found := map[*rescaling]predictions{}
	best, err := p.bestRescaling(baseline.Likelihood, true, func(change *rescaling) (_ float64, err error) {
		found[change], err = p.predict(ctx, change)
		return found[change].Likelihood, err
	})
	if other := found[best]; err == nil && best != nil && other.beats(baseline) {
		return Error(fmt.Errorf("with inputs from %s, the float model gets %s of the labels of %d samples right, but %s with %s",
			p.span(), percent(baseline.accuracy()), len(baseline.SampleAccuracies), percent(other.accuracy()), best))
	}
	return err
}
