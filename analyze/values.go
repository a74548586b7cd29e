package analyze

import (
	"encoding/json"
	"math"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// Difference is the error of some values against a reference.
type Difference struct {
	// SNR is the signal-to-noise ratio, or +Inf if there is no error.
	SNR Decibels `json:"snr_db"`
	// MaxError is the largest absolute difference, or the largest float32 if one is not finite.
	MaxError float64 `json:"max_error"`

	signal, noise float64
}

// Decibels is a ratio of powers. In JSON, one that is not finite is null.
type Decibels float64

// MarshalJSON implements json.Marshaler.
func (d Decibels) MarshalJSON() ([]byte, error) {
	if math.IsInf(float64(d), 0) || math.IsNaN(float64(d)) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(d))
}

// UnmarshalJSON implements json.Unmarshaler. It reads null as +Inf.
func (d *Decibels) UnmarshalJSON(text []byte) error {
	*d = Decibels(math.Inf(1))
	return json.Unmarshal(text, (*float64)(d))
}

func (d *Difference) add(want, got []float32) {
	signal, noise, largest := d.signal, d.noise, d.MaxError
	for i, w := range want {
		signal += float64(w) * float64(w)
		if got[i] == w {
			continue
		}
		e := distance(w, got[i])
		if noise += e * e; e > largest {
			largest = e
		}
	}
	d.signal, d.noise, d.MaxError = signal, noise, largest
}

// distance is the largest float32 where it is not finite.
func distance(a, b float32) float64 {
	if d := math.Abs(float64(a) - float64(b)); d <= math.MaxFloat32 {
		return d
	}
	return math.MaxFloat32
}

func (d *Difference) finish() {
	if d.SNR = Decibels(math.Inf(1)); d.noise > 0 {
		d.SNR = Decibels(10 * math.Log10(d.signal/d.noise))
	}
}

// codesOf gives the meaning of the codes of each channel of n, or of all, or nil for floats.
func codesOf(n *graph.Node) []quant.Params {
	if n.Type().IsCodes() && !n.Type().IsPerChannel() {
		return []quant.Params{*n.Codes}
	}
	return n.Channels
}

// countBeyond counts the values that would round to a code outside the range, if there are codes.
func countBeyond(values *data.Array, channels []quant.Params) (count int64) {
	run := len(values.Floats)
	if len(channels) > 1 {
		run = graph.Elements(values.Shape[2:])
	}
	for i := 0; len(channels) > 0 && i < len(values.Floats)/run; i++ {
		codes := channels[i%len(channels)]
		lo, hi := codes.Dequantize(codes.Lo)-codes.Scale/2, codes.Dequantize(codes.Hi)+codes.Scale/2
		for _, v := range values.Floats[i*run:][:run] {
			if v < lo || v > hi {
				count++
			}
		}
	}
	return count
}

func clamp(values []float32, bounds *graph.Bounds) {
	lo, hi := bounds.Limits()
	for i, v := range values {
		values[i] = min(max(v, lo), hi)
	}
}

func widen(b *graph.Bounds, values []float32) {
	for _, v := range values {
		if v < b.Lo && v >= -math.MaxFloat32 {
			b.Lo = v
		} else if v > b.Hi && v <= math.MaxFloat32 {
			b.Hi = v
		}
	}
}
