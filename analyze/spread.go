package analyze

import (
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
)

// spread weighs the noise of an output against how much the output varies from sample to sample. What is the same
// for every input, such as anchors or a background, answers nothing.
type spread struct {
	// shape is that of a sample, and places holds the moments of each of its values. If the samples differ in
	// shape, there is one place.
	shape  []int
	places []moments
}

type moments struct{ count, sum, squares, noise, worst float64 }

func (m *moments) merge(other moments) {
	*m = moments{m.count + other.count, m.sum + other.sum, m.squares + other.squares, m.noise + other.noise, max(m.worst, other.worst)}
}

// variation is the sum of squares about the mean, or 0 if that is only the rounding of the sums.
func (m *moments) variation() float64 {
	if v := m.squares - m.sum*m.sum/m.count; m.count > 1 && v > 1e-9*m.squares {
		return v * m.count / (m.count - 1)
	}
	return 0
}

func (s *spread) add(want, got *data.Array) error {
	switch shape := want.Shape[min(len(want.Shape), 1):]; {
	case s.places == nil:
		s.shape = slices.Clone(shape)
		if err := memory.Resize("the comparison of an output", &s.places, graph.Elements(shape)); err != nil {
			return err
		}
	case len(s.places) > 1 && !slices.Equal(shape, s.shape):
		s.shape, s.places = nil, []moments{s.whole().moments}
	}
	for first := 0; first < len(want.Floats); first += len(s.places) {
		for i := range s.places {
			if w := float64(want.Floats[first+i]); math.Abs(w) <= math.MaxFloat32 {
				miss := distance(want.Floats[first+i], got.Floats[first+i])
				s.places[i].merge(moments{1, w, w * w, miss * miss, miss})
			}
		}
	}
	return nil
}

// part is some places together.
type part struct {
	moments
	// signal adds up their own variations.
	signal float64
}

func (p *part) add(place moments) {
	p.merge(place)
	p.signal += place.variation()
}

// leastSignal is the share of the variation among places that counts as signal if the samples hardly differ, as
// with random weights or a single sample.
const leastSignal = 0.03

func (p *part) snr() Decibels {
	signal := max(p.signal, leastSignal*p.variation())
	switch {
	case p.noise == 0:
		return Decibels(math.Inf(1))
	case p.signal == 0 && p.variation() > 0:
		signal = p.variation()
	case p.signal == 0:
		signal = p.squares
	}
	return Decibels(10 * math.Log10(signal/p.noise))
}

func (s *spread) whole() (all part) {
	for _, place := range s.places {
		all.add(place)
	}
	return all
}

const (
	// An axis longer than maxParts holds positions or classes, not kinds of values.
	maxParts = 256
	// A part is judged if it has minPartValues, and errs somewhere by a visible share of the largest part's size, or of 1 for probabilities.
	minPartValues               = 64
	visible, visibleProbability = 1e-4, 0.05
	// It is lost if its own mean would be nearly as good an answer.
	lostSNR Decibels = 1
	// An output has lost a kind of values if that holds for this share of its parts.
	lostShare = 1. / 8
)

// byParts judges the indices of the second and of the last axis as equals, since a large one hides the noise of
// the others, as boxes do that of scores. It also describes the indices that are lost, if those are many.
func (s *spread) byParts(probabilities bool) (least Decibels, lost string) {
	least = Decibels(math.Inf(1))
	for _, axis := range slices.Compact([]int{0, len(s.shape) - 1}) {
		if len(s.shape) == 0 || s.shape[axis] < 2 || s.shape[axis] > maxParts {
			continue
		}
		parts, run := make([]part, s.shape[axis]), graph.Elements(s.shape[axis+1:])
		for i, place := range s.places {
			parts[i/run%len(parts)].add(place)
		}
		seen := 0.0
		for _, p := range parts {
			seen = max(seen, visible*math.Sqrt(p.squares/max(p.count, 1)))
		}
		if probabilities {
			seen = visibleProbability
		}
		var noise float64
		var indices []int
		for i, p := range parts {
			if p.count < minPartValues || p.variation() == 0 || p.worst <= seen {
				continue
			}
			if noise += min(math.Pow(10, -float64(p.snr())/10), 1); p.snr() < lostSNR {
				indices = append(indices, i)
			}
		}
		least = min(least, Decibels(-10*math.Log10(noise/float64(len(parts)))))
		if lost == "" && !probabilities && float64(len(indices)) >= lostShare*float64(len(parts)) {
			lost = describeIndices(indices, axis+1)
		}
	}
	return least, lost
}

func describeIndices(indices []int, axis int) string {
	if len(indices) == 1 {
		return fmt.Sprintf("index %d of axis %d", indices[0], axis)
	}
	return fmt.Sprintf("%d of the indices from %d to %d of axis %d", len(indices), indices[0], indices[len(indices)-1], axis)
}
