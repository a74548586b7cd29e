package training

// ArgMaxPool is max pooling that also stores each argmax in winners, as an index into offsets. A NaN wins.
func ArgMaxPool[T uint8 | float32, W uint8 | int32](dst []T, winners []W, src []T, offsets []int, pixels, step, channels int) {
	for p := range pixels {
		best, winner := dst[p*channels:][:channels], winners[p*channels:][:channels]
		copy(best, src[p*step+offsets[0]:])
		clear(winner)
		for tap, offset := range offsets {
			for c, v := range src[p*step+offset:][:channels] {
				if v > best[c] || v != v { //nolint:gocritic // v != v finds NaN
					best[c], winner[c] = v, W(tap)
				}
			}
		}
	}
}

// Unpool adds each gradient to the input that won.
func Unpool[W uint8 | int32](dx, dy []float32, winners []W, offsets []int, pixels, step, channels int) {
	for p := range pixels {
		for c, g := range dy[p*channels:][:channels] {
			dx[p*step+offsets[winners[p*channels+c]]+c] += g
		}
	}
}
