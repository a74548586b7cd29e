package pass

import "github.com/qatkit/qatkit/quant/function"

// Accumulators is the number of partial results of a long reduction: element i goes to accumulator i mod Accumulators,
// and those are then combined pairwise. That order is the same for every CPU and every layout.
const Accumulators = 32

// Reduction combines the values along an axis.
type Reduction struct {
	// Kernel is SumColumns, MinColumns or MaxColumns.
	Kernel func(dst, src []float32, stride int)
	// Length is the size of the axis, and Stride the distance of its elements.
	Length, Stride int
}

// Run reduces the first len(dst) columns of src. scratch holds Accumulators·len(dst) floats.
func (r Reduction) Run(dst, src, scratch []float32) {
	width := len(dst)
	if r.Length < Accumulators {
		copy(dst, src)
		r.Kernel(dst, src[min(r.Stride, len(src)):][:max((r.Length-2)*r.Stride+1, 0)], r.Stride)
		return
	}
	if width == r.Stride { // the accumulators are contiguous
		whole, partials := r.Length/Accumulators*Accumulators*width, scratch[:Accumulators*width]
		copy(partials, src)
		r.Kernel(partials, src[len(partials):whole], len(partials))
		if rest := src[whole : r.Length*width]; len(rest) > 0 {
			r.Kernel(partials[:len(rest)], rest, len(rest))
		}
	} else {
		for s := range Accumulators {
			partial := scratch[s*width:][:width]
			copy(partial, src[s*r.Stride:])
			if s+Accumulators < r.Length {
				r.Kernel(partial, src[(s+Accumulators)*r.Stride:(r.Length-1)*r.Stride+1], Accumulators*r.Stride)
			}
		}
	}
	for half := Accumulators / 2 * width; half >= width; half /= 2 {
		r.Kernel(scratch[:half], scratch[half:2*half], half)
	}
	copy(dst, scratch)
}

// Moments gives the mean of x, and 1/√(variance + epsilon). scratch holds Accumulators floats.
func (m *Matrices) Moments(x []float32, epsilon float32, scratch []float32) (mean, scale float32) {
	whole, partials := len(x)/Accumulators*Accumulators, (*[Accumulators]float32)(scratch)
	rest := x[whole:]
	clear(partials[:])
	if m.SumColumns(partials[:], x[:whole], Accumulators); len(rest) > 0 {
		m.SumColumns(partials[:len(rest)], rest, Accumulators)
	}
	mean = sumByHalves(partials) / float32(len(x))
	clear(partials[:])
	if m.SquareColumns(partials[:], x[:whole], mean); len(rest) > 0 {
		m.SquareColumns(partials[:len(rest)], rest, mean)
	}
	return mean, 1 / function.Sqrt32(sumByHalves(partials)/float32(len(x))+epsilon)
}

func sumByHalves(s *[Accumulators]float32) float32 {
	quarter := func(i int) float32 {
		return (s[i] + s[i+16] + (s[i+8] + s[i+24])) + (s[i+4] + s[i+20] + (s[i+12] + s[i+28]))
	}
	return (quarter(0) + quarter(2)) + (quarter(1) + quarter(3))
}

// Multiply sets dst, in rows of a width, to a·b. Each sum is a chain of fused multiply-adds, in order.
func (m *Matrices) Multiply(dst, a, b []float32, width int) {
	rows, depth := len(dst)/width, len(b)/width
	a = a[:rows*depth]
	r := 0
	for ; r+4 <= rows; r += 4 {
		m.MultiplyFourRows(dst[r*width:], a[r*depth:], b, depth, width)
	}
	for ; r < rows; r++ {
		m.MultiplyRow(dst[r*width:], a[r*depth:], b, depth, width)
	}
}
