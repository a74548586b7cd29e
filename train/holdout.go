package train

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/internal/sampling"
)

const (
	// A run holds out a tenth of its samples, up to mostHeld. Of a small set it takes a fifth, up to fewHeld.
	fewHeld, mostHeld = 64, 4096
	// With fewer than leastCompared, it could not tell whether an epoch generalizes.
	leastCompared = 512
	// One that holds out none scores its start and its end on an eighth as many samples as it trains on, within these.
	leastScored, mostScored = 32, 512
)

// heldOutOf gives how many of n samples a run holds out.
func heldOutOf(n int) int { return min(max(min(n/5, fewHeld), min(n/10, mostHeld), 2), n-1) }

// holdOut gives the samples to train on. If the run is to end with its best model and has no validation data,
// it takes that from the set. Rare classes stay whole in training, and are watched there.
func (r *run) holdOut(set data.Set) (data.Set, error) {
	if r.defaults < currentDefaults || r.KeepLast || r.recipe.FromScratch && !r.KeepBest && r.Validation == nil {
		return set, nil
	}
	classes, err := data.ClassOf(set)
	if err != nil {
		return nil, err
	}
	count, unit := heldOutOf(set.Len()), r.batchUnit(set)
	if r.Validation != nil {
		count = r.Validation.Len()
	}
	rare := sampling.Rare(classes, count)
	if watched := sampling.Interleave(rare, classes, 0); len(watched) >= unit {
		if r.rare, err = data.Subset(set, watched[:min(len(watched), mostScored)/unit*unit]); err != nil {
			return nil, err
		}
	}
	if r.Validation != nil {
		return set, nil
	}
	var kept, held []int
	if overlap := set.Fields()[0].Overlap; overlap > 0 {
		kept, held = sampling.SplitWindows(set.Len(), count, classes, overlap)
	} else {
		kept, held = sampling.Split(set.Len(), count, classes, r.options.Seed)
	}
	held = slices.DeleteFunc(held, func(i int) bool { _, is := slices.BinarySearch(rare, i); return is })
	held, kept = held[:len(held)/unit*unit], slices.Concat(kept, rare, held[len(held)/unit*unit:])
	if slices.Sort(kept); len(held) == 0 || len(kept) < unit {
		return nil, fmt.Errorf("%d samples are too few to hold some out, so nothing would show that the run does no harm; give validation data, "+
			"or end with the last step by --keep-last or KeepLast", set.Len())
	}
	kept = slices.Compact(kept)
	if r.Validation, err = data.Subset(set, held); err != nil {
		return nil, err
	}
	r.recipe.HeldOut = len(held)
	if count := min(len(held), len(kept)/unit*unit); count >= leastCompared && slices.ContainsFunc(set.Fields(), isTarget) && !r.recipe.FromScratch {
		learned := eval.Spread(count, len(kept))
		for i, at := range learned {
			learned[i] = kept[at]
		}
		if r.learned, err = data.Subset(set, learned); err != nil {
			return nil, err
		}
	}
	if step := r.Batch * r.Accumulate; step <= set.Len() && step > len(kept) || r.Batch > len(kept) { // a step that fitted still does
		r.Batch = max(len(kept)/r.Accumulate/unit, 1) * unit
	}
	return data.Subset(set, kept)
}

// batchUnit gives the size of the batch that the model has written into it, or 1.
func (r *run) batchUnit(set data.Set) int {
	if _, err := r.shapesFor(set, 1); err != nil && len(r.inputs) > 0 {
		return slices.Concat(r.graph.Inputs()[0].Dims, []int{1})[0]
	}
	return 1
}

// chooseScoredSet gives the samples on which the start and the end are scored: the validation data, or else some whole batches of the training data.
func (r *run) chooseScoredSet() (data.Set, error) {
	if r.Validation != nil {
		return r.Validation, nil
	}
	size := r.feed.size
	batches := min(max(min(r.steps*r.Accumulate/8, mostScored/size), leastScored/size, 1), r.feed.perEpoch)
	return data.Subset(r.feed.set, eval.Spread(batches*size, r.feed.set.Len()))
}
