package i8

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/int8/internal/tiles"
	"github.com/qatkit/qatkit/kernels/internal/convtest"
	"github.com/qatkit/qatkit/kernels/internal/tile"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

// convTrial is a layer, an input, and the sums that a plain loop in int64 makes of them.
type convTrial struct {
	convtest.Case
	layer Layer
	x     []uint8
	sums  []int64
}

func drawConv(r *rand.Rand, c convtest.Case) *convTrial {
	inputs, weights, _ := c.Sizes()
	trial := &convTrial{Case: c, x: make([]uint8, inputs)}
	l := &trial.layer
	*l = Layer{Conv: c.Conv, Weights: make([]int8, weights), Input: quant.Params{Scale: 0.5, Zero: uint8(r.IntN(2) * r.IntN(256)), Hi: 255}}
	l.Nominal = c.Nominal
	extreme := r.IntN(4) == 0
	for i := range trial.x {
		if trial.x[i] = uint8(r.Uint32()); extreme {
			trial.x[i] = [...]uint8{0, 255, 255}[r.IntN(3)]
		}
	}
	for i := range l.Weights {
		if l.Weights[i] = int8(r.Uint32()); extreme {
			l.Weights[i] = [...]int8{-128, 127}[r.IntN(2)]
		}
	}
	// Fewer bits bring in the kernels that sum in 16.
	if width := r.IntN(5); width == 4 {
		for i := range l.Weights {
			l.Weights[i] >>= 2
		}
	} else if width < 2 {
		l.Input.Hi, l.Input.Zero = 255>>(4*width), l.Input.Zero>>(4*width)
		for i := range trial.x {
			trial.x[i] >>= 4 * width
		}
		for i := range l.Weights {
			l.Weights[i] >>= 1 + 3*width
		}
	}
	// One scale keeps the formula of the sums short. The engine's tests vary that.
	for byChannel := r.IntN(3) == 0; byChannel && len(l.InputChannels) < c.In; {
		l.InputChannels = append(l.InputChannels, quant.Params{Scale: l.Input.Scale, Zero: uint8(r.IntN(int(l.Input.Hi) + 1)), Hi: l.Input.Hi})
	}
	hasBias, hasZeros := r.IntN(4) > 0, r.IntN(8) == 0 && c.Nominal == nil
	for range c.Out {
		l.Scales = append(l.Scales, 0.5+r.Float32())
		if hasBias {
			l.Bias = append(l.Bias, r.Int32N(20000)-10000)
		}
		if hasZeros {
			l.Zeros = append(l.Zeros, [...]int8{-128, 127, int8(r.Uint32())}[r.IntN(3)])
		}
	}
	return trial
}

func (c *convTrial) sum() {
	l := &c.layer
	_, _, outputs := c.Sizes()
	c.sums = make([]int64, outputs)
	for i := 0; l.Bias != nil && i < outputs; i++ {
		c.sums[i] = int64(l.Bias[i%c.Out])
	}
	c.Products(func(x, w, y int) {
		weight := int64(l.Weights[w])
		if l.Zeros != nil {
			weight -= int64(l.Zeros[w%c.Out])
		}
		c.sums[y] += (int64(c.x[x]) - int64(graph.Type{Codes: &l.Input, Channels: l.InputChannels}.At(x%c.In).Zero)) * weight
	})
}

// spread gives an output scale at which few codes are clamped, so that clamping cannot hide a fault.
func (c *convTrial) spread() float32 {
	total := 1.0
	for _, sum := range c.sums {
		total += math.Abs(float64(sum))
	}
	return float32(max(total/float64(len(c.sums))/80, 1))
}

func (c *convTrial) plan(t *testing.T, isa kernels.ISA, l Layer, team *kernels.Team) *ConvPlan {
	conv, err := Pack(isa, l)
	require.NoError(t, err, c.Case)
	plan, err := conv.Plan(c.Batch, c.Spatial, team.Threads())
	require.NoError(t, err, c.Case)
	require.Regexp(t, "^("+strings.Replace(isa.String(), "amx", "amx|avx512vnni", 1)+")/", plan.Kernel())
	return plan
}

