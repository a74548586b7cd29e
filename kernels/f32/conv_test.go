package f32

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/convtest"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

func uniform(r *rand.Rand, count int) []float32 {
	values := kernels.Aligned[float32](count)
	for i := range values {
		values[i] = 2*r.Float32() - 1
	}
	return values
}

// requireSums allows the rounding of float32 sums, which grows with the largest of them.
func requireSums(t *testing.T, sums []float64, clip *graph.Bounds, got []float32, what string, c convtest.Case) {
	t.Helper()
	largest := 1.0
	for _, v := range sums {
		largest = max(largest, math.Abs(v))
	}
	lo, hi := clip.Limits()
	for i, v := range sums {
		v = min(max(v, float64(lo)), float64(hi))
		if !(math.Abs(v-float64(got[i])) <= 1e-5*largest) {
			require.Failf(t, "wrong "+what, "element %d is %v, not %v, in %s", i, got[i], v, c)
		}
	}
}

func TestConvAndItsGradientsEqualAPlainLoop(t *testing.T) {
	checkConvs(t, convtest.Cases(), func(kernels.ISA, *ConvGradients) {})
}

// These end in the middle of a tile and of a panel, and have several blocks, which threads share in both ways.
func TestWinogradGradientsEqualAPlainLoop(t *testing.T) {
	cases := []convtest.Case{convtest.Square(64, 32, 1, 3, 1, 23)}
	if cases[0].Batch = 3; !testing.Short() {
		wide, unpadded, volume, dilated := convtest.Square(96, 224, 1, 3, 1, 11), convtest.Square(32, 96, 1, 3, 1, 30), cases[0], convtest.Square(128, 96, 1, 3, 1, 1)
		wide.Batch, unpadded.Window.Before, unpadded.Window.After = 3, nil, []int{0, 2}
		volume.Batch, volume.Spatial, volume.Window = 1, []int{3, 15, 16}, graph.Window{Size: []int{2, 3, 3}, Same: graph.SameUpper}
		dilated.Batch, dilated.Spatial, dilated.Window = 2, []int{501}, graph.Window{Size: []int{3}, Dilation: []int{5}, Before: []int{10}, After: []int{0}}
		cases = append(cases, wide, unpadded, volume, dilated)
	}
	checkConvs(t, cases, func(isa kernels.ISA, g *ConvGradients) {
		for _, kernel := range []string{g.input.Kernel(), g.weights.Kernel()} {
			require.Equal(t, isa != kernels.Generic, strings.HasSuffix(kernel, "winograd4"), "%s for %d weights", kernel, g.weightCount)
		}
	})
}

func TestMixesEqualAProductOfMatrices(t *testing.T) {
	const run, dstStep, srcStep = 91, 100, 95
	r := rand.New(rand.NewPCG(1, 2))
	for _, isa := range kerneltest.ISAs(t) {
		k := pass.FloatsFor(isa)
		for _, c := range []struct {
			ins, outs int
			kept      float64
			mix       func(dst, src, matrix []float32, run, dstStep, srcStep int)
		}{{3, 6, 0, k.Mix3To6}, {4, 6, 0, k.Mix4To6}, {6, 3, 0, k.Mix6To3}, {6, 3, 1, k.Mix6Onto3}} {
			dst, src, matrix := uniform(r, c.outs*dstStep), uniform(r, c.ins*srcStep), uniform(r, c.ins*c.outs)
			want := make([]float64, len(dst))
			for at, was := range dst {
				if want[at] = float64(was); at%dstStep < run {
					want[at] *= c.kept
					for i := range c.ins {
						want[at] += float64(matrix[at/dstStep*c.ins+i]) * float64(src[i*srcStep+at%dstStep])
					}
				}
			}
			c.mix(dst, src, matrix, run, dstStep, srcStep)
			requireSums(t, want, nil, dst, isa.String()+" mix", convtest.Case{})
		}
	}
}

