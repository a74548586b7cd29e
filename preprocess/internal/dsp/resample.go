package dsp

import "math"

// The filter is torchaudio's default: a sinc under a Hann window.
const zeroCrossings, rolloff = 6, 0.99

// Resampler changes the rate of a stream. Its output does not depend on how the input is cut into chunks.
type Resampler struct {
	// Every `from` samples become `to`. A new one reads `reach` old ones on either side.
	from, to, reach int
	// taps has the weights of each phase, which is how far a new sample lies past an old one, in parts of `to`.
	taps  []float64
	phase int
	held  []float32
}

// NewResampler takes two positive rates.
func NewResampler(from, to int) *Resampler {
	if from == to {
		return &Resampler{from: 1, to: 1, taps: []float64{1}}
	}
	divisor := from
	for rest := to; rest > 0; {
		divisor, rest = rest, divisor%rest
	}
	cutoff := rolloff * float64(min(from, to)) / float64(from)
	r := &Resampler{from: from / divisor, to: to / divisor, reach: int(math.Ceil(zeroCrossings / cutoff))}
	for phase := range r.to {
		for i := -r.reach; i <= r.reach; i++ {
			r.taps = append(r.taps, cutoff*windowedSinc(float64((float64(i)-float64(phase)/float64(r.to))*cutoff)))
		}
	}
	r.held = make([]float32, r.reach)
	return r
}

func windowedSinc(t float64) float64 {
	switch {
	case t == 0:
		return 1
	case math.Abs(t) >= zeroCrossings:
		return 0
	}
	window, _ := Turn(t / (4 * zeroCrossings))
	_, sin := Turn(float64(t / 2))
	return window * window * sin / (math.Pi * t)
}

// Append adds to dst the new samples that a chunk completes.
func (r *Resampler) Append(dst, chunk []float32) []float32 {
	r.held = append(r.held, chunk...)
	width, at := 2*r.reach+1, 0
	for at+width <= len(r.held) {
		var sum float64
		for i, weight := range r.taps[r.phase*width:][:width] {
			sum += float64(weight * float64(r.held[at+i]))
		}
		dst = append(dst, float32(sum))
		at, r.phase = at+(r.phase+r.from)/r.to, (r.phase+r.from)%r.to
	}
	r.held = append(r.held[:0], r.held[at:]...)
	return dst
}

// Finish adds the new samples that wait for input, as if silence followed.
func (r *Resampler) Finish(dst []float32) []float32 { return r.Append(dst, make([]float32, r.reach)) }