func (c *convTrial) checkCodes(t *testing.T, isa kernels.ISA, team *kernels.Team, edge kerneltest.Edge, channels ...quant.Params) {
	l := c.layer
	if l.Output = &channels[0]; len(channels) > 1 {
		l.OutputChannels = channels
	}
	want := make([]uint8, len(c.sums))
	for i, sum := range c.sums {
		out := channels[i%len(channels)]
		v := float32(sum) * (float32(l.Input.Scale*l.Scales[i%c.Out]) / out.Scale)
		want[i] = uint8(min(max(math.RoundToEven(float64(v))+float64(out.Zero), float64(out.Lo)), float64(out.Hi)))
	}
	got, plan := kerneltest.Guarded(t, edge, make([]uint8, len(want))), c.plan(t, isa, l, team)
	plan.Run(team, got, kerneltest.Guarded(t, edge, c.x))
	require.Equal(t, want, got, "%s to %+v on %s", c.Case, channels[0], plan.Kernel())
}

func (c *convTrial) checkFloats(t *testing.T, isa kernels.ISA, team *kernels.Team, edge kerneltest.Edge, clip *graph.Bounds) {
	l := c.layer
	l.Clip = clip
	lo, hi := clip.Limits()
	want := make([]float32, len(c.sums))
	for i, sum := range c.sums {
		want[i] = min(max(float32(sum)*float32(l.Input.Scale*l.Scales[i%c.Out]), lo), hi)
	}
	got, plan := kerneltest.Guarded(t, edge, make([]float32, len(want))), c.plan(t, isa, l, team)
	plan.RunFloat(team, got, kerneltest.Guarded(t, edge, c.x))
	require.Equal(t, rawbytes.View[byte](want), rawbytes.View[byte](got), "%s on %s", c.Case, plan.Kernel())

	clear(got)
	plan, err := plan.conv.PlanEpilogue(c.Batch, c.Spatial, team.Threads(), func(_, at int, floats []float32) { copy(got[at:], floats) })
	if require.NoError(t, err); plan != nil {
		plan.RunFloat(team, nil, c.x)
		require.Equal(t, rawbytes.View[byte](want), rawbytes.View[byte](got), "%s on %s, with an epilogue", c.Case, plan.Kernel())
	}
}

func TestConvEqualsAPlainLoop(t *testing.T) {
	r, teams := rand.New(rand.NewPCG(3, 4)), []*kernels.Team{kernels.NewTeam(1), kernels.NewTeam(3)}
	for i, c := range convtest.Cases() {
		trial := drawConv(r, c)
		trial.sum()
		scale, team := trial.spread(), teams[r.IntN(2)]
		narrowed := make([]quant.Params, c.Out)
		for i := range narrowed {
			narrowed[i] = quant.Params{Scale: scale * (0.7 + r.Float32()), Zero: uint8(64 + r.IntN(128)), Lo: uint8(r.IntN(30)), Hi: uint8(255 - r.IntN(30))}
		}
		for _, isa := range kerneltest.ISAs(t) {
			trial.checkCodes(t, isa, team, kerneltest.Edges[i%2], quant.Params{Scale: scale, Hi: 255})
			trial.checkCodes(t, isa, team, kerneltest.Edges[1-i%2], narrowed[0])
			trial.checkCodes(t, isa, team, kerneltest.Edges[i/2%2], narrowed...)
			trial.checkFloats(t, isa, team, kerneltest.End, [...]*graph.Bounds{nil, {Lo: -30 * scale, Hi: 50 * scale}, nil}[i%3])
		}
	}
}

