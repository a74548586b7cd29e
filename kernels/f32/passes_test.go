package f32_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant/function"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

func eachPasses(t *testing.T, test func(kerneltest.Trial, *f32.Passes)) {
	kerneltest.Each(t, func(t kerneltest.Trial) {
		p, err := f32.NewPasses(t.ISA, t.Team)
		require.NoError(t, err)
		require.Equal(t, t.ISA == kernels.Generic, pass.FloatsFor(t.ISA).ISA == kernels.Generic, "assembly must serve every other set")
		test(t, p)
	})
}

func someBounds(t kerneltest.Trial) *graph.Bounds {
	return []*graph.Bounds{nil, graph.ReLU(), {Lo: -5, Hi: 6}}[t.IntN(3)]
}

func clipped(x float32, b *graph.Bounds) float32 {
	lo, hi := b.Limits()
	return min(max(x, lo), hi)
}

func kernelOf(isa kernels.ISA, op graph.Op) func(dst, src []float32, alpha, beta float32) {
	return pass.FunctionsFor(isa).Kernels[function.Index(op)]
}

func leaky(x, slope float32) float32 {
	if x < 0 {
		return x * slope
	}
	return x
}

func TestPiecewiseActivationsEqualTheirFormulas(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *f32.Passes) {
		for _, n := range kerneltest.Lengths() {
			dst, x, bounds := t.Floats(n, 1), t.Extremes(n, 8), someBounds(t)
			p.Clip(dst, x, bounds)
			kerneltest.Equal(t, dst, func(i int) float32 { return clipped(x[i], bounds) }, "clip")
			kernelOf(t.ISA, graph.LeakyReLU)(dst, x, 0.1, 0)
			kerneltest.Equal(t, dst, func(i int) float32 { return leaky(x[i], 0.1) }, "leaky ReLU")
			kernelOf(t.ISA, graph.HardSigmoid)(dst, x, 0.2, 0.4)
			kerneltest.Equal(t, dst, func(i int) float32 { return min(max(float32(x[i]*0.2)+0.4, 0), 1) }, "hard sigmoid")
			kernelOf(t.ISA, graph.HardSwish)(dst, x, 0, 0)
			kerneltest.Equal(t, dst, func(i int) float32 { return x[i] * min(max(float32(x[i]*(1.0/6))+0.5, 0), 1) }, "hard swish")
		}
	})
}

func TestFunctionsGiveTheSameBitsOnEverySet(t *testing.T) {
	kerneltest.Each(t, func(t kerneltest.Trial) {
		for i, f := range function.All {
			for _, limit := range []float32{1e4, 110, 10, 1, 0.001} {
				dst, want, x := t.Floats(383, 1), make([]float32, 383), t.Extremes(383, limit)
				pass.FunctionsFor(t.ISA).Kernels[i](dst, x, 0.2, 0.4)
				pass.FunctionsFor(kernels.Generic).Kernels[i](want, x, 0.2, 0.4)
				kerneltest.Equal(t, dst, func(i int) float32 { return want[i] }, f.Name)
			}
		}
	})
}

func TestSmoothActivationsAreRightToRounding(t *testing.T) {
	kerneltest.Each(t, func(t kerneltest.Trial) {
		for _, f := range []struct {
			op   graph.Op
			want func(float64) float64
		}{
			{graph.Exp, math.Exp},
			{graph.Sigmoid, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }},
			{graph.SiLU, func(x float64) float64 { return x / (1 + math.Exp(-x)) }},
			{graph.Tanh, math.Tanh},
		} {
			// A length of 95 takes every width of loop, so each meets every magnitude.
			limits := []float32{1e4, 110, 10, 1, 0.001}
			for k, n := range append(kerneltest.Lengths(), slices.Repeat([]int{95}, 2*len(limits))...) {
				dst, x := t.Floats(n, 1), t.Extremes(n, limits[k%len(limits)])
				kernelOf(t.ISA, f.op)(dst, x, 0, 0)
				// Four roundings, and results near the smallest float may be flushed.
				kerneltest.Close(t, dst, func(i int) float64 { return f.want(float64(x[i])) }, 0x1p-22, 1e-29, f.op)
			}
		}
	})
}

