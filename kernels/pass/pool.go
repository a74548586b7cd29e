package pass

import "math"

func maxPoolCodes(dst, src []uint8, offsets []int, pixels, step, channels int) {
	for i := range pixels {
		best := dst[i*channels:][:channels]
		clear(best)
		for _, offset := range offsets {
			for c, x := range src[i*step+offset:][:channels] {
				best[c] = max(best[c], x)
			}
		}
	}
}

func maxPoolFloats(dst, src []float32, offsets []int, pixels, step, channels int) {
	for i := range pixels {
		best := dst[i*channels:][:channels]
		for c := range best {
			best[c] = float32(math.Inf(-1))
		}
		for _, offset := range offsets {
			for c, x := range src[i*step+offset:][:channels] {
				best[c] = larger(best[c], x)
			}
		}
	}
}

// larger keeps best in a tie, as PyTorch and the vector kernels do; Go's max prefers +0 to −0. A NaN wins. It selects
// between bits, which compiles to a conditional move and not to a branch that data would mispredict.
func larger(best, x float32) float32 {
	bits, other := math.Float32bits(best), math.Float32bits(x)
	if x > best {
		bits = other
	}
	if x != x {
		bits = other
	}
	return math.Float32frombits(bits)
}
