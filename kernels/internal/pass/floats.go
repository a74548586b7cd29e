package pass

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/quant"
)

// clamp lets NaN through.
func clamp(x, lo, hi float32) float32 {
	if x < lo {
		return lo
	}
	if x > hi {
		return hi
	}
	return x
}

func clip(dst, src []float32, lo, hi float32) {
	for i, x := range src {
		dst[i] = clamp(x, lo, hi)
	}
}

func addFloats(dst, a, b []float32, lo, hi float32) {
	for i := range dst {
		dst[i] = clamp(a[i]+b[i], lo, hi)
	}
}

func subFloats(dst, a, b []float32, lo, hi float32) {
	for i := range dst {
		dst[i] = clamp(a[i]-b[i], lo, hi)
	}
}

func mulFloats(dst, a, b []float32, lo, hi float32) {
	for i := range dst {
		dst[i] = clamp(a[i]*b[i], lo, hi)
	}
}

func divFloats(dst, a, b []float32, lo, hi float32) {
	for i := range dst {
		dst[i] = clamp(a[i]/b[i], lo, hi)
	}
}

func affineFloats(dst, src, a, b []float32, lo, hi float32) {
	for i, x := range src {
		dst[i] = clamp(float32(x*a[i])+b[i], lo, hi)
	}
}

func preluFloats(dst, src, slopes []float32) {
	for i, x := range src {
		if x < 0 {
			x *= slopes[i]
		}
		dst[i] = x
	}
}

func hardSigmoid(dst, src []float32, alpha, beta float32) {
	for i, x := range src {
		dst[i] = clamp(float32(x*alpha)+beta, 0, 1)
	}
}

func hardSwish(dst, src []float32) {
	for i, x := range src {
		dst[i] = x * clamp(float32(x*(1.0/6))+0.5, 0, 1)
	}
}

func exp(dst, src []float32) {
	for i, x := range src {
		dst[i] = float32(math.Exp(float64(x)))
	}
}

func sigmoid(dst, src []float32) {
	for i, x := range src {
		dst[i] = float32(1 / (1 + math.Exp(-float64(x))))
	}
}

func silu(dst, src []float32) {
	for i, x := range src {
		dst[i] = float32(float64(x) / (1 + math.Exp(-float64(x))))
	}
}

func tanh(dst, src []float32) {
	for i, x := range src {
		dst[i] = float32(math.Tanh(float64(x)))
	}
}

func avgPoolFloats(dst, src []float32, offsets []int, pixels, step, channels int, divisor float32) {
	for i := range pixels {
		sums := dst[i*channels:][:channels]
		clear(sums)
		for _, offset := range offsets {
			for c, x := range src[i*step+offset:][:channels] {
				sums[c] += x
			}
		}
		for c := range sums {
			sums[c] /= divisor
		}
	}
}

// findNaN gives 1 if src holds a NaN, and otherwise 0.
func findNaN(src []float32) (nan int32) {
	for _, x := range src {
		if x != x {
			return 1
		}
	}
	return 0
}

// expRows finds the peak of each row, and gives the exponentials of the row less that, and their sum.
func expRows(dst, src, peaks, sums []float32, width int) {
	for r := range sums {
		row, sum := src[r*width:][:width], 0.0
		peaks[r] = slices.Max(row)
		for i, x := range row {
			e := math.Exp(float64(x - peaks[r]))
			dst[r*width+i], sum = float32(e), sum+e
		}
		sums[r] = float32(sum)
	}
}

func divideRows(dst, sums []float32, width int) {
	for r, sum := range sums {
		for i := range width {
			dst[r*width+i] /= sum
		}
	}
}

func shiftRows(dst, src, peaks, logs []float32, width int) {
	for r, log := range logs {
		for i, x := range src[r*width:][:width] {
			dst[r*width+i] = x - peaks[r] - log
		}
	}
}

func blend(dst, a, b []float32, w float32) {
	for i := range dst {
		dst[i] = quant.Blend(a[i], b[i], w)
	}
}

func blendPixels(dst, src []float32, lows, highs []int, weights []float32, channels int) {
	for i, w := range weights {
		blend(dst[i*channels:][:channels], src[lows[i]:], src[highs[i]:], w)
	}
}
