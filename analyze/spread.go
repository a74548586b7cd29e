package analyze

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
)

// spread weighs the noise of an output against how much the output varies: as a whole, and at each index
// of its second and of its last axis, where boxes and scores tend to lie side by side.
type spread struct {
	whole moments
	parts map[int][]moments
	peak  float64
}

type moments struct{ count, sum, squares, noise, worst float64 }

const (
	// An axis longer than maxParts holds positions or classes, not kinds of values.
	maxParts = 256
	// A part is judged if it has minPartValues, and errs somewhere by a visible share of the output's peak.
	minPartValues = 64
	visible       = 1e-4
	// It has collapsed if its own mean would be nearly as good an answer.
	collapsedPartSNR Decibels = 1
)

func (m *moments) add(want, miss float64) {
	m.count, m.sum, m.squares, m.noise, m.worst = m.count+1, m.sum+want, m.squares+want*want, m.noise+miss*miss, max(m.worst, miss)
}

func (m *moments) variation() float64 { return m.squares - m.sum*m.sum/m.count }

// varies tells variation from the rounding of the sums.
func (m *moments) varies() bool { return m.variation() > 1e-9*m.squares }

func (m *moments) snr() Decibels {
	switch {
	case m.noise == 0:
		return Decibels(math.Inf(1))
	case m.varies():
		return Decibels(10 * math.Log10(m.variation()/m.noise))
	}
	return Decibels(10 * math.Log10(m.squares/m.noise))
}

func (s *spread) snr() Decibels { return s.whole.snr() }

func (s *spread) add(want, got *data.Array) {
	if s.parts == nil {
		s.parts = map[int][]moments{}
		for _, axis := range []int{1, len(want.Shape) - 1} {
			if axis > 0 && axis < len(want.Shape) && want.Shape[axis] > 1 && want.Shape[axis] <= maxParts {
				s.parts[axis] = make([]moments, want.Shape[axis])
			}
		}
	}
	each := func(visit func(i int, want, miss float64)) {
		for i, w := range want.Floats {
			if math.Abs(float64(w)) <= math.MaxFloat32 {
				visit(i, float64(w), distance(w, got.Floats[i]))
			}
		}
	}
	each(func(_ int, want, miss float64) {
		s.whole.add(want, miss)
		s.peak = max(s.peak, math.Abs(want))
	})
	for axis, parts := range s.parts {
		run := graph.Elements(want.Shape[axis+1:])
		each(func(i int, want, miss float64) { parts[i/run%len(parts)].add(want, miss) })
	}
}

// collapsedPart describes the indices that have collapsed, or is empty.
func (s *spread) collapsedPart() string {
	for _, axis := range slices.Sorted(maps.Keys(s.parts)) {
		var lost []int
		for i, m := range s.parts[axis] {
			if m.count >= minPartValues && m.varies() && m.worst > visible*s.peak && m.snr() < collapsedPartSNR {
				lost = append(lost, i)
			}
		}
		switch {
		case len(lost) == 1:
			return fmt.Sprintf("index %d of axis %d", lost[0], axis)
		case len(lost) > 1:
			return fmt.Sprintf("%d of the indices from %d to %d of axis %d", len(lost), lost[0], lost[len(lost)-1], axis)
		}
	}
	return ""
}
