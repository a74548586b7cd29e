package data

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Split holds out a share of set, picked at random by seed, as for validation. It is stratified: each class
// gives that share of its samples, to within one. Both parts keep the order of set.
func Split(set Set, share float64, seed uint64) (rest, heldOut Set, err error) {
	count := math.Round(share * float64(set.Len()))
	if !(count >= 1 && count < float64(set.Len())) {
		return nil, nil, fmt.Errorf("holding out a share of %v of %d samples leaves one part empty", share, set.Len())
	}
	strata, err := strataOf(set)
	if err != nil {
		return nil, nil, err
	}
	order := rand.New(rand.NewPCG(seed, 0)).Perm(set.Len())
	plainHeld, plainKept := sorted(set, order[:int(count)]), sorted(set, order[int(count):])
	held, kept := plainHeld, plainKept
	if strata != nil {
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(strata[a], strata[b]) })
		var taken, left []int
		for i, index := range order {
			if float64(len(taken)) < math.Round(float64(i+1)*count/float64(len(order))) {
				taken = append(taken, index)
			} else {
				left = append(left, index)
			}
		}
		held, kept = sorted(set, taken), sorted(set, left)
	}
	return part{kept, plainKept}, part{held, plainHeld}, nil
}

func sorted(set Set, indices []int) Set { return &subset{set, slices.Sorted(slices.Values(indices))} }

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
	Set
	plain Set
}

// Unstratified gives the side that release 0a8e827 gave, with which package train resumes a run of that release.
func (p part) Unstratified() Set { return p.plain }
