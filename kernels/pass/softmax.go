package pass

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/quant/function"
)

// SoftmaxScratch is the floats of scratch memory that each row takes. That memory must be aligned for float64.
const SoftmaxScratch = 10

// narrowRows are shorter than it takes a vector kernel to find their peaks.
const narrowRows = 12

// Softmax normalizes each run of width values.
func (k *Floats) Softmax(dst, src []float32, width int, scratch []float32) {
	_, sums := k.exponentials(dst, src, width, scratch)
	k.DivideRows(dst, sums, width)
}

// LogSoftmax gives the logarithm of Softmax. Its scratch memory is longer by len(src).
func (k *Floats) LogSoftmax(dst, src []float32, width int, scratch []float32) {
	peaks, sums := k.exponentials(scratch[len(src)/width*SoftmaxScratch:][:len(src)], src, width, scratch)
	for r, sum := range sums {
		sums[r] = function.Log32(sum)
	}
	k.ShiftRows(dst, src, peaks, sums, width)
}

// exponentials gives the exponential of each value less the peak of its row, the peaks, and the sums of the rows.
func (k *Floats) exponentials(dst, src []float32, width int, scratch []float32) (peaks, sums []float32) {
	rows := len(src) / width
	fours, peaks, sums := rawbytes.View[float64](scratch[:8*rows]), scratch[8*rows:9*rows], scratch[9*rows:10*rows]
	if width > narrowRows {
		k.ExpRows(dst, src, peaks, width)
	} else {
		for r := range peaks {
			row, shifted := src[r*width:][:width], dst[r*width:][:width]
			peak := row[0]
			for _, x := range row[1:] {
				peak = max(peak, x)
			}
			for i, x := range row {
				shifted[i] = x - peak
			}
			peaks[r] = peak
		}
		FunctionsFor(k.ISA).Kernels[function.Index(graph.Exp)](dst[:len(src)], dst[:len(src)], 0, 0)
	}
	whole := width &^ 3
	k.SumFours(fours, dst, rows, whole, width)
	for r := range sums {
		partial := (*[4]float64)(fours[4*r:])
		first := partial[0]
		for _, x := range dst[r*width+whole:][:width-whole] {
			first += float64(x)
		}
		sums[r] = float32(first + partial[1] + (partial[2] + partial[3]))
	}
	return peaks, sums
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
