package graph

import (
	"math"

	"github.com/qatkit/qatkit/graph/size"
)

// Alignment maps the positions of a resized axis to those of its source. The names are ONNX's.
type Alignment string

// The alignments. PyTorch's nearest mode is Asymmetric with Floor, and its linear modes HalfPixel.
const (
	Asymmetric       Alignment = "asymmetric"
	HalfPixel        Alignment = "half_pixel"
	PyTorchHalfPixel Alignment = "pytorch_half_pixel"
	AlignCorners     Alignment = "align_corners"
)

// Sampling says how a position between two inputs gets its value.
type Sampling string

// The samplings: interpolation, and ONNX's four ways of picking the nearest input.
const (
	Interpolate Sampling = "linear"
	Floor       Sampling = "floor"
	Ceil        Sampling = "ceil"
	RoundDown   Sampling = "round_prefer_floor"
	RoundUp     Sampling = "round_prefer_ceil"
)

// Resampling resizes the spatial axes, by Factors or to Sizes. A single factor serves every axis.
type Resampling struct {
	Factors   []float32 `json:"factors,omitempty"`
	Sizes     []int     `json:"sizes,omitempty"`
	Sampling  Sampling  `json:"sampling"`
	Alignment Alignment `json:"alignment"`
	// CopiesEqual leaves an axis as it is if its factor does not change its size, as PyTorch does.
	CopiesEqual bool `json:"copies_equal,omitempty"`
}

// Sample is one position of a resized axis: (1 − Weight) of input Low and Weight of input High.
type Sample struct {
	Low, High int
	Weight    float32
}

// Scaled gives the size of an axis that is resized by a factor. Runtimes find it in float32.
func Scaled(axis, factor size.Expr) size.Expr {
	product := size.Apply("*", axis, factor)
	if !product.IsWhole() {
		product = size.Apply("f32", product)
	}
	return size.Apply("floor", product)
}

// scaled gives the size of a spatial axis after resizing, and its ratio to the size before.
func (r *Resampling) scaled(axis, before int) (int, float64) {
	if r.Sizes != nil {
		return r.Sizes[axis], float64(r.Sizes[axis]) / float64(before)
	}
	factor := float64(r.Factors[min(axis, len(r.Factors)-1)])
	after := Scaled(size.Of(before), size.Of(factor)).Int()
	if r.CopiesEqual && after == before {
		return after, 1
	}
	return after, factor
}

// Samples lists the positions of a spatial axis whose input has the given size.
func (r *Resampling) Samples(axis, size int) []Sample {
	count, factor := r.scaled(axis, size)
	samples, round := make([]Sample, count), func(x float64) float64 { return x }
	if r.Sampling != Interpolate { // which input is nearest can hang on the last bit, and PyTorch and ONNX Runtime find it in float32
		round = func(x float64) float64 { return float64(float32(x)) }
	}
	for i := range samples {
		var x float64
		switch {
		case r.Alignment == Asymmetric:
			x = float64(i) / round(factor)
		case count == 1 && r.Alignment != HalfPixel:
			x = 0
		case r.Alignment == AlignCorners:
			x = float64(i) * float64(size-1) / float64(count-1)
		default:
			x = round((float64(i)+0.5)/round(factor)) - 0.5
		}
		x = r.Sampling.snap(min(max(round(x), 0), float64(size-1)))
		samples[i] = Sample{int(x), int(math.Ceil(x)), float32(x - math.Floor(x))}
	}
	return samples
}

func (s Sampling) snap(x float64) float64 {
	switch s {
	case Floor:
		return math.Floor(x)
	case Ceil:
		return math.Ceil(x)
	case RoundDown:
		return math.Ceil(x - 0.5)
	case RoundUp:
		return math.Floor(x + 0.5)
	default:
		return x
	}
}