func TestSoftmaxIsRightToRounding(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *f32.Passes) {
		for _, width := range kerneltest.Lengths() {
			rows := 2
			if width == 13 && !testing.Short() {
				rows = 1000
			}
			dst, x := t.Floats(rows*width, 1), t.Floats(rows*width, 4)
			for i := range width {
				x[i] -= 1000 // every exponential would be 0
			}
			if width > 1 {
				x[width] = float32(math.Inf(-1))
			}
			var logs []float64
			for row := range slices.Chunk(x, max(width, 1)) {
				peak, sum := float64(slices.Max(row)), 0.0
				for _, v := range row {
					sum += math.Exp(float64(v) - peak)
				}
				for _, v := range row {
					logs = append(logs, float64(v)-peak-math.Log(sum))
				}
			}
			p.Softmax(dst, x, width)
			kerneltest.Close(t, dst, func(i int) float64 { return math.Exp(logs[i]) }, 1e-6, 0, "softmax", width)
			p.LogSoftmax(x, x, width)
			kerneltest.Close(t, x, func(i int) float64 { return logs[i] }, 3e-7, 1, "log-softmax in place", width)
		}
	})
}

func TestHasNaNFindsALoneOne(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *f32.Passes) {
		x := t.Floats(95, 1)
		for i := range x {
			x[i] = float32(math.NaN())
			require.True(t, p.HasNaN(x), "NaN at %d", i)
			x[i] = float32(math.Inf(-1))
			require.False(t, p.HasNaN(x))
		}
	})
}

func TestArithmeticBroadcastsAndEqualsItsFormulas(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *f32.Passes) {
		for _, s := range kerneltest.Shapes() {
			dst := t.Floats(s.Elements(), 1)
			for _, lengths := range kerneltest.Broadcasts(s) {
				a, b, bounds := t.Extremes(lengths[0], 5), t.Floats(lengths[1], 5), someBounds(t)
				check := func(name string, op func(x, y float32) float32) {
					kerneltest.Equal(t, dst, func(i int) float32 {
						return clipped(op(kerneltest.Broadcast(a, s, i), kerneltest.Broadcast(b, s, i)), bounds)
					}, name, s, lengths)
				}
				p.Add(dst, a, b, s, bounds)
				check("add", func(x, y float32) float32 { return x + y })
				p.Sub(dst, a, b, s, bounds)
				check("sub", func(x, y float32) float32 { return x - y })
				p.Mul(dst, a, b, s, bounds)
				check("mul", func(x, y float32) float32 { return x * y })
				p.Div(dst, a, b, s, bounds)
				check("div", func(x, y float32) float32 { return x / y })
			}
		}
	})
}

func TestChannelwisePassesAndTransposesEqualAPlainLoop(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *f32.Passes) {
		for _, s := range kerneltest.Shapes() {
			dst, x, bounds := t.Floats(s.Elements(), 1), t.Extremes(s.Elements(), 5), someBounds(t)
			a, b := t.Floats(s.Channels, 2), t.Floats(s.Channels, 2)
			p.Affine(dst, x, a, b, bounds)
			kerneltest.Equal(t, dst, func(i int) float32 { return clipped(float32(x[i]*a[i%len(a)])+b[i%len(b)], bounds) }, "affine", s)
			p.PReLU(dst, x, a)
			kerneltest.Equal(t, dst, func(i int) float32 { return leaky(x[i], a[i%len(a)]) }, "prelu", s)
			for _, m := range [][2]int{{s.Pixels, s.Channels}, {s.Channels, s.Pixels}} {
				p.Transpose(dst, x, s.Batch, m[0], m[1])
				kerneltest.Equal(t, dst, func(i int) float32 { return x[kerneltest.Transposed(i, m[0], m[1])] }, "transpose", m)
			}
		}
	})
}

func TestPoolingEqualsAPlainLoop(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *f32.Passes) {
		for _, g := range t.Pools() {
			from, to := g.Shapes()
			largest, means, x := t.Floats(to.Elements(), 1), t.Floats(to.Elements(), 1), t.Floats(from.Elements(), 1)
			if len(x) > 0 {
				x[t.IntN(len(x))] = float32(math.NaN())
			}
			p.MaxPool(largest, x, g)
			p.AvgPool(means, x, g)
			wantLargest := slices.Repeat([]float32{float32(math.Inf(-1))}, len(largest))
			kerneltest.Close(t, means, func(i int) float64 {
				inputs, divisor := kerneltest.Window(g, i)
				sum := 0.0
				for _, k := range inputs {
					wantLargest[i], sum = max(wantLargest[i], x[k]), sum+float64(x[k])
				}
				return sum / float64(divisor)
			}, 2e-7, 1, "average", g)
			kerneltest.Equal(t, largest, func(i int) float32 { return wantLargest[i] }, "max", g)
		}
	})
}