func checkConvs(t *testing.T, cases []convtest.Case, planned func(kernels.ISA, *ConvGradients)) {
	r, teams := rand.New(rand.NewPCG(3, 4)), []*kernels.Team{kernels.NewTeam(1), kernels.NewTeam(3)}
	for i, c := range cases {
		inputs, weights, outputs := c.Sizes()
		l := Layer{Conv: c.Conv, Nominal: c.Nominal, Weights: uniform(r, weights), Bias: uniform(r, c.Out), Clip: [...]*graph.Bounds{nil, {Lo: -1, Hi: 2}}[r.IntN(2)]}
		p, codes, x, dy := quant.Params{Scale: 0.01, Zero: 100, Hi: 255}, make([]uint8, inputs), make([]float32, inputs), uniform(r, outputs)
		for i := range codes {
			codes[i] = uint8(r.Uint32())
			x[i] = p.Dequantize(codes[i])
		}
		y, dx, dw := make([]float64, outputs), make([]float64, inputs), make([]float64, weights)
		c.Products(func(i, w, o int) {
			y[o] += float64(x[i]) * float64(l.Weights[w])
			dx[i] += float64(dy[o]) * float64(l.Weights[w])
			dw[w] += float64(dy[o]) * float64(x[i])
		})
		for o := range y {
			y[o] += float64(l.Bias[o%c.Out])
		}
		team, edge := teams[(i+1)%2], kerneltest.Edges[i/2%2]
		x, dy, codes = kerneltest.Guarded(t, edge, x), kerneltest.Guarded(t, edge, dy), kerneltest.Guarded(t, edge, codes)
		for _, isa := range kerneltest.ISAs(t) {
			check := func(what string, want []float64, clip *graph.Bounds, run func(dst []float32)) {
				got := kerneltest.Guarded(t, edge, uniform(r, len(want)))
				run(got)
				requireSums(t, want, clip, got, isa.String()+" "+what, c)
			}
			conv, err := Pack(isa, l)
			require.NoError(t, err)
			plan, err := conv.Plan(c.Batch, c.Spatial, team.Threads())
			require.NoError(t, err)
			require.Equal(t, isa == kernels.Generic, strings.HasPrefix(plan.Kernel(), "generic/"))
			g, err := PlanGradients(isa, c.Conv, c.Batch, c.Spatial, team.Threads())
			require.NoError(t, err)
			planned(isa, g)
			check("output", y, l.Clip, func(dst []float32) { plan.Run(team, dst, x) })
			check("input gradient", dx, nil, func(dst []float32) { g.Input(team, dst, dy, l.Weights) })
			check("weight gradient", dw, nil, func(dst []float32) { g.Weights(team, dst, dy, x) })
			check("weight gradient from codes", dw, nil, func(dst []float32) { g.WeightsFromCodes(team, dst, dy, codes, p) })
		}
	}
}

func TestExactLayersGiveTheBitsOfPortableGo(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for i, c := range convtest.Cases() {
		inputs, weights, outputs := c.Sizes()
		l, x := Layer{Conv: c.Conv, Nominal: c.Nominal, Weights: uniform(r, weights), Bias: uniform(r, c.Out), Exact: true}, uniform(r, inputs)
		run := func(isa kernels.ISA, threads int) []float32 {
			conv, err := Pack(isa, l)
			require.NoError(t, err)
			plan, err := conv.Plan(c.Batch, c.Spatial, threads)
			require.NoError(t, err)
			y := make([]float32, outputs)
			plan.Run(kernels.NewTeam(threads), y, x)
			return y
		}
		want := run(kernels.Generic, 1)
		for _, isa := range kerneltest.ISAs(t) {
			require.Equal(t, want, run(isa, 1+i%3), "%s on %s", c, isa)
		}
	}
}

func TestClippingLetsNaNThrough(t *testing.T) {
	kerneltest.EachISA(t, func(t *testing.T, isa kernels.ISA) {
		conv, err := Pack(isa, Layer{Conv: kernels.Conv{In: 1, Out: 1, Groups: 1}, Weights: []float32{1}, Clip: graph.ReLU6()})
		require.NoError(t, err)
		plan, err := conv.Plan(1, nil, 1)
		require.NoError(t, err)
		y := []float32{0}
		plan.Run(kernels.NewTeam(1), y, []float32{float32(math.NaN())})
		assert.True(t, math.IsNaN(float64(y[0])))
	})
}

func BenchmarkConv(b *testing.B) {
	r, team := rand.New(rand.NewPCG(1, 1)), kernels.NewTeam(1)
	for _, isa := range kerneltest.ISAs(b) {
		for _, c := range convtest.Benchmarks {
			inputs, weights, outputs := c.Sizes()
			x, w, y, dx, dw := uniform(r, inputs), uniform(r, weights), uniform(r, outputs), uniform(r, inputs), uniform(r, weights)
			conv, err := Pack(isa, Layer{Conv: c.Conv, Weights: w, Nominal: c.Spatial})
			require.NoError(b, err)
			plan, err := conv.Plan(c.Batch, c.Spatial, 1)
			require.NoError(b, err)
			g, err := PlanGradients(isa, c.Conv, c.Batch, c.Spatial, 1)
			require.NoError(b, err)
			measure := func(what string, run func()) {
				b.Run(isa.String()+"/"+c.Name+"/"+what, func(b *testing.B) {
					for b.Loop() {
						run()
					}
					c.ReportRate(b)
				})
			}
			measure("forward", func() { plan.Run(team, y, x) })
			measure("input", func() { g.Input(team, dx, y, w) })
			measure("weights", func() { g.Weights(team, dw, y, x) })
		}
	}
}
