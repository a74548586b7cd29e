package analyze_test

import (
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
)

// The search sees only training images. Every configuration is then calibrated in the same way, and
// scored on the test images.
func TestSearchBeatsRandomWidthsOnFashion(t *testing.T) {
	shared, images := testkit.Setting(t, "QAT_SHARED"), testkit.Setting(t, "QAT_FASHION")
	model, err := qat.Load(filepath.Join(shared, "models", "fashion", "fashion.onnx"))
	require.NoError(t, err)
	float := model.Graph()
	training, err := data.Open(images, data.ForModel(float))
	require.NoError(t, err)
	test, err := data.Open(images, data.ForModel(float), data.TestSplit())
	require.NoError(t, err)
	accuracy := func(config prepare.Config) float64 {
		g, err := prepare.Graph(float, config)
		require.NoError(t, err)
		require.NoError(t, qat.Calibrate(t.Context(), g, training, qat.CorrectBias(true)))
		e, err := qat.Evaluate(t.Context(), g, test)
		require.NoError(t, err)
		return 100 * e.Accuracy()
	}

	sizes, err := analyze.Model(t.Context(), float, training, analyze.Options{Samples: 1})
	require.NoError(t, err)
	budget := (sizes.Uniform[0].Bytes + sizes.Uniform[2].Bytes) / 2
	a, err := analyze.Model(t.Context(), float, training, analyze.Options{Budget: analyze.MaxBytes(budget)})
	require.NoError(t, err)
	require.LessOrEqual(t, a.Result.Bytes, budget)
	found := accuracy(a.Config)
	t.Logf("budget %d bytes; found %v, %d bytes: %.2f%%", budget, a.Result.Bits, a.Result.Bytes, found)
	t.Logf("3 bits throughout, %d bytes: %.2f%%", a.Uniform[1].Bytes, accuracy(prepare.Config{Weights: prepare.Quantizer{Bits: 3}}))

	// Rivals have the same choices as the search, and use at least 99% of the budget.
	const rivals = 5
	random, mean := rand.New(rand.NewPCG(1, 2)), 0.0
	for drawn := 0; drawn < rivals; {
		var bits []int
		bytes := a.Uniform[3].Bytes
		for _, layer := range a.Layers {
			trial := layer.Trials[random.IntN(len(layer.Trials))]
			if trial.Bits < layer.LeastBits {
				trial = layer.Trials[3]
			}
			bits, bytes = append(bits, trial.Bits), bytes+trial.Bytes-layer.Trials[3].Bytes
		}
		if bytes <= budget && bytes >= budget*99/100 {
			score := accuracy(withWidths(a.Layers, bits))
			t.Logf("random %v, %d bytes: %.2f%%", bits, bytes, score)
			drawn, mean = drawn+1, mean+score/rivals
		}
	}
	t.Logf("mean of the random ones: %.2f%%", mean)
	assert.Greater(t, found, mean)
}

func withWidths(layers []analyze.Layer, bits []int) (config prepare.Config) {
	for i, layer := range layers {
		config.Layers = append(config.Layers, prepare.Rule{Name: layer.Name, Weights: prepare.Quantizer{Bits: bits[i]}})
	}
	return config
}