func TestMaxPoolKeepsTheFirstOfTwoZeros(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *f32.Passes) {
		for _, g := range t.Pools() {
			from, to := g.Shapes()
			largest, x := t.Floats(to.Elements(), 1), t.Floats(from.Elements(), 1)
			for i := range x {
				x[i] *= 0 // which keeps its sign
			}
			p.MaxPool(largest, x, g)
			for i, got := range largest {
				if inputs, _ := kerneltest.Window(g, i); len(inputs) > 0 && math.Float32bits(got) != math.Float32bits(x[inputs[0]]) {
					t.Fatalf("%+v: output %d is %v instead of %v", g, i, got, x[inputs[0]])
				}
			}
		}
	})
}

func TestResizeEqualsAPlainLoop(t *testing.T) {
	eachPasses(t, func(t kerneltest.Trial, p *f32.Passes) {
		for _, r := range t.Resizes() {
			dst, x := t.Floats(r.Out.Elements(), 1), t.Floats(r.In.Elements(), 1)
			p.Resize(dst, x, r.Resize)
			kerneltest.Equal(t, dst, func(i int) float32 { return r.At(i, func(k int) float32 { return x[k] }) }, r.In, r.Out)
		}
	})
}

// workloads gives a pass of each kind on one square image.
func workloads(t testing.TB, side, channels int) map[string]func(*f32.Passes) {
	s := kernels.Shape{Batch: 1, Pixels: side * side, Channels: channels}
	dst, x := kernels.Aligned[float32](s.Elements()), kernels.Aligned[float32](s.Elements())
	pool, global := kerneltest.Pool(t, graph.Window{Size: []int{3, 3}, Stride: []int{2, 2}, Same: graph.SameLower}, false, 1, channels, side, side), kernels.GlobalPool(s)
	resize := kernels.NewResize(&graph.Resampling{Factors: []float32{2}, Sampling: graph.Interpolate}, 1, []int{side / 2, side / 2}, channels)
	return map[string]func(*f32.Passes){
		"nan":        func(p *f32.Passes) { p.HasNaN(x) },
		"transpose":  func(p *f32.Passes) { p.Transpose(dst, x, 1, channels, s.Pixels) },
		"add":        func(p *f32.Passes) { p.Add(dst, x, x, s, graph.ReLU()) },
		"affine":     func(p *f32.Passes) { p.Affine(dst, x, x[:channels], x[:channels], nil) },
		"logsoftmax": func(p *f32.Passes) { p.LogSoftmax(dst, x, channels) },
		"max":        func(p *f32.Passes) { p.MaxPool(dst[:len(dst)/4], x, pool) },
		"global":     func(p *f32.Passes) { p.AvgPool(dst[:channels], x, global) },
		"resize":     func(p *f32.Passes) { p.Resize(dst, x[:len(x)/4], resize) },
	}
}

func TestWarmPassesAllocateNothing(t *testing.T) {
	p, err := f32.NewPasses(slices.Max(kerneltest.ISAs(t)), nil)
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
				p, err := f32.NewPasses(isa, nil)
				require.NoError(b, err)
				run := runs[name]
				return func() { run(p) }
			})
		}
	}
}

func BenchmarkFunctions(b *testing.B) {
	dst, x := kernels.Aligned[float32](pass.Grain), kernels.Aligned[float32](pass.Grain)
	for _, op := range []graph.Op{graph.LeakyReLU, graph.SiLU} {
		kerneltest.Benchmark(b, string(op), len(x), func(isa kernels.ISA) func() {
			kernel := kernelOf(isa, op)
			return func() { kernel(dst, x, 0.1, 0) }
		})
	}
}

func TestGELUAndErfErrByLessThanAMillionth(t *testing.T) {
	x, dst := make([]float32, 4001), make([]float32, 4001)
	for i := range x {
		x[i] = float32(math.Sinh(float64(i-2000) / 200))
	}
	for name, want := range map[string]func(float64) float64{
		"erf": math.Erf, "gelu": func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 },
	} {
		pass.FunctionsFor(kernels.Generic).Kernels[function.Index(name)](dst, x, 0, 0)
		kerneltest.Close(t, dst, func(i int) float64 { return want(float64(x[i])) }, 1e-6, 0.25, name)
	}
}
