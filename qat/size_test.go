package qat_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/train"
)

func wideBars() nn.Module {
	return initialized(nn.Sequential(nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3)))
}

func TestASizeBoundsTheFileAlsoAfterTraining(t *testing.T) {
	const budget = 2400
	set, float := barSet(256), wideBars()
	for _, start := range []string{"from scratch", "uncalibrated", "calibrated"} {
		m := must(qat.Prepare(float, qat.MaxSize(budget)))
		if start == "calibrated" {
			require.NoError(t, qat.Calibrate(t.Context(), m, set))
			assert.InDelta(t, budget-50, len(file(must(qat.Convert(m)))), 50)
		}
		// At this rate the weights grow, and their entropy with them.
		require.NoError(t, qat.Train(t.Context(), m, set, qat.Epochs(4), qat.Batch(16), qat.Rate(0.03), qat.KeepLast()), start)
		content := file(must(qat.Convert(m)))
		assert.InDelta(t, budget-50, len(content), 50, start)
		assert.Greater(t, must(qat.Evaluate(t.Context(), m, set)).Accuracy(), 0.95, start)

		x, _ := bars(8, 6)
		trained := must(must(train.New(m.Graph(), train.Options{})).Forward(train.Only(x))).Only()
		shipped := must(must(infer.FromBytes(content)).RunNamed(t.Context(), map[string]infer.Tensor{"x": {Shape: x.Shape(), Floats: x.Float32s()}}))
		assert.Equal(t, bits(trained.Float32s()), bits(shipped[m.Graph().Outputs[0].Name].Floats), start)
		require.NoError(t, qat.Train(t.Context(), float, set, qat.Epochs(2)))
	}
}

func TestConvertRefusesAModelThatHasOutgrownItsSize(t *testing.T) {
	m := must(qat.Prepare(wideBars(), qat.MaxSize(2400)))
	require.NoError(t, qat.Calibrate(t.Context(), m, barSet(64)))
	size := int64(len(file(must(qat.Convert(m, qat.Force())))))
	prepare.SetMaxSize(m.Graph(), size)
	_, err := qat.Convert(m, qat.Force())
	require.NoError(t, err)
	prepare.SetMaxSize(m.Graph(), size-1)
	_, err = qat.Convert(m, qat.Force())
	require.ErrorContains(t, err, "Trainer.Freeze")
	require.NoError(t, must(train.New(m.Graph(), train.Options{})).Freeze())
	_, err = qat.Convert(m, qat.Force())
	require.NoError(t, err)
	_, err = qat.Prepare(wideBars(), qat.MaxSize(0))
	assert.ErrorContains(t, err, "must be positive")
}
