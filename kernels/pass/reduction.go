package pass

import "github.com/qatkit/qatkit/quant/function"

// Strands is the number of partial results of a long reduction: element i goes to strand i mod Strands,
// and the strands are then combined by halves. That order is the same for every CPU and every layout.
const Strands = 32

// Reduction combines the values along an axis.
type Reduction struct {
	// Kernel is SumColumns, MinColumns or MaxColumns.
	Kernel func(dst, src []float32, stride int)
	// Length is the size of the axis, and Stride the distance of its elements.
	Length, Stride int
}

// Run reduces the first len(dst) columns of src. Room holds Strands times as many floats.
func (r Reduction) Run(dst, src, room []float32) {
	width := len(dst)
	if r.Length < Strands {
		copy(dst, src)
		r.Kernel(dst, src[min(r.Stride, len(src)):][:max((r.Length-2)*r.Stride+1, 0)], r.Stride)
		return
	}
	if width == r.Stride { // all strands lie side by side
		whole, strands := r.Length/Strands*Strands*width, room[:Strands*width]
		copy(strands, src)
		r.Kernel(strands, src[len(strands):whole], len(strands))
		if rest := src[whole : r.Length*width]; len(rest) > 0 {
			r.Kernel(strands[:len(rest)], rest, len(rest))
		}
	} else {
		for s := range Strands {
			strand := room[s*width:][:width]
			copy(strand, src[s*r.Stride:])
			if s+Strands < r.Length {
				r.Kernel(strand, src[(s+Strands)*r.Stride:(r.Length-1)*r.Stride+1], Strands*r.Stride)
			}
		}
	}
	for half := Strands / 2 * width; half >= width; half /= 2 {
		r.Kernel(room[:half], room[half:2*half], half)
	}
	copy(dst, room)
}

// Moments gives the mean of x, and one over the root of its variance plus epsilon. Room holds Strands floats.
func (m *Matrices) Moments(x []float32, epsilon float32, room []float32) (mean, scale float32) {
	whole, strands := len(x)/Strands*Strands, (*[Strands]float32)(room)
	rest := x[whole:]
	clear(strands[:])
	if m.SumColumns(strands[:], x[:whole], Strands); len(rest) > 0 {
		m.SumColumns(strands[:len(rest)], rest, Strands)
	}
	mean = total(strands) / float32(len(x))
	clear(strands[:])
	if m.SquareColumns(strands[:], x[:whole], mean); len(rest) > 0 {
		m.SquareColumns(strands[:len(rest)], rest, mean)
	}
	return mean, 1 / function.Sqrt32(total(strands)/float32(len(x))+epsilon)
}

func total(s *[Strands]float32) float32 {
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
