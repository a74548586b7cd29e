package pixel

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

func TestMain(m *testing.M) {
	kerneltest.Main(m, func(isa kernels.ISA) []any { return []any{KernelsFor(isa)} })
}

func random[T kernels.Number](tr kerneltest.Trial, count int, mask uint32) []T {
	values := make([]T, count)
	for i := range values {
		values[i] = T(int32(tr.Uint32() & mask))
	}
	return kerneltest.Guarded(tr, tr.Edge, values)
}

func same[T kernels.Number](tr kerneltest.Trial, name string, count int, run func(k *Kernels, dst []T)) {
	want, got := random[T](tr, count, 0xff), random[T](tr, count, 0xff)
	run(KernelsFor(kernels.Generic), want)
	run(KernelsFor(tr.ISA), got)
	require.Equal(tr, want, got, "%s of %d", name, count)
}

func TestEveryKernelEqualsItsGoLoop(t *testing.T) {
	kerneltest.Each(t, func(tr kerneltest.Trial) {
		for _, n := range kerneltest.Lengths() {
			a, b, c, d := random[uint8](tr, n, 0xff), random[uint8](tr, n, 0xff), random[uint8](tr, n, 0xff), random[uint8](tr, n, 0xff)
			samples, pairs, colours := random[int32](tr, n+2, 0x3ff03ff), random[int32](tr, n, 0xfff0fff), random[int32](tr, n, 1<<32-1)
			rows, weights := random[uint8](tr, 3*n+4, 0xff), []int32{-1 << 20, 5 << 20, tr.Int32N(1 << 20)}
			same(tr, "BlendChroma", n, func(k *Kernels, dst []int32) { k.BlendChroma(dst, a, b, c, d, 12, 4) })
			same(tr, "WidenChroma", 2*n, func(k *Kernels, dst []int32) { k.WidenChroma(dst, samples, n) })
			same(tr, "FromYCbCr", n, func(k *Kernels, dst []int32) { k.FromYCbCr(dst, a, pairs) })
			same(tr, "Luma", n, func(k *Kernels, dst []uint8) { k.Luma(dst, colours) })
			same(tr, "Resample", n, func(k *Kernels, dst []uint8) { k.Resample(dst, rows, weights, n+2) })
			same(tr, "Normalize", n, func(k *Kernels, dst []float32) { k.Normalize(dst, a, 0.485, 0.229) })
		}
	})
}