func TestConvSaturatesProductsThatOverflowAnInt32(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for _, c := range []convtest.Case{convtest.Square(4, 64, 1, 1, 1, 2), convtest.Square(64, 64, 64, 3, 1, 2)} {
		trial := drawConv(r, c)
		trial.sum()
		for _, isa := range kerneltest.ISAs(t) {
			for _, zero := range []uint8{0, 200} {
				trial.checkCodes(t, isa, kernels.NewTeam(1), kerneltest.End, quant.Params{Scale: 1e-12, Zero: zero, Hi: 255})
			}
		}
	}
}

func TestConvOnKnownValues(t *testing.T) {
	unit := quant.Params{Scale: 1, Hi: 255}
	padded := graph.Window{Size: []int{3}, Before: []int{1}, After: []int{1}}
	for name, c := range map[string]struct {
		window   graph.Window
		in       int
		weights  []int8
		from, to quant.Params
		x, want  []uint8
	}{
		"pairs of products do not saturate": {in: 4, weights: []int8{127, 127, 127, 127}, from: unit, to: quant.Params{Scale: 1024, Hi: 255}, x: []uint8{255, 255, 255, 255}, want: []uint8{127}},
		"padding is the zero point":         {window: padded, in: 1, weights: []int8{1, 1, 1}, from: quant.Params{Scale: 1, Zero: 128, Hi: 255}, to: unit, x: []uint8{129, 129, 129}, want: []uint8{2, 3, 2}},
		"there is one rounding":             {in: 1, weights: []int8{1}, from: unit, to: quant.Params{Scale: 4, Hi: 255}, x: []uint8{5}, want: []uint8{1}},
		"halves round to even":              {window: graph.Window{Size: []int{1}}, in: 1, weights: []int8{1}, from: unit, to: quant.Params{Scale: 2, Zero: 3, Hi: 255}, x: []uint8{1, 3, 5}, want: []uint8{3, 5, 5}},
	} {
		for _, isa := range kerneltest.ISAs(t) {
			conv, err := Pack(isa, Layer{Conv: kernels.Conv{Window: c.window, In: c.in, Out: 1, Groups: 1}, Weights: c.weights, Scales: []float32{1}, Input: c.from, Output: &c.to})
			require.NoError(t, err)
			plan, err := conv.Plan(1, []int{len(c.x)}[:len(c.window.Size)], 1)
			require.NoError(t, err)
			got := make([]uint8, len(c.want))
			plan.Run(kernels.NewTeam(1), got, c.x)
			assert.Equal(t, c.want, got, "%s on %s", name, isa)
		}
	}
}

// Winograd's sums are exact only below a power of two, so packing has to notice where they end.
func TestWinogradIsChosenOnlyWhereItIsExact(t *testing.T) {
	const largest = (1<<25 - 1) / 255 // the sum of weights of one sign
	for _, isa := range kerneltest.ISAs(t) {
		if len(tiles.Sets[isa].Winograd) == 0 || tiles.Sets[isa].Matrix != nil {
			continue
		}
		for i, total := range slices.Repeat([]int{largest, largest + 1, -largest, -largest - 1}, 2) {
			c := convtest.Square(128, 32, 1, 3, 1, 3)
			if i >= 4 { // along one axis
				if tiles.Sets[isa].Dense.Element != tile.Words {
					break // dot products of bytes are faster
				}
				c = convtest.Case{Conv: kernels.Conv{Window: graph.Window{Size: []int{3}}, In: 384, Out: 128, Groups: 1}, Batch: 1, Spatial: []int{4}, Nominal: []int{4096}}
			}
			trial := drawConv(rand.New(rand.NewPCG(1, 1)), c)
			l := &trial.layer
			l.Zeros, l.Bias, l.InputChannels, l.Input = nil, nil, nil, quant.Params{Scale: 1, Hi: 255}
			for i, rest := 0, total; i < len(l.Weights); i += c.Out {
				l.Weights[i] = int8(min(max(rest, -128), 127))
				rest -= int(l.Weights[i])
			}
			for i := range trial.x {
				trial.x[i] = 255
			}
			trial.sum()
			require.Contains(t, trial.sums, int64(255*total))
			team := kernels.NewTeam(1)
			assert.Equal(t, max(total, -total) <= largest, strings.HasSuffix(trial.plan(t, isa, *l, team).Kernel(), "winograd4"), "%s at %d", isa, total)
			trial.checkFloats(t, isa, team, kerneltest.End, nil)
		}
	}
}

