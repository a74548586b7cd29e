package training

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

func TestMain(m *testing.M) {
	kerneltest.Main(m, func(isa kernels.ISA) []any { return []any{KernelsFor(isa), SlopesFor(isa)} })
}

// trial makes the buffers of one call, each against a guard page, and remembers them.
type trial struct {
	t           *testing.T
	edge        kerneltest.Edge
	random      *rand.Rand
	rows, width int
	buffers     [][]byte
	// floats are compared apart, since one NaN is as good as another.
	floats [][]float32
}

func integers[T uint8 | int8 | int16](tr *trial, count int, value func() int) []T {
	values := make([]T, count)
	for i := range values {
		values[i] = T(value())
	}
	values = kerneltest.Guarded(tr.t, tr.edge, values)
	tr.buffers = append(tr.buffers, rawbytes.View[byte](values))
	return values
}

func (tr *trial) codes() []uint8 { return integers[uint8](tr, tr.rows*tr.width, tr.random.Int) }

func (tr *trial) signed() []int8 { return integers[int8](tr, tr.rows*tr.width, tr.random.Int) }

func (tr *trial) marks() []int16 { return integers[int16](tr, tr.rows*tr.width, tr.random.Int) }

// values gives multiples of a half now and then, for ties, and a few that are not finite if wild.
func (tr *trial) values(count int, size float64, wild bool) []float32 {
	values := make([]float32, count)
	for i := range values {
		v := tr.random.NormFloat64() * size
		switch n := tr.random.IntN(40); {
		case n < 10 && math.Abs(v) > 1:
			v = math.Round(2*v) / 2
		case n < 14 && wild:
			v = []float64{math.NaN(), math.Inf(1), math.Inf(-1), 1e30}[n%4]
		}
		values[i] = float32(v)
	}
	values = kerneltest.Guarded(tr.t, tr.edge, values)
	tr.floats = append(tr.floats, values)
	return values
}

func (tr *trial) matrix(size float64) []float32 { return tr.values(tr.rows*tr.width, size, false) }

func (tr *trial) wild(size float64) []float32 { return tr.values(tr.rows*tr.width, size, true) }

func (tr *trial) row(size float64) []float32 { return tr.values(tr.width, size, false) }

// cycle gives a row that repeats some values.
func (tr *trial) cycle(values ...float32) []float32 {
	return kerneltest.Guarded(tr.t, tr.edge, slices.Repeat(values, tr.width)[:tr.width])
}

// windows gives overlapping windows of three taps, one for each row, and the size of their input.
func (tr *trial) windows() (offsets []int, step, size int) {
	return []int{0, tr.width, 2 * tr.width}, 2 * tr.width, (2*tr.rows + 1) * tr.width
}

