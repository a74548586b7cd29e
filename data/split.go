package data

import (
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/internal/sampling"
)

// Split holds out a random fraction of set, as for validation. It is stratified: each class contributes that fraction of its
// samples, to within one. Both parts keep the order of set.
//
// For overlapping windows, it holds out the last windows of each class, and drops from the rest those that share a row with them.
func Split(set Set, share float64, seed uint64) (rest, heldOut Set, err error) {
	n, count := set.Len(), math.Round(share*float64(set.Len()))
	empty := fmt.Errorf("holding out a share of %v of %d samples leaves one part empty", share, n)
	if !(count >= 1 && count < float64(n)) {
		return nil, nil, empty
	}
	strata, err := strataOf(set)
	if err != nil {
		return nil, nil, err
	}
	kept, held := part{subset: subset{Set: set}}, part{subset: subset{Set: set}}
	for edition, strata := range [...][]float32{nil, strata} {
		kept.earlier[edition], held.earlier[edition] = sampling.Split(n, int(count), strata, seed)
	}
	kept.indices, held.indices = kept.earlier[1], held.earlier[1]
	if overlap := set.Fields()[0].Overlap; overlap > 0 {
		classes, err := ClassOf(set)
		if err != nil {
			return nil, nil, err
		}
		kept.indices, held.indices = sampling.SplitWindows(n, int(count), classes, overlap)
	}
	if kept.Len() == 0 || held.Len() == 0 {
		return nil, nil, empty
	}
	return &kept, &held, nil
}

// strataOf gives the first target of each sample if that is a number, the place of its highest value if it is a list, or nil.
func strataOf(set Set) (strata []float32, err error) {
	field := firstTarget(set)
	if field < 0 || len(set.Fields()[field].Shape) > 1 {
		return nil, nil
	}
	err = scan(set, field, func(values []float32) {
		if len(values) == 1 {
			strata = append(strata, values[0])
		} else {
			strata = append(strata, float32(slices.Index(values, slices.Max(values))))
		}
	})
	return strata, err
}

// part is one side of a split.
type part struct {
	subset
	earlier [2][]int
}

// AsOf returns the side that an earlier edition of package train's defaults had, with which it resumes such a run.
func (p *part) AsOf(edition int) Set { return &subset{p.Set, p.earlier[edition]} }
