package analyze

import (
	"cmp"
	"math"
	"slices"
)

// maxFrontier bounds the mixtures that are kept after each layer. Below it the frontier is exact.
const maxFrontier = 4096

// mixture is a choice of widths for the layers so far, with the noise that they are expected to add.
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

// noise gives the power of the error, as a share of the signal's.
func (d Decibels) noise() float64 { return math.Pow(10, -float64(d)/10) }

// frontier gives the mixtures that no other beats in both size and noise, from small to large, on the
// assumption that the noises of layers add up. It solves this knapsack problem a layer at a time, since
// the start of such a mixture is one too. The size of all but the weights is rest.
func frontier(layers []Layer, rest int64) []mixture {
	best := []mixture{{bytes: rest}}
	for _, layer := range layers {
		var next []mixture
		floor := layer.Trials[len(layer.Trials)-1].SNR.noise()
		for _, trial := range layer.Trials {
			if trial.Bits < layer.LeastBits {
				continue
			}
			// A narrow layer that seems to lower the error has only had luck.
			added := max(trial.SNR.noise()-floor, 0)
			for _, m := range best {
				next = append(next, mixture{m.bytes + trial.Bytes, m.noise + added, &link{trial.Bits, m.last}})
			}
		}
		best = thin(unbeaten(next))
	}
	return best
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
