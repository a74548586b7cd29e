package analyze

import (
	"cmp"
	"slices"
)

// maxFrontier bounds the mixtures that are kept after each layer. Below it the frontier is exact.
const maxFrontier = 4096

// mixture is a choice of widths for the layers so far, with the noise, or squared error, that they are
// expected to add.
type mixture struct {
	bytes int64
	noise float64
	last  *link
}

// link is the width of one layer, after those of the layers before it.
type link struct {
	bits   int
	before *link
}

func (m mixture) widths() (bits []int) {
	for l := m.last; l != nil; l = l.before {
		bits = append(bits, l.bits)
	}
	slices.Reverse(bits)
	return bits
}

// frontier gives the mixtures that no other beats in both size and noise, from small to large, on the
// assumption that the noises of layers add up. It solves this knapsack problem a layer at a time, since
// the start of such a mixture is one too. The size of all but the weights is rest.
func frontier(layers []Layer, rest int64) []mixture {
	best := []mixture{{bytes: rest}}
	for _, layer := range layers {
		var next []mixture
		for i, added := range addedNoise(layer.Trials) {
			if trial := layer.Trials[i]; trial.Bits >= layer.LeastBits {
				for _, m := range best {
					next = append(next, mixture{m.bytes + trial.Bytes, m.noise + added, &link{trial.Bits, m.last}})
				}
			}
		}
		best = thin(unbeaten(next))
	}
	return best
}

// addedNoise gives what each trial adds to the noise of the widest. A narrower one that seems to add no
// more has had luck, and is charged a little more, so that a search leaves no room unused.
func addedNoise(trials []Trial) []float64 {
	const leastShare = 0.01
	widest, added := len(trials)-1, make([]float64, len(trials))
	floor := trials[widest].Error * trials[widest].Error
	for i := widest - 1; i >= 0; i-- {
		added[i] = max(trials[i].Error*trials[i].Error-floor, added[i+1]+leastShare*floor)
	}
	return added
}

func unbeaten(all []mixture) (kept []mixture) {
	slices.SortStableFunc(all, func(a, b mixture) int { return cmp.Or(cmp.Compare(a.bytes, b.bytes), cmp.Compare(a.noise, b.noise)) })
	for _, m := range all {
		if len(kept) == 0 || m.noise < kept[len(kept)-1].noise {
			kept = append(kept, m)
		}
	}
	return kept
}

// thin keeps the two ends, and evenly spaced mixtures between them.
func thin(all []mixture) []mixture {
	if len(all) <= maxFrontier {
		return all
	}
	kept := make([]mixture, maxFrontier)
	for i := range kept {
		kept[i] = all[i*(len(all)-1)/(maxFrontier-1)]
	}
	return kept
}
