package pass

import (
	"math"

	"github.com/qatkit/qatkit/kernels"
)

func maxPool[T kernels.Number](dst, src []T, offsets []int, pixels, step, channels int, least T) {
	for i := range pixels {
		best := dst[i*channels:][:channels]
		for c := range best {
			best[c] = least
		}
		for _, offset := range offsets {
			for c, x := range src[i*step+offset:][:channels] {
				best[c] = max(best[c], x)
			}
		}
	}
}

func maxPoolCodes(dst, src []uint8, offsets []int, pixels, step, channels int) {
	maxPool(dst, src, offsets, pixels, step, channels, 0)
}

func maxPoolFloats(dst, src []float32, offsets []int, pixels, step, channels int) {
	maxPool(dst, src, offsets, pixels, step, channels, float32(math.Inf(-1)))
}
