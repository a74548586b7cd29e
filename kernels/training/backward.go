package training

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
