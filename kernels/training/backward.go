package training

import (
	"sync"

	"github.com/qatkit/qatkit/kernels/pass"
)

func preluSlope(dx, dy, x, slopes []float32) {
	for i := range dx {
		if dx[i] = dy[i]; !(x[i] > 0) {
			dx[i] *= slopes[i]
		}
	}
}

// negativeProduct gives the terms of the gradient of a PReLU's slope.
func negativeProduct(dst, dy, x []float32) {
	for i := range dst {
		if dst[i] = dy[i] * x[i]; x[i] > 0 {
			dst[i] = 0
		}
	}
}

// Counters gives the pass.Grain numbers from which Kernels.Dropout draws. The caller does not change them.
var Counters = sync.OnceValue(func() []int32 {
	counters := make([]int32, pass.Grain)
	for i := range counters {
		counters[i] = int32(uint32(i) * 0x9e3779b9)
	}
	return counters
})

// dropout zeroes the values whose hash of counter and key is below threshold, and multiplies the
// others by gain. A hash is uniform over int32, and the same key gives the same mask again.
func dropout(dst, src []float32, counters []int32, key, threshold int32, gain float32) {
	for i := range dst {
		hash := uint32(counters[i] + key)
		hash = (hash ^ hash>>16) * 0x21f0aaad
		hash = (hash ^ hash>>15) * 0x735a2d97
		if dst[i] = src[i] * gain; int32(hash) < threshold {
			dst[i] = 0
		}
	}
}
