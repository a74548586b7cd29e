package probe

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/internal/testkit/kerneltest"
	"github.com/qatkit/qatkit/kernels"
)

func TestMain(m *testing.M) {
	kerneltest.Main(m, func(isa kernels.ISA) []any { return []any{probesFor(isa)} })
}

func TestProbesEqualTheirGoLoops(t *testing.T) {
	kerneltest.Each(t, func(t kerneltest.Trial) {
		k := probesFor(t.ISA)
		require.Equal(t, t.ISA == kernels.Generic, k.ISA == kernels.Generic)
		for _, n := range kerneltest.Lengths() {
			signed, wantSigned := rawbytes.View[int8](t.Codes(n)), make([]int8, n)
			x, y := rawbytes.View[int8](t.Codes(n+2)), kerneltest.Guarded(t, t.Edge, make([]int32, n))
			for i := range y {
				y[i] = []int32{int32(x[i+2]), t.Int32N(256) - 128, int32(t.Uint32())}[t.IntN(3)]
			}
			require.Equal(t, integers(wantSigned, x, y, 2, n+2), k.integers(signed, x, y, 2, n+2))
			kerneltest.Equal(t, signed, func(i int) int8 { return wantSigned[i] }, "integers")

			got, want, u, v := t.Floats(n, 1), make([]float32, n), t.Extremes(n, 9), t.Extremes(n, 9)
			for range n / 4 {
				i := t.IntN(n)
				u[i], v[i], v[t.IntN(n)] = 2, 2, float32(t.IntN(18))-8.5
			}
			least := []float32{k.floats(got, u, v)}
			kerneltest.Equal(t, least, func(int) float32 { return floats(want, u, v) }, "least")
			kerneltest.Equal(t, got, func(i int) float32 { return want[i] }, "floats")

			halves, wantHalves, wide := rawbytes.View[int16](t.Codes(2*n)), make([]int16, n), rawbytes.View[int16](t.Codes(2*n))
			k.words(halves, wide)
			words(wantHalves, wide)
			kerneltest.Equal(t, halves, func(i int) int16 { return wantHalves[i] }, "words")

			codes, wantCodes, src := t.Codes(n), make([]uint8, n), t.Codes(n)
			k.bytes(codes, src)
			bytes(wantCodes, src)
			kerneltest.Equal(t, codes, func(i int) uint8 { return wantCodes[i] }, "bytes")
		}
	})
}
