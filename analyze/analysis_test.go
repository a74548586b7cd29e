package analyze_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/prepare"
)

func analysis(t *testing.T, float *graph.Graph, set data.Set, options analyze.Options) *analyze.Analysis {
	t.Helper()
	a, err := analyze.Model(t.Context(), float, set, options)
	require.NoError(t, err)
	return a
}

func TestErrorsOfOneLayerByHand(t *testing.T) {
	// At 2 bits the weights 1 and 0.25 become 1 and 0. The inputs are exact, and their mean is 0.
	float := func() *graph.Graph { return dense([][]float32{{1, 0.25}, {0, 1}}) }
	x := rows([]float32{3, 4}, []float32{-3, -4})
	options := analyze.Options{Config: prepare.Config{Weights: prepare.Quantizer{Observer: "min_max"}, Activations: fixed(8, -128, 127), EdgeBits: 2}}

	values := analysis(t, float(), setOf(t, x), options) // ±(4, 4) becomes ±(3, 4)
	assert.False(t, values.ByProbabilities)
	assert.InDelta(t, math.Sqrt(1./32), values.Layers[0].Trials[0].Error, 1e-6)
	assert.InDelta(t, decibels(32, 1), float64(values.Uniform[0].SNR), 1e-5)
	assert.Nil(t, values.Result.Accuracy)

	p := 1 / (1 + math.E)
	hellinger := math.Sqrt(1 - math.Sqrt(p/2) - math.Sqrt((1-p)/2))
	for _, g := range []*graph.Graph{float(), then(float(), graph.Softmax, graph.Attrs{Axis: 1}), then(float(), graph.LogSoftmax, graph.Attrs{Axis: 1})} {
		classes := analysis(t, g, setOf(t, x, 1, 1), options)
		assert.True(t, classes.ByProbabilities)
		assert.InDelta(t, hellinger, classes.Layers[0].Trials[0].Error, 1e-6)
		assert.Equal(t, 0.5, *classes.Uniform[0].Accuracy)
	}
	assert.Equal(t, 1.0, *analysis(t, float(), setOf(t, x, 1, -100), options).Uniform[0].Accuracy)
}

func TestLabelsOfPixels(t *testing.T) {
	g := then(then(dense(identity), graph.Reshape, graph.Attrs{Dims: []int{0, 2, 1}}), graph.Pad,
		graph.Attrs{Pad: &graph.Padding{Before: []int{0}, After: []int{2}, Mode: graph.Replicate}})
	x := rows([]float32{1, 5}, []float32{5, 1})
	x.Name = "x"
	set, err := data.FromArrays([]data.Array{x}, []data.Array{{Name: "y", Shape: []int{2, 3}, Uint8s: []uint8{1, 1, 0, 0, 0, 0}, Integer: true}})
	require.NoError(t, err)
	a := analysis(t, g, set, analyze.Options{})
	assert.InDelta(t, 5./6, *a.Result.Accuracy, 1e-9)
	assert.Less(t, a.Result.Error, 0.01)
}

func TestOneScoreStandsForTwoClasses(t *testing.T) {
	g, x := dense([][]float32{{1, -1}}), rows([]float32{1, 5}, []float32{5, 1}, []float32{4, 1}, []float32{1, 3})
	a := analysis(t, g, setOf(t, x, 0, 1, 0, 0), analyze.Options{})
	assert.True(t, a.ByProbabilities)
	assert.Equal(t, new(0.75), a.Result.Accuracy)
	assert.Nil(t, analysis(t, g, setOf(t, x, 0, 1, 3, 0), analyze.Options{}).Result.Accuracy, "a regression to integers")
}

// Trials and mixtures are put together from four calibrations. Each must be the model that its own
// configuration and calibration would give.
func TestMixturesAreTheModelsThatTheyStandFor(t *testing.T) {
	float, x, _ := classifier(t)
	for _, base := range []prepare.Config{{}, {Weights: prepare.Quantizer{PerChannel: new(false)}, Equalize: true}} {
		a := analysis(t, float, setOf(t, x), analyze.Options{Config: base})
		build := func(bits []int) *graph.Graph {
			config := base
			config.Layers = withWidths(a.Layers, bits).Layers
			return calibrated(t, float, config, x)
		}
		snr := func(g *graph.Graph) float64 { return float64(compare(t, float, g, x).Outputs[0].SNR) }
		for i, layer := range a.Layers {
			for _, trial := range layer.Trials {
				bits := []int{8, 8, 8, 8, 8}
				bits[i] = trial.Bits
				assert.InDelta(t, snr(build(bits)), -20*math.Log10(trial.Error), 0.01, bits)
			}
		}
		require.NotEmpty(t, a.Mixed)
		for _, p := range a.Mixed {
			g := build(p.Bits)
			assert.InDelta(t, snr(g), float64(p.SNR), 0.01, p.Bits)
			assert.Equal(t, bytesAfterHeader(t, g), p.Bytes, p.Bits)
		}
	}
}

