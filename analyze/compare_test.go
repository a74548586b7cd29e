package analyze_test

import (
	"context"
	"encoding/json"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
)

var identity = [][]float32{{1, 0}, {0, 1}}

func compare(t *testing.T, reference, other *graph.Graph, x data.Array) *analyze.Comparison {
	t.Helper()
	c, err := analyze.Compare(t.Context(), reference, other, setOf(t, x), analyze.CompareOptions{})
	require.NoError(t, err)
	return c
}

func decibels(signal, noise float64) float64 { return 10 * math.Log10(signal/noise) }

func TestCompareFindsTheLayerThatDiffers(t *testing.T) {
	// (3, 2) becomes (3, 4), which picks the other class, and (4, 1) becomes (4, 2), which does not.
	c := compare(t, dense(identity, identity), dense(identity, [][]float32{{1, 0}, {0, 2}}), rows([]float32{3, 2}, []float32{4, 1}))
	require.Len(t, c.Layers, 3)
	for i, name := range []string{"x", "a"} {
		assert.Equal(t, name, c.Layers[i].Name)
		assert.Equal(t, math.Inf(1), float64(c.Layers[i].SNR))
		assert.Zero(t, c.Layers[i].MaxError)
	}
	assert.InDelta(t, decibels(9+4+16+1, 4+1), float64(c.Layers[2].SNR), 1e-9)
	assert.Equal(t, graph.Bounds{Hi: 4}, c.Layers[2].Range)
	assert.Nil(t, c.Layers[2].Bounds)
	out := c.Outputs[0]
	assert.Equal(t, []any{2, "y", c.Layers[2].SNR, 2.0, 2, 1}, []any{c.Samples, out.Name, out.SNR, out.MaxError, out.Predictions, out.Changed})
}

func TestCompareCountsWhatIsClipped(t *testing.T) {
	float := dense(identity)
	quantized, err := prepare.Graph(float, prepare.Config{Activations: fixed(2, 0, 3), EdgeBits: 2})
	require.NoError(t, err)
	// The codes stand for 0, 1, 2 and 3. Only -1 and 5 are clipped: 3.25 would round to 3 anyway.
	x := rows([]float32{-1, 1.25}, []float32{3.25, 5})
	input := compare(t, float, quantized, x).Layers[0]
	assert.Equal(t, []any{"x", "quantize", 0.5, 2.0}, []any{input.Name, input.Kind, input.Clipped, input.MaxError})
	assert.Equal(t, graph.Bounds{Lo: -1, Hi: 5}, input.Range)
	assert.Equal(t, &graph.Bounds{Hi: 3}, input.Bounds)
	assert.InDelta(t, decibels(1+1.25*1.25+3.25*3.25+25, 1+1./16+1./16+4), float64(input.SNR), 1e-9)
	assert.Equal(t, 0.5, compare(t, quantized, float, x).Layers[0].Clipped)
}

func TestComparePredictsAtEachPixel(t *testing.T) {
	upTo := func(hi float32) *graph.Graph {
		return then(dense(), graph.Clip, graph.Attrs{Clip: &graph.Bounds{Hi: hi}})
	}
	// Two classes at three pixels. Clipping at 4 makes a tie of the last, which the first class wins.
	out := compare(t, upTo(9), upTo(4), data.Array{Shape: []int{1, 2, 3}, Floats: []float32{1, 6, 5, 2, 3, 7}}).Outputs[0]
	assert.Equal(t, []any{3, 1, 3.0}, []any{out.Predictions, out.Changed, out.MaxError})
}

func TestCompareIsTheSameInAnyBatches(t *testing.T) {
	float, x, _ := classifier(t)
	quantized := calibrated(t, float, prepare.Config{Activations: prepare.Quantizer{Bits: 4}}, x)
	var seen []int
	parts, err := analyze.Compare(t.Context(), float, quantized, setOf(t, x), analyze.CompareOptions{
		Batch: 25, Progress: func(samples int) { seen = append(seen, samples) },
	})
	require.NoError(t, err)
	assert.Equal(t, []int{25, 50, 60}, seen)
	whole := compare(t, float, quantized, x)
	require.Len(t, parts.Layers, 7)
	for i, layer := range whole.Layers {
		assert.InDelta(t, float64(layer.SNR), float64(parts.Layers[i].SNR), 1e-4, layer.Name)
		assert.Equal(t, layer.Clipped, parts.Layers[i].Clipped, layer.Name)
	}
	assert.Equal(t, whole.Outputs[0].Changed, parts.Outputs[0].Changed)
}

func TestComparisonIsAlwaysJSON(t *testing.T) {
	overflowing := dense([][]float32{{3e38, 0}, {0, 1}})
	for _, reference := range []*graph.Graph{overflowing, dense(identity)} {
		text, err := json.Marshal(compare(t, reference, overflowing, rows([]float32{9, 1})))
		require.NoError(t, err)
		assert.Contains(t, string(text), `"snr_db":null`)
	}
}

func TestCompareRefuses(t *testing.T) {
	float, set := dense(identity), setOf(t, rows([]float32{1, 2}))
	blank, err := prepare.Graph(float, prepare.Config{})
	require.NoError(t, err)
	twice, err := convert.Graph(float, convert.Options{})
	require.NoError(t, err)
	twice.Outputs = append(twice.Outputs, graph.Output{Name: "z", Node: twice.Outputs[0].Node})
	for text, other := range map[string]*graph.Graph{
		"the second model: ":                      blank,
		`outputs ["y"], and the second ["y" "z"]`: twice,
		`output "y" has the shape [1 2]`:          dense([][]float32{{1, 1}}),
	} {
		_, err := analyze.Compare(t.Context(), float, other, set, analyze.CompareOptions{})
		assert.ErrorContains(t, err, text)
	}
	_, err = analyze.Compare(t.Context(), float, float, set, analyze.CompareOptions{Batch: -1})
	assert.ErrorContains(t, err, "at least one sample")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = analyze.Compare(ctx, float, float, set, analyze.CompareOptions{})
	assert.ErrorIs(t, err, context.Canceled)
}
