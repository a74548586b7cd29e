package pass

import (
	"slices"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/quant/function"
)

// These take a whole number of rows, each as wide as the first operand that has a value for each column.

func toFloats(dst []float32, src []uint8, scales, zeros []float32) {
	for start := 0; start < len(dst); start += len(scales) {
		for c, scale := range scales {
			dst[start+c] = (float32(src[start+c]) - zeros[c]) * scale
		}
	}
}

func toCodes(dst []uint8, src, inverses, outZeros []float32, hi float32) {
	for start := 0; start < len(dst); start += len(inverses) {
		for c, inverse := range inverses {
			dst[start+c] = ChannelCode(src[start+c], inverse, outZeros[c], hi)
		}
	}
}

func addToCodes(dst []uint8, src []float32, codes []uint8, scales, zeros, inverses, outZeros []float32, hi float32) {
	for start := 0; start < len(dst); start += len(inverses) {
		for c, inverse := range inverses {
			dst[start+c] = ChannelCode(src[start+c]+float32((float32(codes[start+c])-zeros[c])*scales[c]), inverse, outZeros[c], hi)
		}
	}
}

func gateToCodes(dst, codes []uint8, gates, scales, zeros, inverses, outZeros []float32, hi float32) {
	for start := 0; start < len(dst); start += len(inverses) {
		for c, inverse := range inverses {
			dst[start+c] = ChannelCode(float32((float32(codes[start+c])-zeros[c])*scales[c])*gates[c], inverse, outZeros[c], hi)
		}
	}
}

func averageToFloats(dst []float32, src []uint8, offsets []int, scales, zeros []float32, pixels, step int, divisor float32) {
	for i := range pixels {
		for c, scale := range scales {
			var sum float32
			for _, offset := range offsets {
				sum += float32((float32(src[i*step+offset+c]) - zeros[c]) * scale)
			}
			dst[i*len(scales)+c] = sum / divisor
		}
	}
}

func addRow(x, row []float32) {
	for x := range slices.Chunk(x, len(row)) {
		for c, y := range row {
			x[c] += y
		}
	}
}

func mulRow(x, row []float32) {
	for x := range slices.Chunk(x, len(row)) {
		for c, y := range row {
			x[c] *= y
		}
	}
}

func preluRow(x, row []float32) {
	for x := range slices.Chunk(x, len(row)) {
		for c, slope := range row {
			x[c] = function.IfLess32(x[c], 0, x[c]*slope, x[c])
		}
	}
}

// lowBytes takes the first byte in memory of each word, which need not be aligned.
func lowBytes(dst []uint8, src []int16, rows, width, dstStep, srcStep int) {
	bytes := rawbytes.View[uint8](src)
	for r := range rows {
		for c := range width {
			dst[r*dstStep+c] = bytes[2*(r*srcStep+c)]
		}
	}
}
