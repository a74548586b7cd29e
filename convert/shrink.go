package convert

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// shrinkRounds is how often the amount is halved, once one is known to be enough.
const shrinkRounds = 6

// Shrink brings a prepared model that training has pushed over its size budget back within it, in place, and reports whether it
// had to. Like an L1 penalty, it moves all trainable weights toward 0, by the smallest fraction of a quantization step that
// suffices.
func Shrink(ctx context.Context, g *graph.Graph) (bool, error) {
	budget := prepare.MaxSize(g)
	if budget == 0 || g.Stage != graph.Prepared {
		return false, nil
	}
	size, err := Size(g)
	if err != nil || size <= budget {
		return false, err
	}
	layers, err := quantizedLayers(g)
	if err != nil {
		return false, err
	}
	layers = slices.DeleteFunc(layers, func(l *layer) bool { param, _ := lowering.Weights(l.Node); return !param.Trainable })
	var before [][]float32
	for _, l := range layers {
		before = append(before, slices.Clone(l.weights.Floats))
	}
	fits := func(amount float64) bool {
		for i, l := range layers {
			err = cmp.Or(err, l.shrink(before[i], amount))
		}
		if err = cmp.Or(err, ctx.Err()); err == nil {
			size, err = Size(g)
		}
		return size <= budget
	}
	short, enough := 0.0, 1./64
	for !fits(enough) {
		if short, enough = enough, 4*enough; err != nil || short > 2*math.MaxInt8 {
			failed := cmp.Or(err, error(&SizeError{budget, size}))
			fits(0)
			return false, failed
		}
	}
	for range shrinkRounds {
		if middle := (short + enough) / 2; fits(middle) {
			enough = middle
		} else {
			short = middle
		}
	}
	fits(enough)
	return true, err
}

// shrink sets the weights to others that are moved toward the code 0 by about so many steps.
func (l *layer) shrink(weights []float32, amount float64) error {
	f, err := l.folding()
	if err != nil {
		return err
	}
	shares := l.inputs.Factors(l.weights.Shape)
	for i, w := range weights {
		rounded := w
		if len(l.observer.Compensation) > 0 {
			rounded += l.observer.Compensation[i]
		}
		// Weights that sit in the middle of their codes must not all change at once.
		if l.weights.Floats[i] = w; amount > 0 {
			most := float32(amount * dither(i) * math.Abs(float64(f.Steps[i/l.fanIn()]/shares[i])))
			l.weights.Floats[i] -= min(max(rounded, -most), most)
		}
	}
	return nil
}

// dither spreads consecutive numbers evenly from 0.5 to 1.5.
func dither(i int) float64 { return 0.5 + float64(uint32(i)*0x9e3779b1)/(1<<32) }
