package i8_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	i8 "github.com/qatkit/qatkit/kernels/int8"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

func eachPasses(t *testing.T, test func(kerneltest.Trial, *i8.Passes)) {
	kerneltest.Each(t, func(t kerneltest.Trial) {
		p, err := i8.NewPasses(t.ISA, t.Team)
		require.NoError(t, err)
		require.Equal(t, t.ISA == kernels.Generic, p.Kernel("add") == "generic/add", "assembly must serve every other set")
		test(t, p)
	})
}

// out ends every formula, without package quant.
func out(v float32, p quant.Params) uint8 {
	if math.IsNaN(float64(v)) {
		return p.Lo
	}
	return uint8(min(max(math.RoundToEven(float64(v))+float64(p.Zero), float64(p.Lo)), float64(p.Hi)))
}

func centered(q uint8, p quant.Params) float32 { return float32(int(q) - int(p.Zero)) }

func hasNaN(floats []float32) bool {
	return slices.ContainsFunc(floats, func(x float32) bool { return math.IsNaN(float64(x)) })
}

func TestFlatPassesEqualTheirFormulas(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *i8.Passes) {
		table := t.Codes(256)
		for _, n := range kerneltest.Lengths() {
			dst, src, floats := t.Codes(n), t.Codes(n), t.Extremes(n, 150)
			x, y := t.Params(1), t.Params(2)
			for range n / 4 { // ties, where multiplying by a reciprocal would go wrong
				floats[t.IntN(n)] = (float32(t.IntN(200)) - 99.5) * x.Scale
			}
			require.Equal(t, !hasNaN(floats), p.Quantize(dst, floats, x))
			kerneltest.Equal(t, dst, func(i int) uint8 { return out(floats[i]/x.Scale, x) }, "quantize", x)
			p.Dequantize(floats, src, x)
			kerneltest.Equal(t, floats, func(i int) float32 { return centered(src[i], x) * x.Scale }, "dequantize", x)
			p.Lookup(dst, src, table)
			kerneltest.Equal(t, dst, func(i int) uint8 { return table[src[i]] }, "lookup")
			copy(dst, src)
			p.Requantize(dst, dst, x, y)
			kerneltest.Equal(t, dst, func(i int) uint8 { return out(centered(src[i], x)*(x.Scale/y.Scale), y) }, "requantize in place", x, y)
		}
	})
}

func TestLookupReachesEveryEntryFromEvenAndOddPlaces(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *i8.Passes) {
		table, src, dst := t.Codes(256), t.Codes(514), t.Codes(514)
		for i, code := range t.Perm(256) {
			table[i], src[i], src[257+i] = uint8(code), uint8(i), uint8(i)
		}
		p.Lookup(dst, src, table)
		kerneltest.Equal(t, dst, func(i int) uint8 { return table[src[i]] })
	})
}

func TestQuantizeFindsALoneNaN(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *i8.Passes) {
		for _, channels := range []int{1, 2, 3} {
			s := kernels.Shape{Batch: 1, Pixels: 95, Channels: channels}
			dst, src, x := t.Codes(s.Elements()), t.Floats(s.Elements(), 1), t.Params(1)
			for i := range src {
				src[i] = float32(math.NaN())
				require.False(t, p.QuantizeChannelsLast(dst, src, s, x), "NaN at %d", i)
				src[i] = float32(math.Inf(1))
			}
			require.True(t, p.QuantizeChannelsLast(dst, src, s, x))
		}
	})
}