func TestAMXIsChosenOnlyForLongSumsOverManyPixels(t *testing.T) {
	if !slices.Contains(kerneltest.ISAs(t), kernels.AMX) {
		t.Skip("run tools/test-isa amx")
	}
	for _, c := range []struct {
		in, out, pixels int
		amx             bool
	}{{64, 32, 128, true}, {64, 32, 127, false}, {60, 32, 128, false}, {96, 32, 128, false}, {64, 16, 128, false}} {
		trial := drawConv(rand.New(rand.NewPCG(1, 1)), convtest.Case{Conv: kernels.Conv{In: c.in, Out: c.out, Groups: 1}, Batch: c.pixels, Nominal: []int{}})
		trial.sum()
		team, permitted := kernels.NewTeam(1), os.Getenv("QAT_REFUSE_AMX") == ""
		assert.Equal(t, c.amx && permitted, strings.HasPrefix(trial.plan(t, kernels.AMX, trial.layer, team).Kernel(), "amx/"), c)
		trial.checkFloats(t, kernels.AMX, team, kerneltest.End, nil)
	}
}

func TestNarrowLayersFoldPixelsWhereARowDividesEvenly(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, c := range []convtest.Case{convtest.Square(3, 3, 1, 3, 1, 20), convtest.Square(5, 1, 1, 5, 2, 32), convtest.Square(8, 2, 1, 1, 1, 24)} {
		for _, isa := range kerneltest.ISAs(t) {
			for width, folds := range map[int]bool{c.Spatial[1]: true, 53 * c.Window.Stride[1]: false} {
				c.Spatial, c.Nominal = []int{c.Spatial[0], width}, c.Spatial
				trial, team := drawConv(r, c), kernels.NewTeam(2)
				trial.sum()
				packed, _, err := trial.plan(t, isa, trial.layer, team).conv.over(c.Batch, c.Spatial)
				if require.NoError(t, err); isa != kernels.Generic { // whose tile gains from few
					require.Equal(t, folds, packed.Out > c.Out, "%s on %s", c, isa)
				}
				channels := make([]quant.Params, c.Out)
				for i := range channels {
					channels[i] = quant.Params{Scale: trial.spread() * (1 + r.Float32()), Zero: uint8(100 + i), Hi: 255}
				}
				trial.checkCodes(t, isa, team, kerneltest.End, channels...)
				trial.checkFloats(t, isa, team, kerneltest.End, nil)
			}
			c.Spatial = []int{c.Spatial[0], c.Spatial[0]}
		}
	}
}

func TestShortSumsAreChosenOnlyWhereTheyAreExact(t *testing.T) {
	for _, isa := range kerneltest.ISAs(t) {
		for _, family := range tiles.Sets[isa].Special {
			if family.Short == nil {
				continue
			}
			code := uint8(255)
			if family.Short.Steps == 0 {
				code = 127
			}
			largest := math.MaxInt16 / int(code) // the sum of weights of one sign
			for i, total := range []int{largest, largest + 1, -largest, -largest - 1} {
				c := convtest.Square(24, 16>>(i/2), 1, 1, 1, 1) // on both widths of tile
				if family.Slides != nil {
					c = convtest.Square(56, 56, 56, 3, family.Slides.Stride, 5)
				}
				trial := drawConv(rand.New(rand.NewPCG(1, 1)), c)
				l := &trial.layer
				l.Zeros, l.InputChannels, l.Input = nil, nil, quant.Params{Scale: 1, Hi: code}
				clear(l.Weights)
				for in, rest := 0, total; rest != 0; in++ {
					if in%family.Depth < family.Short.Products && (family.Short.Steps != 2 || in%2 == 0) { // in both steps of a quad
						l.Weights[in*l.Out] = int8(min(max(rest, -100), 100))
						rest -= int(l.Weights[in*l.Out])
					}
				}
				l.Weights[1], l.Weights[max(family.Short.Steps, 1)*family.Depth*l.Out+1] = 100, 100 // too much for longer sums at 8 bits
				for i := range trial.x {
					trial.x[i] = code
				}
				trial.sum()
				team := kernels.NewTeam(1)
				kernel := trial.plan(t, isa, *l, team).Kernel()
				assert.Equal(t, max(total, -total) <= largest, strings.HasPrefix(kernel, family.Name), "%s at %d", kernel, total)
				trial.checkFloats(t, isa, team, kerneltest.End, nil)
			}
		}
	}
}

