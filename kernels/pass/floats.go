package pass

import (
	"slices"

	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/quant/function"
)

func clip(dst, src []float32, lo, hi float32) {
	for i, x := range src {
		dst[i] = function.Clamp32(x, lo, hi)
	}
}

func addFloats(dst, a, b []float32, lo, hi float32) {
	for i := range dst {
		dst[i] = function.Clamp32(a[i]+b[i], lo, hi)
	}
}

func subFloats(dst, a, b []float32, lo, hi float32) {
	for i := range dst {
		dst[i] = function.Clamp32(a[i]-b[i], lo, hi)
	}
}

func mulFloats(dst, a, b []float32, lo, hi float32) {
	for i := range dst {
		dst[i] = function.Clamp32(a[i]*b[i], lo, hi)
	}
}

func divFloats(dst, a, b []float32, lo, hi float32) {
	for i := range dst {
		dst[i] = function.Clamp32(a[i]/b[i], lo, hi)
	}
}

func affineFloats(dst, src, a, b []float32, lo, hi float32) {
	for i, x := range src {
		dst[i] = function.Clamp32(float32(x*a[i])+b[i], lo, hi)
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

func expRows(dst, src, peaks []float32, width int) {
	for r := range peaks {
		row := src[r*width:][:width]
		peaks[r] = slices.Max(row)
		for i, x := range row {
			dst[r*width+i] = function.Exp32(x - peaks[r])
		}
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

// mixer gives the kernel that multiplies an outs×ins matrix by ins vectors of length run. dst may be src.
func mixer(ins, outs int, adds bool) func(dst, src, matrix []float32, run, dstStep, srcStep int) {
	return func(dst, src, matrix []float32, run, dstStep, srcStep int) {
		var terms [6]float32
		for c := range run {
			for i := range ins {
				terms[i] = src[c+i*srcStep]
			}
			for o := range outs {
				sum := terms[0] * matrix[o*ins]
				for i := 1; i < ins; i++ {
					sum = function.MulAdd32(terms[i], matrix[o*ins+i], sum)
				}
				if adds {
					sum += dst[c+o*dstStep]
				}
				dst[c+o*dstStep] = sum
			}
		}
	}
}