var calls = map[string]func(k *Kernels, tr *trial){
	"Moments": func(k *Kernels, tr *trial) {
		k.Moments(tr.row(1), tr.row(1), tr.row(9), tr.row(9), tr.matrix(9), tr.row(1), tr.rows, tr.width)
	},
	"ToCodes": func(k *Kernels, tr *trial) {
		k.ToCodes(tr.codes(), tr.marks(), tr.wild(50), tr.row(2), tr.row(9), tr.row(300), tr.row(9000), tr.rows, tr.width, -20.5, 90, -100, 155, 100)
	},
	"ToChannelCodes": func(k *Kernels, tr *trial) {
		k.ToChannelCodes(tr.codes(), tr.marks(), tr.wild(50), tr.row(2), tr.row(9), tr.row(300), tr.row(9000), tr.rows, tr.width,
			tr.cycle(-20.5, -9), tr.cycle(90, 70, 80), tr.cycle(-100, -20, 0), tr.cycle(155, 235, 15), tr.cycle(100, 20, 0))
	},
	"ChannelScaleSums": func(k *Kernels, tr *trial) {
		k.ChannelScaleSums(tr.row(1), tr.matrix(1), tr.marks(), tr.codes(), tr.row(1e-3), tr.row(3), tr.rows, tr.width,
			tr.cycle(-2, 0), tr.cycle(12, 6, 9), tr.cycle(-3.5, -0.5), tr.cycle(9.5, 12.5), tr.cycle(3, 0))
	},
	"ToFloats": func(k *Kernels, tr *trial) {
		k.ToFloats(tr.matrix(1), tr.marks(), tr.wild(5), tr.row(2), tr.row(2), tr.row(3000), tr.row(9000), tr.rows, tr.width, -1, 6)
	},
	"AddCodes": func(k *Kernels, tr *trial) { k.AddCodes(tr.matrix(1), tr.codes(), tr.codes(), 3, 0.1, 200, -0.7) },
	"MaskedSums": func(k *Kernels, tr *trial) {
		k.MaskedSums(tr.row(1), tr.row(1), tr.matrix(1), tr.marks(), tr.rows, tr.width)
	},
	"ScaleSums": func(k *Kernels, tr *trial) {
		k.ScaleSums(tr.row(1), tr.matrix(1), tr.marks(), tr.codes(), tr.row(1e-3), tr.row(3), tr.rows, tr.width, -2, 12, -3.5, 9.5, 3)
	},
	"Propagate": func(k *Kernels, tr *trial) {
		k.Propagate(tr.matrix(1), tr.marks(), tr.row(1), tr.row(1e-4), tr.row(1), tr.rows, tr.width)
	},
	"QuantizeWeights": func(k *Kernels, tr *trial) {
		k.QuantizeWeights(tr.signed(), tr.wild(60), tr.row(2), tr.rows, tr.width, -127, 127)
	},
	"DequantizeWeights": func(k *Kernels, tr *trial) {
		k.DequantizeWeights(tr.matrix(1), tr.signed(), tr.row(1), tr.rows, tr.width)
	},
	"ThroughWeights": func(k *Kernels, tr *trial) {
		k.ThroughWeights(tr.row(1), tr.row(1), tr.matrix(1), tr.matrix(9), tr.signed(), tr.row(2), tr.row(1), tr.rows, tr.width, -0.5, 7.5)
	},
	"PoolCodes": func(k *Kernels, tr *trial) {
		offsets, step, size := tr.windows()
		src := integers[uint8](tr, size, func() int { return 85 * tr.random.IntN(4) })
		k.PoolCodes(tr.codes(), tr.codes(), src, offsets, tr.rows, step, tr.width)
	},
	"PoolFloats": func(k *Kernels, tr *trial) {
		offsets, step, size := tr.windows()
		k.PoolFloats(tr.matrix(1), tr.codes(), tr.values(size, 2, true), offsets, tr.rows, step, tr.width)
	},
	"Unpool": func(k *Kernels, tr *trial) {
		offsets, step, size := tr.windows()
		winners := integers[uint8](tr, tr.rows*tr.width, func() int { return tr.random.IntN(len(offsets)) })
		k.Unpool(tr.values(size, 1, false), tr.matrix(1), winners, offsets, tr.rows, step, tr.width)
	},
}

func TestKernelsEqualTheirPortableTwins(t *testing.T) {
	kerneltest.EachISA(t, func(t *testing.T, isa kernels.ISA) {
		if isa != kernels.Generic {
			require.NotEqual(t, kernels.Generic, KernelsFor(isa).ISA, "no assembly serves this set")
		}
		for name, call := range calls {
			t.Run(name, func(t *testing.T) {
				for _, width := range []int{1, 3, 4, 8, 15, 16, 31, 32, 64, 95, 191} {
					for _, edge := range kerneltest.Edges {
						run := func(k *Kernels) *trial {
							tr := &trial{t: t, edge: edge, random: rand.New(rand.NewPCG(1, uint64(width))), rows: 1 + width%5, width: width}
							call(k, tr)
							return tr
						}
						want, got := run(KernelsFor(kernels.Generic)), run(KernelsFor(isa))
						require.Equal(t, want.buffers, got.buffers, "width %d", width)
						require.Equal(t, bitsOf(want.floats), bitsOf(got.floats), "width %d", width)
					}
				}
			})
		}
	})
}

func bitsOf(buffers [][]float32) (bits []uint32) {
	for _, values := range buffers {
		for _, v := range values {
			if math.IsNaN(float64(v)) {
				v = float32(math.NaN())
			}
			bits = append(bits, math.Float32bits(v))
		}
	}
	return bits
}
