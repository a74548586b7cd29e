// Package sampling picks the indices of samples at random, so that no class is lost.
//
// Classes holds the class of each sample. If it is nil, all samples are of one.
package sampling

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// perClass is how many samples of each class a pick holds, if there are so many and it has the room.
const perClass = 16

// Pick returns count of n indices in rising order, or all for 0. The pick is uniform, but for making room for rare classes.
func Pick(n, count int, classes []int, seed uint64) []int {
	order := rand.New(rand.NewPCG(seed, 0)).Perm(n)
	if count == 0 || count > n {
		count = n
	}
	if classes != nil {
		floor, turn := min(max(count/len(sizes(classes))/2, 1), perClass), turns(order, classes)
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(min(turn[a], floor), min(turn[b], floor)) })
	}
	return slices.Sorted(slices.Values(order[:count]))
}

// Interleave shuffles indices so that the classes take turns, and even the first few hold the rarest.
func Interleave(indices, classes []int, seed uint64) []int {
	order := slices.Clone(indices)
	rand.New(rand.NewPCG(seed, 1)).Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	if classes != nil {
		turn := turns(order, classes)
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(turn[a], turn[b]) })
	}
	return order
}

// turns counts, for each index in an order, those of its class that come before it.
func turns(order, classes []int) []int {
	turn, seen := make([]int, len(classes)), map[int]int{}
	for _, i := range order {
		turn[i] = seen[classes[i]]
		seen[classes[i]]++
	}
	return turn
}

func sizes(classes []int) map[int]int {
	counts := map[int]int{}
	for _, class := range classes {
		counts[class]++
	}
	return counts
}

// A class is rare if it has less than a quarter of an even share, and a random pick would hold fewer than eight of it.
const rareShare, rarePicked = 0.25, 8

// Rare returns the samples of the classes that a random subset of count samples would underrepresent.
func Rare(classes []int, count int) (indices []int) {
	counts := sizes(classes)
	for i, class := range classes {
		if share := float64(counts[class]) / float64(len(classes)); share*float64(len(counts)) < rareShare && share*float64(count) < rarePicked {
			indices = append(indices, i)
		}
	}
	return indices
}

// Split holds out count of n indices, at even steps through the strata if there are any. Both parts are in rising order.
func Split[T cmp.Ordered](n, count int, strata []T, seed uint64) (kept, held []int) {
	order := rand.New(rand.NewPCG(seed, 0)).Perm(n)
	if strata == nil {
		return slices.Sorted(slices.Values(order[count:])), slices.Sorted(slices.Values(order[:count]))
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(strata[a], strata[b]) })
	for i, index := range order {
		if float64(len(held)) < math.Round(float64(i+1)*float64(count)/float64(n)) {
			held = append(held, index)
		} else {
			kept = append(kept, index)
		}
	}
	slices.Sort(kept)
	slices.Sort(held)
	return kept, held
}

// SplitWindows is Split for overlapping windows. It holds out the last of each class, and keeps none that overlaps those, which
// would leak into validation.
func SplitWindows(n, count int, classes []int, overlap int) (kept, held []int) {
	if classes == nil {
		classes = make([]int, n)
	}
	room, shared := sizes(classes), make([]bool, n)
	for class, size := range room {
		room[class] = int(math.Round(float64(size) * float64(count) / float64(n)))
	}
	for i, class := range slices.Backward(classes) {
		if room[class]--; room[class] < 0 {
			continue
		}
		held = append(held, i)
		for near := max(i-overlap, 0); near <= min(i+overlap, n-1); near++ {
			shared[near] = true
		}
	}
	for i := range n {
		if !shared[i] {
			kept = append(kept, i)
		}
	}
	slices.Reverse(held)
	return kept, held
}
