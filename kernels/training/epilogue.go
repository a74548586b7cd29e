package training

import (
	"math"
)

// These are the portable kernels, and the definition of the generated ones, bit for bit. Tensors are
// rows of width values, and per-channel operands and sums are one such row.

// MaxMark is the largest magnitude of a mark, which package passes explains.
const MaxMark = math.MaxInt16

// atLeast gives lo for NaN.
func atLeast(v, lo float32) float32 {
	if v > lo {
		return v
	}
	return lo
}

// atMost gives hi for NaN.
func atMost(v, hi float32) float32 {
	if v < hi {
		return v
	}
	return hi
}

// rounded clamps v and rounds it half to even. NaN gives lo.
func rounded(v, lo, hi float32) float32 {
	const shift = 3 << 22 // floats of this size are one apart
	return float32(atMost(atLeast(v, lo), hi)+shift) - shift
}

func markOf(magnitude, v, lo, hi float32) int16 {
	mark := int16(rounded(magnitude, 1, MaxMark))
	if v > lo && v < hi {
		return mark
	}
	return -mark
}

// unmark gives the masked gradient and the magnitude of a mark.
func unmark(dz float32, mark int16) (g, magnitude float32) {
	if mark > 0 {
		return dz, float32(mark)
	}
	return 0, -float32(mark)
}

func moments(sums, squares, lo, hi, y, pivots []float32, rows, width int) {
	for r := range rows {
		for c, v := range y[r*width:][:width] {
			d := v - pivots[c]
			sums[c] += d
			squares[c] += float32(d * d)
			lo[c], hi[c] = atMost(v, lo[c]), atLeast(v, hi[c])
		}
	}
}

func toCodes(codes []uint8, marks []int16, y, a, b, markA, markB []float32, rows, width int, passLo, passHi, lo, hi float32, zero int32) {
	for r := range rows {
		for c, x := range y[r*width:][:width] {
			v := float32(x*a[c]) + b[c]
			codes[r*width+c] = uint8(int32(rounded(v, lo, hi)) + zero)
			marks[r*width+c] = markOf(float32(x*markA[c])+markB[c], v, passLo, passHi)
		}
	}
}

func toChannelCodes(codes []uint8, marks []int16, y, a, b, markA, markB []float32, rows, width int, passLo, passHi, lo, hi, zero []float32) {
	for i := range rows * width {
		c := i % width
		toCodes(codes[i:], marks[i:], y[i:], a[c:], b[c:], markA[c:], markB[c:], 1, 1, passLo[c], passHi[c], lo[c], hi[c], int32(zero[c]))
	}
}

func toFloats(z []float32, marks []int16, y, a, b, markA, markB []float32, rows, width int, lo, hi float32) {
	for r := range rows {
		for c, x := range y[r*width:][:width] {
			v := float32(x*a[c]) + b[c]
			z[r*width+c] = atMost(hi, atLeast(lo, v)) // in this order NaN stays
			marks[r*width+c] = markOf(float32(x*markA[c])+markB[c], v, lo, hi)
		}
	}
}

func addCodes(y []float32, a, b []uint8, zeroA, scaleA, zeroB, scaleB float32) {
	for i := range y {
		y[i] = float32((float32(a[i])-zeroA)*scaleA) + float32((float32(b[i])-zeroB)*scaleB)
	}
}

func maskedSums(plain, marked, dz []float32, marks []int16, rows, width int) {
	for r := range rows {
		for c, d := range dz[r*width:][:width] {
			g, magnitude := unmark(d, marks[r*width+c])
			plain[c] += g
			marked[c] += float32(g * magnitude)
		}
	}
}

func scaleSums(sums, dz []float32, marks []int16, codes []uint8, a, b []float32, rows, width int, clipLo, clipHi, lo, hi float32, zero int32) {
	for r := range rows {
		for c, d := range dz[r*width:][:width] {
			_, magnitude := unmark(d, marks[r*width+c])
			v := atMost(atLeast(float32(magnitude*a[c])+b[c], clipLo), clipHi)
			if !(v > lo && v < hi) {
				v = 0
			}
			sums[c] += float32(d * (float32(int32(codes[r*width+c])-zero) - v))
		}
	}
}

func channelScaleSums(sums, dz []float32, marks []int16, codes []uint8, a, b []float32, rows, width int, clipLo, clipHi, lo, hi, zero []float32) {
	for i := range rows * width {
		c := i % width
		scaleSums(sums[c:], dz[i:], marks[i:], codes[i:], a[c:], b[c:], 1, 1, clipLo[c], clipHi[c], lo[c], hi[c], int32(zero[c]))
	}
}

func propagate(dz []float32, marks []int16, gains, a, b []float32, rows, width int) {
	for r := range rows {
		for c, d := range dz[r*width:][:width] {
			g, magnitude := unmark(d, marks[r*width+c])
			dz[r*width+c] = float32(g*gains[c]) + (float32(magnitude*a[c]) + b[c])
		}
	}
}

func quantizeWeights(codes []int8, weights, steps []float32, rows, width int, lo, hi float32) {
	for r := range rows {
		for c, w := range weights[r*width:][:width] {
			codes[r*width+c] = int8(rounded(w/steps[c], lo, hi))
		}
	}
}

func dequantizeWeights(weights []float32, codes []int8, scales []float32, rows, width int) {
	for r := range rows {
		for c, code := range codes[r*width:][:width] {
			weights[r*width+c] = float32(code) * scales[c]
		}
	}
}

func throughWeights(weightSums, codeSums, gradient, weights []float32, codes []int8, steps, gains []float32, rows, width int, middle, reach float32) {
	for r := range rows {
		for c, g := range gradient[r*width:][:width] {
			w := weights[r*width+c]
			codeSums[c] += float32(g * float32(codes[r*width+c]))
			off := w - float32(min(max(steps[c], -math.MaxFloat32), math.MaxFloat32)*middle) // a step may be infinite
			if !(max(off, -off) < max(steps[c], -steps[c])*reach) {
				g = 0
			}
			weightSums[c] += float32(g * w)
			gradient[r*width+c] = g * gains[c]
		}
	}
}
