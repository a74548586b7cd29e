package observers

import (
	"slices"
)

// Clipping errs in the same direction at neighbouring places, where rounding errors cancel, and new data goes beyond the
// samples. So it counts clippingWeight times.
const clippingWeight = 2

// Importance is a histogram of a tensor's values, each weighted by its squared gradient.
type Importance struct {
	observer *Observer
	histogram
	// seen counts the values alike.
	seen []float64
	// Evenly is the fraction of the mean weight that is added to every value's.
	Evenly float64
}

// Importance starts a histogram over the range of a calibrated per-tensor observer, or gives nil if that range must stay.
func (o *Observer) Importance() *Importance {
	s := o.state
	lo, hi := o.covered(s.State)
	if s.Frozen || s.Weight || s.PerChannel || lo == hi || s.Kind != MovingAverage && s.Kind != Learned {
		return nil
	}
	return &Importance{observer: o, histogram: histogram{float64(lo), float64(hi), make([]float64, defaultBins)}, seen: make([]float64, defaultBins)}
}

// Add accumulates values with their gradients.
func (m *Importance) Add(values, gradient []float32) {
	perUnit, last := float32(defaultBins/(m.hi-m.lo)), float32(defaultBins-1)
	for i, slope := range gradient {
		// The conversion keeps arm64 from fusing the product into x-x, which would then not be 0.
		if x := float32((values[i] - float32(m.lo)) * perUnit); slope-slope == 0 && x-x == 0 && values[i] != 0 { // 0 has a code in every range
			bin := int(min(max(x, 0), last))
			m.counts[bin], m.seen[bin] = m.counts[bin]+float64(slope)*float64(slope), m.seen[bin]+1
		}
	}
}

// Narrow shrinks the observer's range to the one with the least weighted error of rounding and clipping.
func (m *Importance) Narrow() {
	o := m.observer
	if m.total() == 0 {
		return
	}
	even := m.Evenly * m.total() / histogram{counts: m.seen}.total()
	for bin, count := range m.seen {
		m.counts[bin] += even * count
	}
	lo, hi := m.cheapest(func(lo, hi float64) (cost float64) {
		p := o.paramsFor(float32(lo), float32(hi))
		lo, hi = float64(p.Dequantize(p.Lo)), float64(p.Dequantize(p.Hi))
		for bin, weight := range m.counts {
			x := m.edge(float64(bin) + 0.5)
			beyond := max(lo-x, x-hi, 0)
			cost += weight * (float64(p.Scale)*float64(p.Scale)/12 + clippingWeight*beyond*beyond)
		}
		return cost
	})
	for track := range slices.Chunk(o.state.State, o.stride()) {
		track[trackLo], track[trackHi] = max(track[trackLo], lo), min(track[trackHi], hi)
	}
	o.SetScales()
}