// Four weights that share a short sum meet rising codes, so that two or all of them pass the ends of 16 bits.
func TestGuardedSumsAreExactOnBothSidesOfTheirBound(t *testing.T) {
	const channels, pixels = 128, 3 * 256
	for _, isa := range kerneltest.ISAs(t) {
		if !slices.ContainsFunc(tiles.Sets[isa].Special, func(f *tile.Family) bool { return f.Guard > 0 }) {
			continue
		}
		for i, quad := range [][4]int8{
			{127, 2, 0, 0}, {0, 0, 2, 127}, {127, 0, 0, 2}, {127, 127, 127, 127}, {-128, 0, -1, 0}, {-128, -128, -128, -128},
			{33, 32, 32, 32}, {-32, -32, -32, -33}, {32, 32, 32, 32}, {-32, -32, -32, -32}, {127, 127, -128, -128}, {127, -128, 127, -128},
		} {
			trial := drawConv(rand.New(rand.NewPCG(1, 1)), convtest.Case{Conv: kernels.Conv{In: channels, Out: 24, Groups: 1}, Batch: pixels})
			l, in, out := &trial.layer, 8*i+i%2*2, 2*i+1
			l.Zeros, l.Input = nil, quant.Params{Scale: 1, Hi: 255}
			for j := range l.Weights {
				l.Weights[j] = int8(j%61 - 30)
			}
			l.Weights[(channels-1)*l.Out], l.Weights[(channels-2)*l.Out] = 65, 64 // which rules out the kernels that need no guard
			for j, channel := range []int{in, in + 1, in + 4, in + 5} {
				l.Weights[channel*l.Out+out] = quad[j]
				for p := range pixels {
					if trial.x[p*channels+channel] = uint8(p); p/256 == j%2 {
						trial.x[p*channels+channel] = 255
					}
				}
			}
			trial.sum()
			team := kernels.NewTeam(1)
			assert.Contains(t, trial.plan(t, isa, *l, team).Kernel(), "/guarded")
			trial.checkFloats(t, isa, team, kerneltest.End, nil)
		}
	}
}

// The portable kernel has three pixels in one integer, and these sums reach the ends of each one's bits.
func TestLargestProductsStayInTheirLanes(t *testing.T) {
	trial := drawConv(rand.New(rand.NewPCG(1, 1)), convtest.Case{Conv: kernels.Conv{In: 100, Out: 2, Groups: 1}, Batch: 7})
	l := &trial.layer
	l.Zeros, l.InputChannels, l.Input = nil, nil, quant.Params{Scale: 1, Hi: 255}
	pass.Repeat(l.Weights, []int8{-128, 127})
	pass.Repeat(trial.x, []uint8{255})
	trial.sum()
	trial.checkFloats(t, kernels.Generic, kernels.NewTeam(1), kerneltest.End, nil)
}

