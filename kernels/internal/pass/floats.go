package pass

import "math"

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