func bytesAfterHeader(t *testing.T, g *graph.Graph) int64 {
	g, err := convert.Graph(g, convert.Options{})
	require.NoError(t, err)
	file, err := modelfile.Encode(g)
	require.NoError(t, err)
	return int64(len(file)) - 8 - int64(binary.LittleEndian.Uint64(file))
}

func TestTrialsAreNotDrownedByNarrowActivations(t *testing.T) {
	float, x, _ := classifier(t)
	wide := analysis(t, float, setOf(t, x), analyze.Options{})
	narrow := analysis(t, float, setOf(t, x), analyze.Options{Config: prepare.Config{Activations: prepare.Quantizer{Bits: 2}}})
	assert.Equal(t, wide.Layers, narrow.Layers)
	assert.Greater(t, narrow.Uniform[3].Error, 5*wide.Uniform[3].Error)
}

func TestSearchSparesTheLayerThatMinds(t *testing.T) {
	// Layers of one size, of which only the second has weights that 2 bits cannot hold.
	plain, fine := make([][]float32, 8), slices.Collect(slices.Chunk(noise(8, 8).Floats, 8))
	for i := range plain {
		plain[i] = make([]float32, 8)
		plain[i][i] = 1
	}
	const rest = 3 * 8 * (4 + 4) // scales and biases
	a := analysis(t, dense(plain, fine, plain), setOf(t, noise(50, 8)), analyze.Options{
		Config: prepare.Config{EdgeBits: 2, Activations: prepare.Quantizer{PerChannel: new(false)}}, Budget: analyze.MaxBytes(rest + 16 + 64 + 16),
	})
	assert.Equal(t, []int{2, 8, 2}, a.Result.Bits)
}

func TestBudgetsAreKept(t *testing.T) {
	float, x, labels := classifier(t)
	set := setOf(t, x, labels...)
	search := func(b *analyze.Budget) *analyze.Analysis { return analysis(t, float, set, analyze.Options{Budget: b}) }
	free := search(nil)
	smallest, largest := free.Uniform[0], free.Uniform[3]
	assert.Equal(t, []int{8, 2, 2, 2, 8}, smallest.Bits)
	assert.Equal(t, largest.Point, free.Result)
	assert.Equal(t, 1.0, *free.Float.Accuracy)
	require.Less(t, *smallest.Accuracy, 0.95)

	for bytes := smallest.Bytes; bytes < largest.Bytes+100; bytes += 100 {
		result := search(analyze.MaxBytes(bytes)).Result
		assert.LessOrEqual(t, result.Bytes, bytes)
		for _, u := range free.Uniform {
			assert.False(t, u.Bytes <= bytes && u.Error < result.Error, "%d bits beat %v", u.Width, result.Bits)
		}
	}
	for _, snr := range []analyze.Decibels{12, 18, 24} {
		a := search(analyze.MinSNR(snr))
		assert.False(t, a.ByProbabilities)
		assert.GreaterOrEqual(t, a.Result.SNR, snr)
		assert.Less(t, a.Result.Bytes, largest.Bytes)
		for _, p := range a.Mixed {
			assert.False(t, p.Bytes < a.Result.Bytes && p.SNR >= snr, "%v is smaller than %v", p.Bits, a.Result.Bits)
		}
	}
	result := search(analyze.MaxDrop(0.05)).Result
	assert.GreaterOrEqual(t, *result.Accuracy, 0.95)
	assert.Less(t, result.Bytes, largest.Bytes)
	assert.Equal(t, smallest.Bits, search(analyze.MaxDrop(1)).Result.Bits)
}

func TestConfigurationSurvivesItsFile(t *testing.T) {
	for _, names := range [][]string{
		{"0.0", "1e3", "true", "null", "0x10"},
		{"block.conv.inner", "block.conv", "block/x", "block@2", "block"},
		{"ab", "a*", "<b>: #&'\"", "two\n lines", "*"},
	} {
		float, x, _ := classifier(t, names...)
		base := prepare.Config{Weights: prepare.Quantizer{Bits: 6}, Activations: prepare.Quantizer{Bits: 7}}
		a := analysis(t, float, setOf(t, x), analyze.Options{Config: base, Budget: analyze.MaxBytes(900)})
		path := filepath.Join(t.TempDir(), "mixed.yaml")
		require.NoError(t, a.Config.Save(path))
		config, err := prepare.LoadConfig(path)
		require.NoError(t, err)
		assert.Equal(t, base.Activations, config.Activations)
		g, err := convert.Graph(calibrated(t, float, config, x), convert.Options{})
		require.NoError(t, err)
		for i, name := range names {
			assert.Equal(t, a.Result.Bits[i], g.Find(name).Inputs[graph.SlotWeight].Value.Bits, name)
		}
		assert.Equal(t, a.Result.Bytes, bytesAfterHeader(t, g))
	}
}

