package observers

import "fmt"

// rangeOnly is the base of statistics that remember nothing but their last range.
type rangeOnly struct{}

func (rangeOnly) Needs() Need { return Range }
func (rangeOnly) Memory() int { return 0 }

type minMax struct {
	rangeOnly
	forgets bool
}

func newMinMax(s Settings) (Statistic, error) { return minMax{forgets: s.Weight}, nil }

func (m minMax) Update(_ []float64, b Batch) (lo, hi float32) {
	if b.First || m.forgets {
		return b.Lo, b.Hi
	}
	return min(b.Lo, b.LastLo), max(b.Hi, b.LastHi)
}

type movingAverage struct {
	minMax
	rate float64
}

func newMovingAverage(s Settings) (Statistic, error) {
	rate := s.Options["rate"]
	if rate <= 0 || rate > 1 {
		return nil, fmt.Errorf("the rate %v must be above 0 and at most 1", rate)
	}
	return movingAverage{minMax{forgets: s.Weight}, rate}, nil
}

func (m movingAverage) Update(_ []float64, b Batch) (lo, hi float32) {
	if b.First || b.Calibrating {
		return m.minMax.Update(nil, b)
	}
	return m.toward(b.LastLo, b.Lo), m.toward(b.LastHi, b.Hi)
}

func (m movingAverage) toward(from, to float32) float32 {
	return float32(float64(from) + float64(m.rate*(float64(to)-float64(from))))
}

type fixed struct{ lo, hi float32 }

func newFixed(s Settings) (Statistic, error) {
	f := fixed{float32(s.Options["min"]), float32(s.Options["max"])}
	if f.lo >= f.hi {
		return nil, fmt.Errorf("min = %v must be below max = %v", f.lo, f.hi)
	}
	return f, nil
}

func (fixed) Needs() Need                                { return Nothing }
func (fixed) Memory() int                                { return 0 }
func (f fixed) Update([]float64, Batch) (lo, hi float32) { return f.lo, f.hi }
