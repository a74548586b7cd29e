package training

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant/function"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

// The Go loops are checked against PyTorch by the conformance test of package graph, and by package train.
func TestKernelsEqualTheirLoops(t *testing.T) {
	calls := map[string]func(k *Kernels, v [][]float32){
		"adam": func(k *Kernels, v [][]float32) {
			for i, square := range v[3] {
				v[3][i] = max(square, -square)
			}
			k.Adam(v[0], v[1], v[2], v[3], v[1], 0.7, 0.01, 0.1, 0.001, 0.99, 0.03, 1e-3)
		},
		"momentum":         func(k *Kernels, v [][]float32) { k.Momentum(v[0], v[1], v[2], 0.7, 0.01, 0.9, 0.03) },
		"add scaled":       func(k *Kernels, v [][]float32) { k.AddScaled(v[0], v[1], 0.3) },
		"dropout":          func(k *Kernels, v [][]float32) { k.Dropout(v[0], v[1], Counters(), -12345, -1<<29, 1.6) },
		"prelu":            func(k *Kernels, v [][]float32) { k.PreluSlope(v[0], v[1], v[2], v[3]) },
		"negative product": func(k *Kernels, v [][]float32) { k.NegativeProduct(v[0], v[1], v[2]) },
	}
	for i, f := range function.All {
		calls[f.Name] = func(k *Kernels, v [][]float32) {
			SlopesFor(k.ISA).Kernels[i](v[0], v[1], v[2], v[3], 0.2, 0.4)
		}
	}
	kerneltest.Each(t, func(t kerneltest.Trial) {
		k := KernelsFor(t.ISA)
		require.Equal(t, t.ISA == kernels.Generic, k.ISA == kernels.Generic, "assembly serves every other set")
		for _, n := range kerneltest.Lengths() {
			got := [][]float32{t.Extremes(n, 4), t.Extremes(n, 4), t.Extremes(n, 4), t.Extremes(n, 4)}
			copy(got[2], []float32{-3, 3, 0, 1}) // the kinks
			var start, want [4][]float32
			for i := range got {
				start[i] = slices.Clone(got[i])
			}
			for name, call := range calls {
				for i := range got {
					copy(got[i], start[i])
					want[i] = slices.Clone(start[i])
				}
				call(k, got)
				call(KernelsFor(kernels.Generic), want[:])
				for i := range got {
					kerneltest.Equal(t, got[i], func(at int) float32 { return want[i][at] }, name, n)
				}
			}
		}
	})
}

func TestDot(t *testing.T) {
	kerneltest.Each(t, func(t kerneltest.Trial) {
		for _, n := range kerneltest.Lengths() {
			a, b := t.Floats(n, 1), t.Floats(n, 1)
			var want float64
			for i := range a {
				want += float64(a[i]) * float64(b[i])
			}
			require.InDelta(t, want, KernelsFor(t.ISA).Dot(a, b), 1e-4)
		}
	})
}

func TestMomentsNeverBecomeSubnormal(t *testing.T) {
	w, zero, mean, square, velocity := []float32{1}, []float32{0}, []float32{-1}, []float32{1}, []float32{-1}
	for range 400 {
		adam(w, zero, mean, square, zero, 1, 0, 0.5, 0.5, 1, 0, 1e-8)
		momentum(w, zero, velocity, 1, 0, 0.5, 0)
	}
	for _, moment := range slices.Concat(mean, square, velocity) {
		require.InDelta(t, -80, math.Log2(float64(moment)), 2)
	}
}

func TestAZeroWithNoGradientStaysZero(t *testing.T) {
	kerneltest.Each(t, func(t kerneltest.Trial) {
		for _, n := range kerneltest.Lengths() {
			k, zeros := KernelsFor(t.ISA), func() []float32 { return make([]float32, n) }
			w := zeros()
			k.Adam(w, zeros(), zeros(), zeros(), slices.Repeat([]float32{1}, n), 1, 0.01, 0.1, 0.001, 0.99, 0.03, 1e-8)
			k.Momentum(w, zeros(), zeros(), 1, 0.01, 0.9, 0.03)
			require.Equal(t, zeros(), w)
		}
	})
}

func BenchmarkAdam(b *testing.B) {
	kerneltest.Benchmark(b, "adam", pass.Grain, func(isa kernels.ISA) func() {
		k, v := KernelsFor(isa), slices.Repeat([]float32{1}, 4*pass.Grain)
		return func() {
			k.Adam(v[:pass.Grain], v[pass.Grain:], v[2*pass.Grain:], v[3*pass.Grain:], v[pass.Grain:], 1, 0, 0.1, 0.001, 1, 1e-6, 1e-8)
		}
	})
}
