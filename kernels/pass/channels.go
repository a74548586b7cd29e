package pass

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/quant/function"
)

// Epilogue takes whole pixels of a channels-last value, from element at on. It may overwrite them.
type Epilogue func(thread, at int, floats []float32)

// RowWidth gives the length to which a per-channel operand is repeated, so that the kernels of Rows run on full
// vectors.
func RowWidth(channels int) int {
	const unrolled, least, most = 32, 128, 1024
	unit := channels
	for unit%unrolled != 0 && 2*unit <= most {
		unit *= 2
	}
	return ceilDiv(least, unit) * unit
}

// EachRows cuts [0, count) into whole rows of a width and one shorter row.
func EachRows(count, width int, run func(lo, hi, width int)) {
	whole := count / width * width
	if whole > 0 {
		run(0, whole, width)
	}
	if whole < count {
		run(whole, count, count-whole)
	}
}

// Quantizer turns whole pixels of channels-last floats into codes with a scale for each channel, and codes of any
// type back. Its slices are rows of the kernels.
type Quantizer struct {
	Scales, Inverses, Zeros []float32
	// Hi is the highest code.
	Hi   float32
	rows *Rows
}

// Set prepares q for a quantized type and a number of channels. It reuses its memory.
func (q *Quantizer) Set(rows *Rows, t graph.Type, channels int) {
	if width := RowWidth(channels); len(q.Zeros) != width {
		q.Scales, q.Inverses, q.Zeros = kernels.Aligned[float32](width), kernels.Aligned[float32](width), kernels.Aligned[float32](width)
	}
	q.rows, q.Hi = rows, float32(t.Codes.Hi)
	for i := range q.Zeros {
		p := t.At(i % channels)
		q.Scales[i], q.Inverses[i], q.Zeros[i] = p.Scale, 1/p.Scale, float32(p.Zero)
	}
}

// Clips reports whether q gives the same codes to floats whether they are clipped or not.
func (q *Quantizer) Clips(clip *graph.Bounds) bool {
	floats, codes := make([]float32, 2*len(q.Zeros)), make([]uint8, 2*len(q.Zeros))
	for i := range q.Zeros {
		floats[i], floats[len(q.Zeros)+i] = clip.Limits()
	}
	q.Quantize(codes, floats)
	return slices.Max(codes[:len(q.Zeros)]) == 0 && float32(slices.Min(codes[len(q.Zeros):])) == q.Hi
}

// Quantize gives the codes of src. NaN gives 0.
func (q *Quantizer) Quantize(dst []uint8, src []float32) {
	EachRows(len(src), len(q.Zeros), func(lo, hi, width int) { q.rows.ToCodes(dst[lo:hi], src[lo:hi], q.Inverses[:width], q.Zeros, q.Hi) })
}

// Dequantize gives the real values of src.
func (q *Quantizer) Dequantize(dst []float32, src []uint8) {
	EachRows(len(dst), len(q.Zeros), func(lo, hi, width int) { q.rows.ToFloats(dst[lo:hi], src[lo:hi], q.Scales[:width], q.Zeros) })
}

// ChannelCode is the code of x in a channel with a scale of its own. Unlike quant.Params.Quantize it multiplies
// and adds in one step, which takes an epilogue half the time.
func ChannelCode(x, inverse, zero, hi float32) uint8 {
	// The shift leaves the sum in the low bits, with 16 after the point. Rounding it to float32 first, which is slow
	// without a fused instruction, can change a code only if it is next to a tie.
	const shift, shiftBits, half = 3 << 35, 0x4238 << 48, 1 << 15
	sum := float64(x)*float64(inverse) + float64(zero) + shift
	fixed := int64(math.Float64bits(sum))
	if uint16(fixed-half+2) <= 4 || sum != sum {
		return quant.Params{Hi: uint8(hi)}.Out(function.MulAdd32(x, inverse, zero))
	}
	return uint8(min((max(fixed, shiftBits)-shiftBits+half)>>16, int64(int32(hi))))
}