func TestLayoutChangesEqualAPlainLoop(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *i8.Passes) {
		for _, s := range kerneltest.Shapes() {
			dst, src, floats, x := t.Codes(s.Elements()), t.Codes(s.Elements()), t.Extremes(s.Elements(), 150), t.Params(1)
			first := func(i int) int { return kerneltest.Transposed(i, s.Channels, s.Pixels) }
			last := func(i int) int { return kerneltest.Transposed(i, s.Pixels, s.Channels) }
			require.Equal(t, !hasNaN(floats), p.QuantizeChannelsLast(dst, floats, s, x))
			kerneltest.Equal(t, dst, func(i int) uint8 { return out(floats[first(i)]/x.Scale, x) }, "quantize", s)
			p.DequantizeChannelsFirst(floats, src, s, x)
			kerneltest.Equal(t, floats, func(i int) float32 { return centered(src[last(i)], x) * x.Scale }, "dequantize", s)
			p.Transpose(dst, src, s.Batch, s.Channels, s.Pixels)
			kerneltest.Equal(t, dst, func(i int) uint8 { return src[first(i)] }, "to channels-last", s)
			p.Transpose(dst, src, s.Batch, s.Pixels, s.Channels)
			kerneltest.Equal(t, dst, func(i int) uint8 { return src[last(i)] }, "to channels-first", s)
		}
	})
}

func TestArithmeticBroadcastsAndEqualsItsFormulas(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *i8.Passes) {
		for _, s := range kerneltest.Shapes() {
			dst := t.Codes(s.Elements())
			for _, lengths := range kerneltest.Broadcasts(s) {
				a, b := i8.Operand{Codes: t.Codes(lengths[0]), Params: t.Params(1)}, i8.Operand{Codes: t.Codes(lengths[1]), Params: t.Params(1)}
				at := func(o i8.Operand, i int) float32 { return centered(kerneltest.Broadcast(o.Codes, s, i), o.Params) }
				y := t.Params(2)
				ma, mb := a.Params.Scale/y.Scale, b.Params.Scale/y.Scale
				p.Add(dst, a, b, s, y)
				kerneltest.Equal(t, dst, func(i int) uint8 { return out(float32(at(a, i)*ma)+float32(at(b, i)*mb), y) }, "add", s, lengths)
				p.Sub(dst, a, b, s, y)
				kerneltest.Equal(t, dst, func(i int) uint8 { return out(float32(at(a, i)*ma)-float32(at(b, i)*mb), y) }, "sub", s, lengths)
				y = t.Params(128)
				m := a.Params.Scale * b.Params.Scale / y.Scale
				p.Mul(dst, a, b, s, y)
				kerneltest.Equal(t, dst, func(i int) uint8 { return out(at(a, i)*at(b, i)*m, y) }, "mul", s, lengths)
			}
		}
	})
}

func TestChannelwisePassesEqualTheirFormulas(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *i8.Passes) {
		for _, s := range kerneltest.Shapes() {
			dst, src, x, y := t.Codes(s.Elements()), t.Codes(s.Elements()), t.Params(1), t.Params(2)
			a, b := t.Floats(s.Channels, 1), t.Floats(s.Channels, 50)
			p.Affine(dst, src, a, b, x, y)
			kerneltest.Equal(t, dst, func(i int) uint8 { return out(float32(centered(src[i], x)*a[i%len(a)])+b[i%len(b)], y) }, "affine", s)
			p.PReLU(dst, src, a, x, y)
			kerneltest.Equal(t, dst, func(i int) uint8 {
				if v := centered(src[i], x); v < 0 {
					return out(v*(x.Scale*a[i%len(a)]/y.Scale), y)
				}
				return out(centered(src[i], x)*(x.Scale/y.Scale), y)
			}, "prelu", s)
		}
	})
}

