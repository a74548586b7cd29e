package train_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/train"
)

// blurred has two classes that overlap, so that a few samples can be learned by heart and say little.
func blurred(count int, seed uint64) data.Set {
	const width = 24
	random := rand.New(rand.NewPCG(seed, 0))
	x, y := make([]float32, count*width), make([]int, count)
	for i := range x {
		y[i/width] = i / width % 2
		x[i] = float32(random.NormFloat64()) + 0.4*(float32(y[i/width])-0.5)
	}
	return must(data.FromTensors(dense(x, count, width), dense(y, count)))
}

func trainedOnBlurred(t *testing.T, samples int) *graph.Graph {
	m := nn.Sequential(nn.Linear(24, 16), nn.ReLU(), nn.Linear(16, 2))
	g := must(nn.Trace(must(m, nn.Initialize(m, 1))))
	result := must(trainer(g, train.Options{Rate: 0.01}).Run(t.Context(), blurred(samples, 0), train.Loop{Epochs: 2}))
	require.True(t, result.Recipe.FromScratch)
	require.Zero(t, result.Recipe.HeldOut)
	return g
}

func calibrated(t *testing.T, float *graph.Graph, set data.Set, config prepare.Config) *graph.Graph {
	g := must(prepare.Graph(float, config))
	return must(convert.Calibrate(t.Context(), g, eval.Calibration(must(data.Match(set, g)), eval.Indices(set.Len()), 32), convert.Calibration{}))
}

func accuracyOf(t *testing.T, g *graph.Graph, set data.Set) float64 {
	return must(trainer(g, train.Options{}).Evaluate(t.Context(), set, 256)).Accuracy
}

func TestARunThatWouldHarmItsModelEndsWithTheStart(t *testing.T) {
	test := blurred(2000, 9)
	start := calibrated(t, trainedOnBlurred(t, 8000), blurred(256, 1), prepare.Config{})
	before := accuracyOf(t, start.Clone(), test)
	for name, c := range map[string]struct {
		rate float64
		set  data.Set
		loop train.Loop
	}{
		"few samples, validated": {0.01, blurred(128, 2), train.Loop{Epochs: 30, Batch: 16, Validation: test}},
		"few samples":            {0.01, blurred(100, 3), train.Loop{Epochs: 30, Batch: 16}},
		"a high rate":            {1, blurred(2000, 4), train.Loop{Epochs: 2, Schedule: train.Constant()}},
	} {
		kept, last := start.Clone(), start.Clone()
		result := must(trainer(kept, train.Options{Rate: c.rate}).Run(t.Context(), c.set, c.loop))
		assert.True(t, result.KeptStart, name)
		assert.Equal(t, result.Start, result.End, name)
		assert.Equal(t, before, accuracyOf(t, kept, test), name)

		c.loop.KeepLast = true
		must(trainer(last, train.Options{Rate: c.rate}).Run(t.Context(), c.set, c.loop))
		assert.Less(t, accuracyOf(t, last, test), before-0.02, name)
	}
}

func TestARunThatGainsOnHeldOutSamplesEndsWithAnEpoch(t *testing.T) {
	g, test := trainedOnBlurred(t, 128), blurred(2000, 9)
	before := accuracyOf(t, g, test)
	seen := map[int]int{}
	set := &watchedSet{Set: blurred(3000, 1), read: func(_ int, indices []int) error {
		for i := 0; len(indices) == 50 && i < len(indices); i++ { // only steps take so many
			seen[indices[i]]++
		}
		return nil
	}}
	result := must(trainer(g, train.Options{Rate: 0.01}).Run(t.Context(), set, train.Loop{Epochs: 3, Batch: 50}))
	assert.Equal(t, []any{false, 300, 300}, []any{result.KeptStart, result.Recipe.HeldOut, result.End.Labels})
	assert.Greater(t, accuracyOf(t, g, test), before+0.03)
	assert.Len(t, seen, 2700)
}

func TestKeepBestHoldsSamplesOutFromScratchToo(t *testing.T) {
	result := must(trainer(floatBars(), train.Options{}).Run(t.Context(), barSet(40, 0), train.Loop{Batch: 8, KeepBest: true}))
	assert.Equal(t, []any{8, false}, []any{result.Recipe.HeldOut, result.KeptStart})
}

func TestTheTrialAllowsAFirstStepThatRaisesTheLossByThreeTenths(t *testing.T) {
	// The model is y = 2x with errors of ±1, all but at its best. Adam's first step moves the weight by the
	// rate, which adds (rate·x)² to a loss of 1.
	for _, size := range []float32{2000, 9000} {
		x, y := make([]float32, 16), make([]float32, 16)
		for i := range x {
			x[i] = size * float32(1-i%2*2)
			y[i] = 2*x[i] + float32(1-i/2%2*2) + x[i]/size/100
		}
		g := must(nn.Trace(nn.Linear(1, 1, nn.Bias(false))))
		g.Find("weight").Value.Floats[0] = 2
		set := must(data.FromTensors(dense(x, 16, 1), dense(y, 16, 1)))
		rate := must(trainer(g, train.Options{}).Run(t.Context(), set, train.Loop{Batch: 16, KeepLast: true})).Recipe.Rate
		most := (math.Sqrt(0.3) + 0.01) / float64(size)
		assert.LessOrEqual(t, rate, most)
		assert.Greater(t, rate, most*0.75)
	}
}

func activationScales(g *graph.Graph) (scales []float32) {
	for _, n := range g.Nodes {
		if n.Observer != nil && !n.Observer.Weight {
			scales = append(scales, n.Observer.Scales...)
		}
	}
	return scales
}

func TestRangesStayAsCalibratedWhereTheWeightsWereRoundedForThem(t *testing.T) {
	float := trainedOnBlurred(t, 2000)
	for bits, still := range map[int]bool{4: true, 8: false} {
		g := calibrated(t, float, blurred(256, 1), prepare.Config{Weights: prepare.Quantizer{Bits: bits}, EdgeBits: bits})
		before := activationScales(g)
		result := must(trainer(g, train.Options{}).Run(t.Context(), blurred(256, 2), train.Loop{Batch: 16, KeepLast: true}))
		assert.Equal(t, []bool{still, still}, []bool{result.Recipe.RangesFrozen, slices.Equal(before, activationScales(g))}, bits)
	}
}

// The running variances of a short run lag, and the error grows with depth, though the first batch norm hardly shows it.
func TestADeepModelIsUntrainedUntilItsBatchNormsHaveCaughtUp(t *testing.T) {
	for epochs, untrained := range map[int]bool{1: true, 30: false} {
		var layers []nn.Module
		for range 5 {
			layers = append(layers, nn.Linear(24, 24), nn.BatchNorm1d(24), nn.ReLU())
		}
		m, set := nn.Sequential(append(layers, nn.Linear(24, 2))...), blurred(128, 0)
		g := must(nn.Trace(must(m, nn.Initialize(m, 1))))
		must(trainer(g, train.Options{Rate: 0.003}).Run(t.Context(), set, train.Loop{Epochs: epochs}))
		again := must(trainer(g, train.Options{Distillation: train.Distillation{Teacher: g.Clone()}}).Run(t.Context(), set, train.Loop{}))
		assert.Equal(t, untrained, again.Recipe.FromScratch, epochs)
	}
}
