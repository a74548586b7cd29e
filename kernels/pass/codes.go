package pass

import (
	"encoding/binary"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/quant"
)

// quantize gives 1 if it met a NaN, and otherwise 0.
func quantize(dst []uint8, src []float32, out quant.Params) (nan int32) {
	for i, x := range src {
		dst[i] = out.Quantize(x)
		if x != x {
			nan = 1
		}
	}
	return nan
}

// quantizePlanes3 gives the three codes of each pixel as the low bytes of a word.
func quantizePlanes3(dst []int32, src []float32, stride int, out quant.Params) (nan int32) {
	clear(dst)
	for plane := range 3 {
		for i, x := range src[plane*stride:][:len(dst)] {
			if dst[i] |= int32(out.Quantize(x)) << (8 * plane); x != x {
				nan = 1
			}
		}
	}
	return nan
}

func dequantize(dst []float32, src []uint8, in quant.Params) {
	for i, q := range src {
		dst[i] = in.Dequantize(q)
	}
}

func requantize(dst, src []uint8, m float32, in, out quant.Params) {
	for i, q := range src {
		dst[i] = out.Requantize(in.Centered(q), m)
	}
}

func addCodes(dst, a, b []uint8, ma, mb float32, pa, pb, out quant.Params) {
	for i := range dst {
		dst[i] = out.Add(pa.Centered(a[i]), ma, pb.Centered(b[i]), mb)
	}
}

func mulCodes(dst, a, b []uint8, m float32, pa, pb, out quant.Params) {
	for i := range dst {
		dst[i] = out.Requantize(pa.Centered(a[i])*pb.Centered(b[i]), m)
	}
}

func affineCodes(dst, src []uint8, a, b []float32, in, out quant.Params) {
	for i, q := range src {
		dst[i] = out.Affine(float32(in.Centered(q)), a[i], b[i])
	}
}

func preluCodes(dst, src []uint8, below []float32, above float32, in, out quant.Params) {
	for i, q := range src {
		m := above
		if q < in.Zero {
			m = below[i]
		}
		dst[i] = out.Requantize(in.Centered(q), m)
	}
}

func lookup(dst, src, table []uint8) {
	codes := (*[256]uint8)(table)
	for i, q := range src {
		dst[i] = codes[q]
	}
}

func avgPoolCodes(dst, src []uint8, offsets []int, pixels, step, channels int, start int32, m float32, out quant.Params) {
	for i := range pixels {
		for c := range channels {
			dst[i*channels+c] = out.Requantize(start+sumTaps(src[i*step+c:], offsets), m)
		}
	}
}

func sumCodes(dst []int32, src []uint8, offsets []int) {
	for c := range dst {
		dst[c] = sumTaps(src[c:], offsets)
	}
}

func sumTaps(src []uint8, offsets []int) (sum int32) {
	for _, offset := range offsets {
		sum += int32(src[offset])
	}
	return sum
}

func scaleToCodes(dst []uint8, src []float32, m float32, out quant.Params) {
	for i, x := range src {
		dst[i] = out.Out(float32(x * m))
	}
}

// packTriples keeps the three low bytes of each word in groups of four, whose high bytes must be 0. Only the bytes of dst count.
func packTriples(dst, src []int32, groups int) {
	for i := range groups {
		out, w := (*[12]uint8)(rawbytes.View[uint8](dst)[12*i:]), (*[4]int32)(src[4*i:])
		binary.LittleEndian.PutUint64(out[:], uint64(w[0])|uint64(w[1])<<24|uint64(w[2])<<48)
		binary.LittleEndian.PutUint32(out[8:], uint32(w[2])>>16|uint32(w[3])<<8)
	}
}