func TestPoolingEqualsAPlainLoop(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *i8.Passes) {
		for _, g := range t.Pools() {
			from, to := g.Shapes()
			largest, means, src := t.Codes(to.Elements()), t.Codes(to.Elements()), t.Codes(from.Elements())
			for i := range src { // so that a large window does not always hold 255
				src[i] = min(src[i], uint8(t.Uint32()), uint8(t.Uint32()))
			}
			x, y := t.Params(1), t.Params(1)
			p.MaxPool(largest, src, g)
			p.AvgPool(means, src, g, x, y)
			wantLargest := make([]uint8, len(largest))
			kerneltest.Equal(t, means, func(i int) uint8 {
				inputs, divisor := kerneltest.Window(g, i)
				sum := int64(0)
				for _, k := range inputs {
					wantLargest[i], sum = max(wantLargest[i], src[k]), sum+int64(src[k])-int64(x.Zero)
				}
				return out(float32(sum)*(x.Scale/(y.Scale*float32(divisor))), y)
			}, "average", g)
			kerneltest.Equal(t, largest, func(i int) uint8 { return wantLargest[i] }, "max", g)
		}
	})
}

func TestAverageOfAVolumeWhoseSumOverflowsAnInt32(t *testing.T) {
	if testing.Short() {
		t.Skip("the volume is large")
	}
	p, err := i8.NewPasses(slices.Max(kerneltest.ISAs(t)), nil)
	require.NoError(t, err)
	src, dst, unit := slices.Repeat([]uint8{250}, 9<<20), []uint8{0}, quant.Params{Scale: 1, Hi: 255}
	p.AvgPool(dst, src, kernels.GlobalPool(kernels.Shape{Batch: 1, Pixels: len(src), Channels: 1}), unit, unit)
	require.Equal(t, []uint8{250}, dst)
}

func TestPassesOnKnownValues(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *i8.Passes) {
		dst, unit := t.Codes(7), quant.Params{Scale: 1, Hi: 255}
		require.True(t, p.Quantize(dst, []float32{0.5, 1.5, 2.5, -0.5, -1.5, 1e10, -1e10}, quant.Params{Scale: 1, Zero: 129, Hi: 255}))
		require.Equal(t, []uint8{129, 131, 131, 129, 127, 255, 0}, dst)

		dst, w := dst[:3], graph.Window{Size: []int{2}, Stride: []int{2}}
		p.AvgPool(dst, []uint8{0, 1, 1, 2, 2, 3}, kerneltest.Pool(t, w, false, 1, 1, 6), unit, unit)
		require.Equal(t, []uint8{0, 2, 2}, dst, "ties go to even")
		w.Before, w.After, w.Ceil = []int{1}, []int{1}, true
		p.MaxPool(dst, []uint8{1, 2, 3, 4, 5}, kerneltest.Pool(t, w, false, 1, 1, 5))
		require.Equal(t, []uint8{1, 3, 5}, dst, "no window starts in the padding")
		w.Size = []int{3}
		p.AvgPool(dst, []uint8{6, 6, 6, 6}, kerneltest.Pool(t, w, true, 1, 1, 4), unit, unit)
		require.Equal(t, []uint8{4, 6, 3}, dst, "what hangs over the padding is not counted")
	})
}

func TestResizeEqualsAPlainLoop(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *i8.Passes) {
		for _, r := range t.Resizes() {
			dst, src, x, y := t.Codes(r.Out.Elements()), t.Codes(r.In.Elements()), t.Params(1), t.Params(1)
			p.Resize(dst, src, r.Resize, x, y)
			kerneltest.Equal(t, dst, func(i int) uint8 {
				return out(r.At(i, func(k int) float32 { return centered(src[k], x) })*(x.Scale/y.Scale), y)
			}, r.In, r.Out)
		}
	})
}

func TestPassesRefuseBuffersOfTheWrongLength(t *testing.T) {
	p, err := i8.NewPasses(kernels.Generic, nil)
	require.NoError(t, err)
	six, five, s := make([]uint8, 6), make([]uint8, 5, 6), kernels.Shape{Batch: 1, Pixels: 2, Channels: 3}
	require.PanicsWithValue(t, "kernels: a buffer has 5 elements instead of 6", func() { p.Transpose(six, five, 1, 2, 3) })
	require.PanicsWithValue(t, "kernels: an operand of 5 elements does not broadcast to {Batch:1 Pixels:2 Channels:3}", func() {
		p.Add(six, i8.Operand{Codes: six}, i8.Operand{Codes: five}, s, quant.Params{})
	})
	_, err = i8.NewPasses(kernels.ISA(99), nil)
	require.ErrorContains(t, err, "cannot run")
}