func TestSearchHonoursTheRulesThatItIsGiven(t *testing.T) {
	float, x, _ := classifier(t)
	a := analysis(t, float, setOf(t, x), analyze.Options{Budget: analyze.MinSNR(-99), Config: prepare.Config{EdgeBits: 3, Layers: []prepare.Rule{
		{Name: "one", Float: new(true)}, {Name: "two", Weights: prepare.Quantizer{Bits: 5}},
	}}})
	assert.Equal(t, []int{3, 8, 2, 3}, a.Result.Bits)
	assert.Equal(t, []string{"two", "conv_bn_relu", "linear"}, []string{a.Layers[1].Name, a.Layers[1].Kind, a.Layers[2].Kind})
}

func TestTrainedModelIsScoredAndCompared(t *testing.T) {
	float, x, labels := classifier(t)
	trained := calibrated(t, float, prepare.Config{Weights: prepare.Quantizer{Bits: 3}}, x)
	before := float.Clone()
	a := analysis(t, float, setOf(t, x, labels...), analyze.Options{Trained: trained})
	want := compare(t, float, trained, x).Outputs[0]
	assert.InDelta(t, float64(want.SNR), float64(a.Comparison.Outputs[0].SNR), 1e-4)
	assert.InDelta(t, 1-float64(want.Changed)/60, *a.Trained.Accuracy, 1e-9)
	assert.Equal(t, before, float)
	_, err := json.Marshal(a)
	assert.NoError(t, err)
}

func TestProgressAndCancelling(t *testing.T) {
	float, x, _ := classifier(t)
	var stages []string
	options := analyze.Options{Samples: 9, Budget: analyze.MaxBytes(900), Progress: func(stage string, done, total int) {
		if done == total {
			stages = append(stages, stage)
		}
	}}
	a := analysis(t, float, setOf(t, x), options)
	assert.Equal(t, []int{9, 36, 9}, []int{a.Samples, a.ScoredSamples, a.Comparison.Samples})
	require.Equal(t, []string{"read", "calibrate", "try layers", "score mixtures", "search", "check"}, stages)
	for _, last := range stages {
		ctx, cancel := context.WithCancel(t.Context())
		options.Progress = func(stage string, _, _ int) {
			if stage == last {
				cancel()
			}
		}
		_, err := analyze.Model(ctx, float, setOf(t, x), options)
		assert.ErrorIs(t, err, context.Canceled, last)
		cancel()
	}
}

func TestModelRefuses(t *testing.T) {
	float, x, labels := classifier(t)
	set, pair := setOf(t, x), setOf(t, rows([]float32{9, 2}))
	blank, err := prepare.Graph(float, prepare.Config{})
	require.NoError(t, err)
	tangled, _, _ := classifier(t, "a*", "a**", "b", "c", "d")
	type options = analyze.Options
	for text, c := range map[string]struct {
		float *graph.Graph
		set   data.Set
		options
	}{
		"already prepared":             {blank, set, options{}},
		"the trained model":            {float, set, options{Trained: blank}},
		"no convolution or linear":     {then(dense(), graph.Tanh, graph.Attrs{}), pair, options{}},
		"only zeros":                   {dense([][]float32{{0, 0}}), pair, options{}},
		"not finite":                   {dense([][]float32{{3e38, 0}}), pair, options{}},
		"no samples":                   {float, nil, options{}},
		"at least one sample":          {float, set, options{Samples: -1}},
		"label 7":                      {dense(identity), setOf(t, rows([]float32{1, 2}), 7), options{}},
		"9 bits":                       {float, set, options{Config: prepare.Config{Weights: prepare.Quantizer{Bits: 9}}}},
		"the smallest has 688":         {float, set, options{Budget: analyze.MaxBytes(687)}},
		"even 8-bit weights give":      {float, set, options{Budget: analyze.MinSNR(90)}},
		"against 100.00% in float":     {float, setOf(t, x, labels...), options{Budget: analyze.MaxDrop(0), Config: prepare.Config{Activations: fixed(8, 0, 1e9)}}},
		"needs data with class labels": {float, set, options{Budget: analyze.MaxDrop(0.01)}},
		"out of range":                 {float, set, options{Budget: analyze.MaxDrop(math.NaN())}},
		"comes from MaxBytes":          {float, set, options{Budget: &analyze.Budget{}}},
		"covers its name too":          {tangled, set, options{Budget: analyze.MaxBytes(688)}},
	} {
		_, err := analyze.Model(t.Context(), c.float, c.set, c.options)
		assert.ErrorContains(t, err, text)
	}
}
