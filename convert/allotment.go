package convert

import (
	"cmp"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/quant"
)

const (
	// A channel counts as at least leastShare of its layer's mean, since the samples may never have woken it.
	// Most rows of a table were not looked up, and a rare token says the most, so those count as leastRowShare.
	leastShare, leastRowShare = 0.05, 1
	// The finest step leaves this much room above the largest weight, for the refit and for the rounding of the scale.
	finestRoom = 1.125
	// Levels are in octaves. At the ends, every step is at its own bound.
	finestLevel, coarsestLevel = -300, 300
)

// allotment is a layer's part of a size budget.
//
// Rounding to a step s adds s²/12 times a weight's sensitivity to the error of the answers, and halving s costs a bit. The
// error is least for the size if every weight adds the same, so all steps follow from one level.
type allotment struct {
	*layer
	// These have an entry for each scale of the observer. noise is the sensitivity, and power the mean square of the weights.
	// gains holds the factor between the observer's scale and the file's.
	noise, power, finest, gains []float64
	// coarsest rounds every weight to 0.
	coarsest float64
	// excess is what the weights last took beyond their estimate, in bytes.
	excess float64
}

func newAllotment(l *layer) (*allotment, error) {
	f, err := l.folding()
	if err != nil {
		return nil, err
	}
	count, weights := len(l.observer.Scales), l.inputs.Weights(l.weights)
	a := &allotment{layer: l, noise: slices.Repeat([]float64{1}, count), power: make([]float64, count), gains: slices.Repeat([]float64{1}, count)}
	for c, gain := range f.Gains {
		if !l.observer.SeesFolded() {
			a.gains[c] = cmp.Or(math.Abs(float64(gain)), 1)
		}
		unit := a.unit(gain)
		for _, w := range weights[c*l.fanIn():][:l.fanIn()] {
			a.power[c%count] += float64(w) * unit * float64(w) * unit / float64(len(weights)/count)
			a.coarsest = max(a.coarsest, 4*math.Abs(float64(w))*unit)
		}
	}
	for _, scale := range l.observer.Scales {
		a.finest = append(a.finest, finestRoom*float64(scale))
	}
	return a, nil
}

// unit gives the factor between a weight and what the observer sees, which with one scale is the folded weight.
func (a *allotment) unit(gain float32) float64 {
	if !a.observer.SeesFolded() || gain == 0 {
		return 1
	}
	return math.Abs(float64(gain))
}

// allotments has those of all layers.
type allotments []*allotment

// weigh reads the sensitivities. A layer that no finite gradient reaches, as behind a comparison, counts as the median one.
func (all allotments) weigh() error {
	var unknown allotments
	var relative []float64
	for _, a := range all {
		f, err := a.folding()
		if err != nil {
			return a.Wrap(err)
		}
		var mean, product float64
		clear(a.noise)
		for c, fisher := range a.fisher {
			noise := fisher / math.Pow(a.unit(f.Gains[c]), 2) / float64(len(a.fisher))
			a.noise[c%len(a.noise)] += noise * float64(len(a.noise))
			mean, product = mean+noise, product+noise*a.power[c%len(a.noise)]
		}
		for c := range a.noise {
			if a.isTable() { // whose rows would else all change their steps at once, and leave no size in between
				a.noise[c] += leastRowShare * mean * dither(c)
			} else {
				a.noise[c] += leastShare * mean
			}
		}
		if mean > 0 && mean <= math.MaxFloat64 {
			relative = append(relative, product)
		} else {
			unknown = append(unknown, a)
		}
	}
	slices.Sort(relative)
	for _, a := range unknown {
		for c, power := range a.power {
			a.noise[c] = append(relative, 1)[len(relative)/2] / cmp.Or(power, 1)
		}
	}
	return nil
}

func (a *allotment) step(c int, level float64) float64 {
	return max(min(math.Exp2(level)/math.Sqrt(a.noise[c]), a.coarsest), a.finest[c])
}

// estimate gives the bytes of the weights at a level, from the entropy of a normal distribution.
func (a *allotment) estimate(level float64) float64 {
	var bits float64
	for c, power := range a.power {
		step := a.step(c, level)
		bits += math.Log2(1+2*math.Pi*math.E*power/step/step) / 2
	}
	return bits*float64(len(a.weights.Floats)/len(a.power))/8 + a.excess
}

// setLevel gives the observer its scales, with plain rounding.
func (a *allotment) setLevel(level float64) {
	for c, gain := range a.gains {
		a.observer.Scales[c] = float32(float64(quant.ShortScale(float32(a.step(c, level)*gain))) / gain)
	}
	a.observer.Compensation, a.observer.Shifts = nil, nil
}

// measure gives the bytes of the weights as they now round, and corrects the estimate for their level.
func (a *allotment) measure(level float64) (float64, error) {
	f, err := a.folding()
	if err != nil {
		return 0, a.Wrap(err)
	}
	codes := f.Codes(a.inputs.Weights(fold.Compensated(a.weights, a.observer)))
	size := float64(modelfile.StoredSize(&graph.Tensor{DType: graph.I8, Shape: a.weights.Shape, Int8s: codes, Bits: a.observer.Bits, Budgeted: true}))
	a.excess += size - a.estimate(level)
	return size, nil
}

func (all allotments) estimate(level float64) (bytes float64) {
	for _, a := range all {
		bytes += a.estimate(level)
	}
	return bytes
}

// levelFor gives the finest level at which the estimates add up to at most so many bytes.
func (all allotments) levelFor(bytes float64) float64 {
	fine, coarse := float64(finestLevel), float64(coarsestLevel)
	for coarse-fine > 1e-4 {
		if middle := (fine + coarse) / 2; all.estimate(middle) > bytes {
			fine = middle
		} else {
			coarse = middle
		}
	}
	return coarse
}