// workloads gives every pass on one square image.
func workloads(t testing.TB, side, channels int) map[string]func(*i8.Passes) {
	s, x := kernels.Shape{Batch: 1, Pixels: side * side, Channels: channels}, quant.Params{Scale: 0.1, Zero: 3, Hi: 255}
	dst, src, floats := kernels.Aligned[uint8](s.Elements()), kernels.Aligned[uint8](s.Elements()), kernels.Aligned[float32](s.Elements())
	whole, pixel, table := i8.Operand{Codes: src, Params: x}, i8.Operand{Codes: src[:channels], Params: x}, make([]uint8, 256)
	pool, global := kerneltest.Pool(t, graph.Window{Size: []int{3, 3}, Stride: []int{2, 2}, Same: graph.SameLower}, false, 1, channels, side, side), kernels.GlobalPool(s)
	resize := kernels.NewResize(&graph.Resampling{Factors: []float32{2}, Sampling: graph.Interpolate}, 1, []int{side / 2, side / 2}, channels)
	return map[string]func(*i8.Passes){
		"quantize":   func(p *i8.Passes) { p.QuantizeChannelsLast(dst, floats, s, x) },
		"dequantize": func(p *i8.Passes) { p.DequantizeChannelsFirst(floats, src, s, x) },
		"transpose":  func(p *i8.Passes) { p.Transpose(dst, src, 1, s.Pixels, channels) },
		"requantize": func(p *i8.Passes) { p.Requantize(dst, src, x, x) },
		"lookup":     func(p *i8.Passes) { p.Lookup(dst, src, table) },
		"add":        func(p *i8.Passes) { p.Add(dst, whole, whole, s, x) },
		"excite":     func(p *i8.Passes) { p.Mul(dst, whole, pixel, s, x) },
		"affine":     func(p *i8.Passes) { p.Affine(dst, src, floats[:channels], floats[:channels], x, x) },
		"prelu":      func(p *i8.Passes) { p.PReLU(dst, src, floats[:channels], x, x) },
		"max":        func(p *i8.Passes) { p.MaxPool(dst[:len(dst)/4], src, pool) },
		"average":    func(p *i8.Passes) { p.AvgPool(dst[:len(dst)/4], src, pool, x, x) },
		"global":     func(p *i8.Passes) { p.AvgPool(dst[:channels], src, global, x, x) },
		"resize":     func(p *i8.Passes) { p.Resize(dst, src[:len(src)/4], resize, x, x) },
	}
}

func TestWarmPassesAllocateNothing(t *testing.T) {
	p, err := i8.NewPasses(slices.Max(kerneltest.ISAs(t)), nil)
	require.NoError(t, err)
	for name, run := range workloads(t, 54, 24) {
		// The count is the whole process's, so one run alone would show the runtime's own now and then.
		require.Zero(t, testing.AllocsPerRun(4, func() { run(p) }), name)
	}
}

func BenchmarkPasses(b *testing.B) {
	for _, size := range [][2]int{{224, 3}, {56, 24}, {28, 128}} {
		side, channels := size[0], size[1]
		runs := workloads(b, side, channels)
		for _, name := range slices.Sorted(maps.Keys(runs)) {
			kerneltest.Benchmark(b, fmt.Sprintf("%s/%dx%[2]dx%d", name, side, channels), side*side*channels, func(isa kernels.ISA) func() {
				p, err := i8.NewPasses(isa, nil)
				require.NoError(b, err)
				run := runs[name]
				return func() { run(p) }
			})
		}
	}
}
