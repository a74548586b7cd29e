package observers

import (
	"fmt"
	"math"
)

const (
	defaultBins = 2048
	minBins     = 16
	maxBins     = 1 << 16
)

// histogram counts values in equal bins between the least and the greatest seen. Within a bin they
// are taken to be evenly spread. Products are rounded as written, for the same scales on every CPU.
type histogram struct {
	lo, hi float64
	counts []float64
}

func (h histogram) width() float64 { return (h.hi - h.lo) / float64(len(h.counts)) }

// edge gives the value at a position counted in bins.
func (h histogram) edge(bins float64) float64 { return h.lo + float64(bins*h.width()) }

func (h histogram) total() (sum float64) {
	for _, count := range h.counts {
		sum += count
	}
	return sum
}

func (h histogram) add(values []float32) {
	if h.lo == h.hi {
		h.counts[0] += float64(len(values))
		return
	}
	perUnit, last := float64(len(h.counts))/(h.hi-h.lo), uint(len(h.counts)-1)
	for _, v := range values {
		h.counts[min(uint(int((float64(v)-h.lo)*perUnit)), last)]++
	}
}

// spread adds the counts of a histogram whose range lies within that of h. Its bins are no wider,
// so each meets at most two of h's.
func (h histogram) spread(narrow histogram) {
	width, last := h.width(), len(h.counts)-1
	for i, count := range narrow.counts {
		from, to := (narrow.edge(float64(i))-h.lo)/width, (narrow.edge(float64(i+1))-h.lo)/width
		bin := min(max(int(from), 0), last)
		if border := float64(bin + 1); to > border && bin < last {
			over := float64(count * ((to - border) / (to - from)))
			h.counts[bin+1] += over
			count -= over
		}
		h.counts[bin] += count
	}
}

// binned is a statistic that reads its range off a histogram of all that it has seen. Its memory is
// the histogram's two ends and its counts, whatever the values are.
type binned struct {
	choose func(histogram) (lo, hi float64)
	weight bool
	spare  []float64
}

func newBinned(s Settings, choose func(histogram) (lo, hi float64)) (Statistic, error) {
	bins := s.Options["bins"]
	if bins < minBins || bins > maxBins || bins != math.Trunc(bins) {
		return nil, fmt.Errorf("bins = %v must be a whole number from %d to %d", bins, minBins, maxBins)
	}
	return &binned{choose: choose, weight: s.Weight, spare: make([]float64, int(bins))}, nil
}

func (*binned) Needs() Need { return Values }

func (s *binned) Memory() int {
	if s.weight {
		return 0
	}
	return 2 + len(s.spare)
}

func (s *binned) Update(memory []float64, b Batch) (lo, hi float32) {
	h := histogram{float64(b.Lo), float64(b.Hi), s.spare}
	if s.weight {
		clear(h.counts)
	} else {
		h = s.recall(memory, b)
	}
	h.add(b.Values)
	if h.lo == h.hi {
		return b.Lo, b.Hi
	}
	from, to := s.choose(h)
	return float32(max(from, h.lo)), float32(min(to, h.hi))
}

// recall gives the histogram in memory, widened to hold the batch.
func (s *binned) recall(memory []float64, b Batch) histogram {
	h := histogram{float64(b.Lo), float64(b.Hi), memory[2:]}
	if !b.First {
		old := histogram{memory[0], memory[1], s.spare}
		if h.lo, h.hi = min(h.lo, old.lo), max(h.hi, old.hi); h.lo != old.lo || h.hi != old.hi {
			copy(old.counts, h.counts)
			clear(h.counts)
			h.spread(old)
		}
	}
	memory[0], memory[1] = h.lo, h.hi
	return h
}
