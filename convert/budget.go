package convert

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
)

const (
	// maxSweeps bounds the attempts at a size. The first nearly always meets it.
	maxSweeps = 6
	// A sweep aims below the budget by spareShare of it and by spareBytes, and each later one by twice as much as the last.
	spareShare, spareBytes = 0.002, 16
	// The first is repeated if it leaves more than this share of the budget unused.
	unusedShare = 0.02
	// To make up for the layers before it, a layer's level may differ from the plan by this many octaves.
	leeway = 0.3
)

// SizeError reports that a model cannot fit its size budget.
type SizeError struct {
	// Least is the size of the file in which all quantized weights are 0.
	Budget, Least int64
}

func (e *SizeError) Error() string {
	return fmt.Sprintf("it cannot be made to fit %d bytes: the least size is %d bytes, which leaves nothing for its weights; raise the size", e.Budget, e.Least)
}

// Size returns the size in bytes of the file that a model converts to.
func Size(g *graph.Graph) (int64, error) {
	converted, err := Graph(g, Options{})
	if err != nil {
		return 0, err
	}
	content, err := modelfile.Encode(converted)
	return int64(len(content)), err
}

// fitter chooses the scales of all weights so that the file has at most budget bytes.
type fitter struct {
	*refitter
	allotments
	budget int64
}

func (r *refitter) fit(ctx context.Context, budget int64) error {
	f := fitter{refitter: r, budget: budget}
	for _, l := range r.layers {
		a, err := newAllotment(l)
		if err != nil {
			return l.Wrap(err)
		}
		f.allotments = append(f.allotments, a)
	}
	least, _, err := f.sizeAt(ctx, coarsestLevel)
	if err != nil {
		return err
	} else if least > f.budget {
		return &SizeError{f.budget, least}
	}
	for _, a := range f.allotments {
		a.setLevel(finestLevel) // the steps in which importance is measured
	}
	if err := f.measureSensitivity(ctx); err != nil {
		return err
	}
	if err := f.weigh(); err != nil {
		return err
	}
	size, weights, err := f.sizeAt(ctx, f.levelFor(float64(f.budget-least)))
	for sweep := 0; sweep < maxSweeps && err == nil; sweep++ {
		room := float64(f.budget) - math.Ldexp(spareShare*float64(f.budget)+spareBytes, sweep) - (float64(size) - weights)
		level := f.levelFor(room)
		if weights, err = f.spend(ctx, level, room); err != nil {
			return err
		}
		size, err = Size(f.graph)
		if unused := float64(f.budget - size); unused >= 0 && (sweep > 0 || min(unused, f.estimate(finestLevel)-weights) <= unusedShare*float64(f.budget)) {
			return err
		}
	}
	if err == nil {
		_, _, err = f.sizeAt(ctx, coarsestLevel)
	}
	return err
}

// sizeAt rounds all weights to the nearest code at a level, and gives the bytes of the file and those of the weights.
func (f fitter) sizeAt(ctx context.Context, level float64) (size int64, weights float64, err error) {
	for i, a := range f.allotments {
		f.stage("size", i, len(f.allotments))
		a.setLevel(level)
		bytes, err := a.measure(level)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return 0, 0, err
		}
		weights += bytes
	}
	size, err = Size(f.graph)
	return size, weights, err
}

// spend refits the layers at a level, and gives the bytes of their weights. What the first take beyond the plan, the rest make up for.
func (f fitter) spend(ctx context.Context, level, room float64) (spent float64, err error) {
	planned, give := f.estimate(level), (f.estimate(level-leeway)-f.estimate(level+leeway))/2
	err = f.sweep(ctx, func(i int, round func() error) error {
		a, own := f.allotments[i], level+leeway*min(max((spent+planned-room)/max(give, 1), -1), 1)
		planned, give = planned-a.estimate(level), give-(a.estimate(level-leeway)-a.estimate(level+leeway))/2
		a.setLevel(own)
		if err := round(); err != nil {
			return err
		}
		bytes, err := a.measure(own)
		spent += bytes
		return err
	})
	return spent, err
}
