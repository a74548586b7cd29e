// Package ranges records in a model the range of the inputs that it was calibrated on, and checks other data against it.
package ranges

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// key is the key in graph.Meta of a Range for each input, as JSON.
const key = "input_ranges"

// Range bounds the finite values of an input. Typical is the median of its samples' peak magnitudes.
type Range struct {
	Lo      float32 `json:"lo"`
	Hi      float32 `json:"hi"`
	Typical float32 `json:"typical"`
	// Float says that a float model was trained on it, and no scale depends on it.
	Float bool `json:"float,omitempty"`
}

// Of returns the ranges stored in a model, by input.
func Of(g *graph.Graph) (known map[string]Range, err error) {
	if text := g.Meta[key]; text != "" {
		if err := json.Unmarshal([]byte(text), &known); err != nil {
			return nil, fmt.Errorf("the model's metadata %q cannot be read: %w", key, err)
		}
	}
	return known, nil
}

// Meter measures the ranges of real-valued inputs. It skips tokens, which have no scale, and recurrent states.
type Meter map[string]*samples

type samples struct {
	lo, hi []float32
	images bool
}

// NewMeter returns a Meter for the inputs of a model.
func NewMeter(g *graph.Graph) Meter {
	m, states := Meter{}, lowering.States(g)
	for _, in := range g.Inputs() {
		if in.Type().IsFloat() && in.Axis == 0 && !states[in] {
			m[in.Name] = &samples{}
		}
	}
	return m
}

// Add takes a batch of an input.
func (m Meter) Add(input string, shape []int, values []float32) {
	s := m[input]
	if s == nil || len(shape) == 0 || len(values) < max(shape[0], 1) {
		return
	}
	for sample := range slices.Chunk(values, len(values)/max(shape[0], 1)) {
		lo, hi := float32(math.MaxFloat32), float32(-math.MaxFloat32)
		for _, v := range sample {
			if v < lo && v > -math.MaxFloat32 {
				lo = v
			}
			if v > hi && v < math.MaxFloat32 {
				hi = v
			}
		}
		if lo <= hi {
			s.lo, s.hi, s.images = append(s.lo, lo), append(s.hi, hi), len(shape) >= 4
		}
	}
}

// Range returns the range of an input so far, and whether it has one.
func (m Meter) Range(input string) (Range, bool) {
	s := m[input]
	if s == nil || s.lo == nil {
		return Range{}, false
	}
	return Range{Lo: slices.Min(s.lo), Hi: slices.Max(s.hi), Typical: s.median(func(lo, hi float32) float32 { return max(-lo, hi) })}, true
}

func (s *samples) median(of func(lo, hi float32) float32) float32 {
	values := make([]float32, len(s.lo))
	for i, lo := range s.lo {
		values[i] = of(lo, s.hi[i])
	}
	slices.Sort(values)
	return values[(len(values)-1)/2]
}

// Store saves the ranges so far in a model, in place of any others.
func (m Meter) Store(g *graph.Graph) {
	found := map[string]Range{}
	for input := range m {
		if r, has := m.Range(input); has {
			r.Float = g.Stage == graph.Float
			found[input] = r
		}
	}
	if delete(g.Meta, key); len(found) == 0 {
		return
	}
	text, _ := json.Marshal(found) // the numbers are finite
	g.SetMeta(key, string(text))
}

const (
	// Values are too large if most samples exceed the range by maxExcess of its width, as −1 to 1 exceeds 0 to 1.
	// Fewer than manySamples may all be outliers, so they must exceed it by proportionally more.
	maxExcess, manySamples = 0.75, 16
	// A float model clips nothing, and is given floatSlack times as much.
	floatSlack = 16
	// Values are too small if no sample reaches minPeak of the typical magnitude, which leaves them only a few codes.
	minPeak = 1. / 32
)

// Check reports an input whose samples, as a whole, are far from the range stored in a model.
func (m Meter) Check(g *graph.Graph) error {
	known, err := Of(g)
	for _, in := range g.Inputs() {
		stored := known[in.Name]
		seen, has := m.Range(in.Name)
		if !has || stored.Lo >= stored.Hi {
			continue
		}
		s, peak := m[in.Name], max(-seen.Lo, seen.Hi)
		excess := s.median(func(lo, hi float32) float32 { return max(stored.Lo-lo, hi-stored.Hi) })
		if stored.Float {
			excess /= floatSlack
		}
		tooLarge := excess > (stored.Hi-stored.Lo)*maxExcess*max(manySamples/float32(len(s.lo)), 1)
		tooSmall := seen.Lo < seen.Hi && peak < minPeak*stored.Typical && (s.images || len(s.lo) >= manySamples)
		if tooLarge || tooSmall {
			return fmt.Errorf("input %q goes from %.4g to %.4g, but the model was calibrated or trained on %.4g to %.4g; %s",
				in.Name, seen.Lo, seen.Hi, stored.Lo, stored.Hi, remedy(seen, stored))
		}
	}
	return err
}

func remedy(seen, stored Range) string {
	switch {
	case seen.Bytes() && !stored.Bytes():
		return "these look like bytes, so divide them by 255 and normalize them as the model's data was"
	case stored.Bytes() && !seen.Bytes():
		return "the model seems to take pixels from 0 to 255"
	}
	return "scale and normalize the data as the model's was"
}

// Bytes reports whether r could be that of pixels from 0 to 255.
func (r Range) Bytes() bool { return r.Lo >= 0 && r.Hi > 16 && r.Hi <= 255 }
