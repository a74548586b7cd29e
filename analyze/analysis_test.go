package analyze_test

import (
	"context"
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
)

func analysis(t *testing.T, float *graph.Graph, set data.Set, options analyze.Options) *analyze.Analysis {
	t.Helper()
	a, err := analyze.Model(t.Context(), float, set, options)
	require.NoError(t, err)
	return a
}

func TestErrorsOfOneLayerByHand(t *testing.T) {
	// At 2 bits the weights 1 and 0.25 become 1 and 0. The inputs are exact, their mean is 0, and the first is too large for a refit to help.
	float := func() *graph.Graph { return dense([][]float32{{1, 0.25}, {0, 1}}) }
	x := rows([]float32{3, 4}, []float32{-3, -4})
	options := analyze.Options{Config: prepare.Config{Weights: prepare.Quantizer{Observer: "min_max", Bits: 2}, Activations: fixed(8, -128, 127), EdgeBits: 2}}

	values := analysis(t, float(), setOf(t, x), options) // ±(4, 4) becomes ±(3, 4)
	assert.False(t, values.ByProbabilities)
	assert.InDelta(t, math.Sqrt(1./32), values.Result.Error, 1e-6)
	assert.InDelta(t, decibels(32, 1), float64(values.Result.SNR), 1e-5)
	assert.Nil(t, values.Result.Accuracy)

	p := 1 / (1 + math.E)
	hellinger := math.Sqrt(1 - math.Sqrt(p/2) - math.Sqrt((1-p)/2))
	for _, g := range []*graph.Graph{float(), then(float(), graph.Softmax, graph.Attrs{Axis: 1}), then(float(), graph.LogSoftmax, graph.Attrs{Axis: 1})} {
		classes := analysis(t, g, setOf(t, x, 1, 1), options)
		assert.True(t, classes.ByProbabilities)
		assert.InDelta(t, hellinger, classes.Result.Error, 1e-6)
		assert.Equal(t, 0.5, *classes.Result.Accuracy)
	}
	assert.Equal(t, 1.0, *analysis(t, float(), setOf(t, x, 1, -100), options).Result.Accuracy)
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

func TestBudgetsAreKept(t *testing.T) {
	float, x, labels := classifier(t)
	set := setOf(t, x, labels...)
	search := func(b *analyze.Budget) *analyze.Analysis { return analysis(t, float, set, analyze.Options{Budget: b}) }
	free := search(nil)
	require.Len(t, free.Curve, 5)
	smallest, largest := free.Curve[0], free.Curve[4]
	assert.Equal(t, largest, free.Result)
	assert.True(t, slices.IsSortedFunc(free.Curve, func(a, b analyze.Point) int { return int(a.Bytes - b.Bytes) }))
	assert.Less(t, free.MeanBits(smallest), free.MeanBits(free.Curve[2])-1)
	assert.Equal(t, 1.0, *free.Float.Accuracy)

	for _, snr := range []analyze.Decibels{smallest.SNR - 3, (smallest.SNR + free.Curve[1].SNR) / 2, free.Curve[2].SNR} {
		a := search(analyze.MinSNR(snr))
		assert.False(t, a.ByProbabilities)
		assert.GreaterOrEqual(t, a.Result.SNR, snr)
		for _, p := range a.Curve {
			assert.False(t, p.Bytes < a.Result.Bytes && p.SNR >= snr, "%d bytes would do", p.Bytes)
		}
	}
	result := search(analyze.MaxDrop(0.05)).Result
	assert.GreaterOrEqual(t, *result.Accuracy, 0.95)
	assert.Less(t, result.Bytes, largest.Bytes)
	assert.Less(t, search(analyze.MaxDrop(1)).Result.Bytes, smallest.Bytes)
}

func TestConfigurationGivesTheResultAgain(t *testing.T) {
	float, x, _ := classifier(t)
	base := prepare.Config{Weights: prepare.Quantizer{Bits: 6}, Activations: prepare.Quantizer{Bits: 7}}
	a := analysis(t, float, setOf(t, x), analyze.Options{Config: base, Budget: analyze.MaxBytes(1900)})
	assert.InDelta(t, 1850, a.Result.Bytes, 50)
	path := filepath.Join(t.TempDir(), "small.yaml")
	require.NoError(t, a.Config.Save(path))
	config, err := prepare.LoadConfig(path)
	require.NoError(t, err)
	assert.Equal(t, prepare.Config{Activations: base.Activations, MaxSize: 1900}, config)
	assert.InDelta(t, float64(a.Result.SNR), float64(compare(t, float, calibrated(t, float, config, x), x).Outputs[0].SNR), 3)
}

func TestSearchHonoursTheRulesThatItIsGiven(t *testing.T) {
	float, x, _ := classifier(t)
	a := analysis(t, float, setOf(t, x), analyze.Options{Budget: analyze.MaxBytes(9000), Config: prepare.Config{Layers: []prepare.Rule{
		{Name: "one", Float: new(true)}, {Name: "three", Weights: prepare.Quantizer{Bits: 3}},
	}}})
	assert.Less(t, a.Result.Bits[2], 3.5)
	assert.Greater(t, a.Result.Bits[1], 7.0)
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
	options := analyze.Options{Samples: 9, Budget: analyze.MaxBytes(1900), Progress: func(stage string, _, _ int) {
		if !slices.Contains(stages, stage) {
			stages = append(stages, stage)
		}
	}}
	a := analysis(t, float, setOf(t, x), options)
	assert.Equal(t, []int{9, 36, 9}, []int{a.Samples, a.ScoredSamples, a.Comparison.Samples})
	wanted := []string{"read", "model 1: calibrate", "model 1: refit", "model 2: score", "model 3: weigh"}
	require.Subset(t, stages, append(wanted, "compare"))
	for _, last := range wanted {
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
		"the least size is":            {float, set, options{Budget: analyze.MaxBytes(687)}},
		"even 8-bit weights give":      {float, set, options{Budget: analyze.MinSNR(90)}},
		"against 100.00% in float":     {float, setOf(t, x, labels...), options{Budget: analyze.MaxDrop(0), Config: prepare.Config{Activations: fixed(8, 0, 1e9)}}},
		"needs data with class labels": {float, set, options{Budget: analyze.MaxDrop(0.01)}},
		"out of range":                 {float, set, options{Budget: analyze.MaxDrop(math.NaN())}},
		"comes from MaxBytes":          {float, set, options{Budget: &analyze.Budget{}}},
	} {
		_, err := analyze.Model(t.Context(), c.float, c.set, c.options)
		assert.ErrorContains(t, err, text)
	}
}
