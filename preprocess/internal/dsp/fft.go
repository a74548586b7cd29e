package dsp

// FFT transforms signals of one length, which is fast if it has only small prime factors.
type FFT struct{ roots, x, y []complex128 }

// NewFFT returns an FFT of a length. It is not safe for concurrent use.
func NewFFT(length int) *FFT {
	f := &FFT{make([]complex128, length), make([]complex128, length), make([]complex128, length)}
	for i := range f.roots {
		f.roots[i] = complex(Turn(-float64(i) / float64(length)))
	}
	return f
}

func times(a, b complex128) complex128 {
	return complex(float64(real(a)*real(b))-float64(imag(a)*imag(b)), float64(real(a)*imag(b))+float64(imag(a)*real(b)))
}

// Power fills dst with the squared magnitudes of the first frequencies of a signal. It follows Stockham, with a pass for each factor.
func (f *FFT) Power(dst, signal []float64) {
	x, y := f.x, f.y
	for i, v := range signal {
		x[i] = complex(v, 0)
	}
	for radix, done := 2, 1; done < len(x); done *= radix {
		for len(x)/done%radix != 0 {
			radix++
		}
		f.pass(y, x, radix, done)
		x, y = y, x
	}
	for i, v := range x[:len(dst)] {
		dst[i] = float64(real(v)*real(v)) + float64(imag(v)*imag(v))
	}
}

func (f *FFT) pass(y, x []complex128, radix, stride int) {
	part := len(x) / radix
	for from := 0; from < part; from += stride {
		for q := from; q < from+stride; q++ {
			out := y[from*(radix-1)+q:]
			if radix == 2 {
				out[0], out[stride] = x[q]+x[q+part], times(x[q]-x[q+part], f.roots[from])
				continue
			}
			for k := range radix {
				sum := x[q]
				for r, root := 1, 0; r < radix; r++ {
					if root += k * part; root >= len(x) {
						root -= len(x)
					}
					sum += times(x[q+r*part], f.roots[root])
				}
				out[k*stride] = times(sum, f.roots[k*from])
			}
		}
	}
}
