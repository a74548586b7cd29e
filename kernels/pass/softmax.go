package pass

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/quant/function"
)

// SoftmaxScratch is the floats of scratch memory that each row takes. That memory must be aligned for float64.
const SoftmaxScratch = narrowRows + 2

// narrowRows are too short for vectors, so they are transposed.
const narrowRows = 12

// Softmax normalizes each run of width values.
func (k *Floats) Softmax(dst, src []float32, width int, scratch []float32) {
	rows := len(src) / width
	_, sums := k.exponentials(dst, src, width, scratch)
	if width > narrowRows {
		k.DivideRows(dst, sums, width)
		return
	}
	for column := range slices.Chunk(scratch[:len(src)], rows) {
		k.DivFloats(column, column, sums, -infinity, infinity)
	}
	k.Transposer().Rectangle(dst, scratch, width, rows, width, rows)
}

// LogSoftmax gives the logarithm of Softmax. Its scratch memory is longer by len(src).
func (k *Floats) LogSoftmax(dst, src []float32, width int, scratch []float32) {
	peaks, sums := k.exponentials(scratch[len(src)/width*SoftmaxScratch:][:len(src)], src, width, scratch)
	for r, sum := range sums {
		sums[r] = function.Log32(sum)
	}
	k.ShiftRows(dst, src, peaks, sums, width)
}

var infinity = float32(math.Inf(1))

// exponentials gives the exponential of each value less the peak of its row, the peaks, and the sums of the rows. Those of
// narrow rows are left transposed in scratch.
func (k *Floats) exponentials(dst, src []float32, width int, scratch []float32) (peaks, sums []float32) {
	rows, whole := len(src)/width, width&^3
	peaks, sums = scratch[narrowRows*rows:][:rows], scratch[(narrowRows+1)*rows:][:rows]
	if width > narrowRows {
		fours := rawbytes.View[float64](scratch[:8*rows])
		k.ExpRows(dst, src, peaks, width)
		k.SumFours(fours, dst, rows, whole, width)
		for r := range sums {
			sums[r] = finishSum(fours[4*r], fours[4*r+1], fours[4*r+2], fours[4*r+3], dst[r*width+whole:], width-whole, 1)
		}
		return peaks, sums
	}
	columns := scratch[:len(src)]
	k.Transposer().Rectangle(columns, src, rows, width, rows, width)
	copy(peaks, columns)
	MatricesFor(k.ISA).MaxColumns(peaks, columns, rows)
	for column := range slices.Chunk(columns, rows) {
		k.SubFloats(column, column, peaks, -infinity, infinity)
	}
	FunctionsFor(k.ISA).Kernels[function.Index(graph.Exp)](columns, columns, 0, 0)
	for r := range sums {
		var a, b, c, d float64
		for at := r; at < whole*rows; at += 4 * rows {
			a, b, c, d = a+float64(columns[at]), b+float64(columns[at+rows]), c+float64(columns[at+2*rows]), d+float64(columns[at+3*rows])
		}
		sums[r] = finishSum(a, b, c, d, scratch[whole*rows+r:], width-whole, rows)
	}
	return peaks, sums
}

// finishSum adds the last values of a row to the first of its four sums, and then those to each other.
func finishSum(a, b, c, d float64, rest []float32, count, stride int) float32 {
	for i := range count {
		a += float64(rest[i*stride])
	}
	return float32(a + b + (c + d))
}

// sumFours gives four sums for each row, of every fourth among its first values. That order is the same on every CPU.
func sumFours(dst []float64, src []float32, rows, count, width int) {
	for r := range rows {
		var a, b, c, d float64
		for row := src[r*width:][:count]; len(row) >= 4; row = row[4:] {
			a, b, c, d = a+float64(row[0]), b+float64(row[1]), c+float64(row[2]), d+float64(row[3])
		}
		*(*[4]float64)(dst[4*r:]) = [4]float64{a, b, c, d}
	}
}
