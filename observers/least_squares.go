package observers

import (
	"math"

	"github.com/qatkit/qatkit/quant"
)

func newLeastSquares(s Settings) (Statistic, error) {
	statistic, err := newBinned(s, func(h histogram) (lo, hi float64) { return h.leastSquares(s.Bits) })
	if s.Weight && err == nil {
		return weightSquares{quant.WeightLimit(s.Bits)}, nil
	}
	return statistic, err
}

// shrink gives the share in (0, 1] with the least cost, from a coarse scan and a fine one around
// its best. The cost has many small dips, in which a bisection would get stuck.
func shrink(cost func(share float64) float64) float64 {
	const coarse, fine = 20, 8
	best, least := 1.0, cost(1)
	try := func(share float64) {
		if c := cost(share); c < least {
			best, least = share, c
		}
	}
	for i := coarse - 1; i > 0; i-- {
		try(float64(i) / coarse)
	}
	around := best
	for i := 1 - fine; i < fine; i++ {
		if share := around + float64(i)/(coarse*fine); i != 0 && share < 1 {
			try(share)
		}
	}
	return best
}

func (h histogram) leastSquares(bits int) (lo, hi float64) {
	return h.cheapest(func(lo, hi float64) float64 {
		p := quant.ForRange(float32(lo), float32(hi), bits)
		step := float64(p.Scale) / h.width()
		return h.cellError(-h.lo/h.width()-float64((float64(p.Zero)+0.5)*step), step, float64(p.Hi)+1)
	})
}

// cheapest shrinks the whole range, and then each end by itself.
func (h histogram) cheapest(cost func(lo, hi float64) float64) (lo, hi float64) {
	lo, hi = min(h.lo, 0), max(h.hi, 0)
	both := shrink(func(share float64) float64 { return cost(lo*share, hi*share) })
	if lo == 0 || hi == 0 {
		return lo * both, hi * both
	}
	bestLo, bestHi := lo*both, hi*both
	for range 2 {
		if next := hi * shrink(func(share float64) float64 { return cost(bestLo, hi*share) }); cost(bestLo, next) < cost(bestLo, bestHi) {
			bestHi = next
		}
		if next := lo * shrink(func(share float64) float64 { return cost(lo*share, bestHi) }); cost(next, bestHi) < cost(bestLo, bestHi) {
			bestLo = next
		}
	}
	return bestLo, bestHi
}

// weightSquares measures the error on the weights themselves: a channel may have as few as nine.
type weightSquares struct{ limit int8 }

func (weightSquares) Needs() Need { return Values }
func (weightSquares) Memory() int { return 0 }

func (s weightSquares) Update(_ []float64, b Batch) (lo, hi float32) {
	magnitude := float64(max(-b.Lo, b.Hi))
	if magnitude == 0 {
		return 0, 0
	}
	magnitude *= shrink(func(share float64) (sum float64) {
		scale := float32(math.Max(magnitude*share/float64(s.limit), quant.MinScale))
		for _, w := range b.Values {
			off := float64(w - float32(float32(quant.QuantizeWeight(w, scale, s.limit))*scale))
			sum += float64(off * off)
		}
		return sum
	})
	return float32(-magnitude), float32(magnitude)
}