func TestRepackKeepsPlansAndAllocatesNothing(t *testing.T) {
	kerneltest.EachISA(t, func(t *testing.T, isa kernels.ISA) {
		r, c, team := rand.New(rand.NewPCG(7, 8)), convtest.Square(5, 9, 1, 3, 1, 3), kernels.NewTeam(1)
		first, second := drawConv(r, c), drawConv(r, c)
		first.layer.Zeros, second.layer.Zeros, second.layer.Input.Zero = nil, nil, 7
		first.layer.Mutable = true
		_, _, outputs := c.Sizes()
		want, got := make([]float32, outputs), make([]float32, outputs)
		second.plan(t, isa, second.layer, team).RunFloat(team, want, second.x)
		plan := first.plan(t, isa, first.layer, team)
		var err error
		assert.Zero(t, testing.AllocsPerRun(2, func() {
			err = plan.conv.Repack(second.layer)
			plan.RunFloat(team, got, second.x)
		}))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	})
}

func TestPackRefusesABadLayer(t *testing.T) {
	for message, spoil := range map[string]func(*Layer){
		"needs 16 weights":  func(l *Layer) { l.Weights = l.Weights[1:] },
		"a scale for each":  func(l *Layer) { l.Scales = nil },
		"do not divide":     func(l *Layer) { l.Groups = 3 },
		"positive, finite":  func(l *Layer) { l.Input.Scale = 0 },
		"is not finite":     func(l *Layer) { l.Input.Scale, l.Scales[0] = 1e30, 1e30 },
		"above highest cod": func(l *Layer) { l.Output = &quant.Params{Scale: 1, Lo: 9} },
	} {
		l := drawConv(rand.New(rand.NewPCG(1, 1)), convtest.Square(4, 4, 1, 1, 1, 1)).layer
		spoil(&l)
		_, err := Pack(kernels.Generic, l)
		assert.ErrorContains(t, err, message)
	}
}

func BenchmarkConv(b *testing.B) {
	for _, isa := range kerneltest.ISAs(b) {
		for _, c := range convtest.Benchmarks {
			b.Run(isa.String()+"/"+c.Name, func(b *testing.B) { benchmarkConv(b, isa, c.Case, 0) })
		}
	}
}

// BenchmarkGuarded times a layer on usual inputs, and on those that fail the most overflow checks.
func BenchmarkGuarded(b *testing.B) {
	if kernels.AVX2.Check() != nil {
		b.Skip("only avx2 has guarded kernels")
	}
	for _, least := range []uint8{0, 128, 255} {
		b.Run(fmt.Sprint("codes from ", least), func(b *testing.B) {
			require.Contains(b, benchmarkConv(b, kernels.AVX2, convtest.Square(512, 128, 1, 1, 1, 28), least), "guarded")
		})
	}
}

// benchmarkConv uses bell-shaped weights over the full range, as trained ones are, and inputs like a ReLU's, but no
// lower than least. It gives the kernel that ran.
func benchmarkConv(b *testing.B, isa kernels.ISA, c convtest.Case, least uint8) string {
	r, team := rand.New(rand.NewPCG(1, 1)), kernels.NewTeam(1)
	trial := drawConv(r, c)
	l := trial.layer
	for i := range l.Weights {
		l.Weights[i] = int8(min(max(r.NormFloat64()*35, -127), 127))
	}
	for i := range trial.x {
		trial.x[i] = uint8(min(max(r.NormFloat64()*55, float64(least)), 255))
	}
	l.Input = quant.Params{Scale: 0.5, Hi: 255}
	l.Zeros, l.InputChannels, l.Mutable, l.Nominal, l.Output = nil, nil, false, c.Spatial, &quant.Params{Scale: 1000, Hi: 255}
	conv, err := Pack(isa, l)
	require.NoError(b, err)
	plan, err := conv.Plan(c.Batch, c.Spatial, 1)
	require.NoError(b, err)
	_, _, outputs := c.Sizes()
	x, y := kernels.Aligned[uint8](len(trial.x)), kernels.Aligned[uint8](outputs)
	copy(x, trial.x)
	for b.Loop() {
		plan.Run(team, y, x)
	}
	c.ReportRate(b)
	return plan.Kernel()
}
