package kerneltest

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
)

// Trial is one way to run kernels: an instruction set, a guarded edge and a team.
type Trial struct {
	*testing.T
	*rand.Rand
	ISA  kernels.ISA
	Edge Edge
	Team *kernels.Team
}

// Each runs a seeded test for every instruction set, with each edge of its buffers guarded.
func Each(t *testing.T, test func(Trial)) {
	t.Helper()
	EachISA(t, func(t *testing.T, isa kernels.ISA) {
		for _, edge := range Edges {
			test(Trial{t, rand.New(rand.NewPCG(1, uint64(edge))), isa, edge, kernels.NewTeam(1 + 2*int(edge))})
		}
	})
}

// Lengths lists the lengths that leave each remainder of a vector of floats, and that reach every
// loop over bytes.
func Lengths() []int {
	if testing.Short() {
		return []int{0, 1, 3, 4, 13, 16, 64, 95, 256, 383}
	}
	lengths := []int{95, 127, 128, 129, 191, 255, 256, 257, 383, 767}
	for n := range 81 {
		lengths = append(lengths, n)
	}
	return lengths
}

// Shapes lists batches with every small number of channels, and some that take several tasks.
func Shapes() []kernels.Shape {
	sizes := [][3]int{{2, 95, 1}, {2, 95, 2}, {2, 95, 3}, {2, 95, 4}, {3, 9, 5}, {2, 1, 24}, {2, 19, 27}, {1, 67, 70}, {0, 3, 3}}
	if !testing.Short() {
		sizes = append(sizes, [][3]int{{3, 700, 24}, {2, 6001, 3}, {5, 3, 2500}, {1, 40000, 1}, {900, 4, 10}}...)
		for n := 1; n <= 20; n++ {
			sizes = append(sizes, [][3]int{{2, 21 - n, n}, {2, n, 3}, {1, 2, n}, {1, 4, 60 + n}}...)
		}
	}
	var shapes []kernels.Shape
	for _, s := range sizes {
		shapes = append(shapes, kernels.Shape{Batch: s[0], Pixels: s[1], Channels: s[2]})
	}
	return shapes
}

// Broadcasts lists the pairs of lengths that the operands of a batch may have.
func Broadcasts(s kernels.Shape) [][2]int {
	whole, perSample := s.Elements(), s.Batch*s.Channels
	return [][2]int{{whole, whole}, {whole, perSample}, {s.Channels, whole}, {perSample, 1}}
}

// Broadcast returns the element of an operand that stands at position i of a batch.
func Broadcast[T any](operand []T, s kernels.Shape, i int) T {
	if len(operand) != s.Elements() && len(operand) == s.Batch*s.Channels {
		return operand[i/(s.Pixels*s.Channels)*s.Channels+i%s.Channels]
	}
	return operand[i%len(operand)]
}

// Transposed returns the position in (batch, rows, cols) of element i of its transpose.
func Transposed(i, rows, cols int) int { return i - i%(rows*cols) + i%rows*cols + i/rows%cols }

// Codes returns guarded random codes, many of them at the ends of the range.
func (t Trial) Codes(n int) []uint8 {
	codes := Guarded(t, t.Edge, make([]uint8, n))
	for i := range codes {
		r := t.Uint32()
		if codes[i] = uint8(r); r>>8%8 == 0 {
			codes[i] = uint8(r % 2 * 255)
		}
	}
	return codes
}

// Floats returns guarded random values within ±limit.
func (t Trial) Floats(n int, limit float32) []float32 {
	floats := Guarded(t, t.Edge, make([]float32, n))
	for i := range floats {
		floats[i] = (2*t.Float32() - 1) * limit
	}
	return floats
}

var (
	infinity = float32(math.Inf(1))
	extremes = []float32{0, -1 / infinity, 1e-40, -1e-10, 1e10, -1e10, math.MaxFloat32, -math.MaxFloat32, infinity, -infinity, float32(math.NaN())}
)

// Extremes is Floats with zeros, tiny, huge and infinite values and NaN among them.
func (t Trial) Extremes(n int, limit float32) []float32 {
	floats := t.Floats(n, limit)
	for range (n + 7) / 8 {
		floats[t.IntN(n)] = extremes[t.IntN(len(extremes))]
	}
	return floats
}

// Params returns parameters with a scale near the one given. Some scales are powers of two, which
// make ties, and most ranges are wide, so that clamping does not hide a wrong result.
func (t Trial) Params(scale float32) quant.Params {
	p := quant.Params{Scale: scale, Zero: []uint8{0, 255, 128, 101, uint8(t.Uint32())}[t.IntN(5)], Hi: 255}
	if t.IntN(3) > 0 {
		p.Scale *= 0.5 + t.Float32()
	}
	if t.IntN(3) == 0 {
		p.Lo, p.Hi = uint8(t.IntN(110)), uint8(255-t.IntN(110))
	}
	return p
}

// Equal stops the test unless got[i] is want(i) throughout. All NaNs count as equal, and so do both zeros.
func Equal[T kernels.Number](t testing.TB, got []T, want func(i int) T, what ...any) {
	t.Helper()
	for i, x := range got {
		if y := want(i); x != y && !(math.IsNaN(float64(x)) && math.IsNaN(float64(y))) {
			t.Fatalf("%v: element %d of %d is %v instead of %v", what, i, len(got), x, y)
		}
	}
}

// Close is Equal for results that may be off by tolerance·(|want| + floor).
func Close(t testing.TB, got []float32, want func(i int) float64, tolerance, floor float64, what ...any) {
	t.Helper()
	Equal(t, got, func(i int) float32 {
		y := want(i)
		if !math.IsInf(y, 0) && math.Abs(float64(got[i])-y) <= tolerance*(math.Abs(y)+floor) {
			return got[i]
		}
		return float32(y)
	}, what...)
}

// Benchmark measures, for each instruction set, what prepare gives, and reports elements a nanosecond.
func Benchmark(b *testing.B, name string, elements int, prepare func(kernels.ISA) func()) {
	for _, isa := range ISAs(b) {
		b.Run(name+"/"+isa.String(), func(b *testing.B) {
			run := prepare(isa)
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(elements)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "elements/ns")
		})
	}
}
