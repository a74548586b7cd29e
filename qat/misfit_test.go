package qat_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/qat"
)

// scaledBars has pixels times a gain, and labels that are shifted, or none for a negative shift.
func scaledBars(gain float32, shift int) data.Set {
	x, y := bars(96, 6)
	for i, label := range y.Ints() {
		y.Ints()[i] = (label + shift) % 3
	}
	if changed(x, func(v float32, _ int) float32 { return v * gain }); shift < 0 {
		y = nil
	}
	return must(data.FromTensors(x, y))
}

// imported gives a model as it would come from elsewhere, knowing nothing of its data.
func imported(module any) *qat.Model {
	m := must(qat.Trace(module))
	*m.Graph() = *m.Graph().Clone()
	m.Graph().Meta = nil
	return m
}

// brightness tells three levels of brightness apart, so that it is lost on pixels of another scale. It has no batch norm.
func brightness(t *testing.T) (*qat.Model, func(gain float32) data.Set) {
	set := func(gain float32) data.Set {
		x, y := evenNoise(0.1, 300, 1, 4, 4), make([]int, 300)
		for i := range x.Float32s() {
			y[i/16] = i / 16 % 3
			x.Float32s()[i] = gain * (x.Float32s()[i] + 0.4*float32(y[i/16]))
		}
		return must(data.FromTensors(x, dense(y, 300)))
	}
	module := initialized(nn.Sequential(nn.Flatten(), nn.Linear(16, 3)))
	require.NoError(t, qat.Train(t.Context(), module, set(1), qat.Epochs(20), qat.Batch(16), qat.Rate(0.2)))
	return imported(module), set
}

func TestAScalingThatScoresBetterIsNamed(t *testing.T) {
	float, set := brightness(t)
	require.NoError(t, qat.Calibrate(t.Context(), must(qat.Prepare(float)), set(1)))
	for _, err := range []error{qat.Calibrate(t.Context(), must(qat.Prepare(float)), set(255)), qat.Train(t.Context(), must(qat.Prepare(float)), set(255))} {
		assert.ErrorIs(t, err, data.ErrMisfit)
		assert.Regexp(t, `inputs from [\d.]+ to 229.\d, the float model gets 3\d% .* but 100% with values from 0 to 1`, err)
	}
}

func TestImageSettingsThatScoreBetterAreNamed(t *testing.T) {
	folder, _ := barFolder(t, 90)
	module := initialized(nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32, 3)))
	centred := preprocess.Settings{Channels: 1, Height: 6, Width: 6, Mean: []float32{0.5}, Deviation: []float32{0.5}}
	require.NoError(t, qat.Train(t.Context(), module, must(data.Open(folder, data.Images(centred))), qat.Epochs(20), qat.Batch(16), qat.Rate(0.02)))
	wrong := preprocess.Settings{Channels: 1, Height: 6, Width: 6, Mean: []float32{1.9}, Deviation: []float32{2}}
	err := qat.Calibrate(t.Context(), must(qat.Prepare(imported(module))), must(data.Open(folder, data.Images(wrong))))
	assert.ErrorIs(t, err, data.ErrMisfit)
	assert.ErrorContains(t, err, "but 100% with --mean")
}

func TestAMeanAndADeviationInLevelsAreRefusedWithTheRightOnes(t *testing.T) {
	g := must(qat.Trace(nn.Conv2d(3, 1, 1), nn.Input("x", 1, 3, 4, 4))).Graph()
	err := preprocess.Settings{Mean: []float32{123.7, 116.3, 103.5}, Deviation: []float32{58.4, 57.1, 57.4}}.Store(g)
	assert.ErrorContains(t, err, "give the mean 0.4851,0.4561,0.4059 and the deviation 0.229,0.2239,0.2251")
	assert.ErrorContains(t, preprocess.Settings{Mean: []float32{127.5}}.Store(g), "the mean 0.5 and the deviation 0.003922")
	assert.NoError(t, preprocess.Settings{Mean: []float32{1}, Deviation: []float32{2}}.Store(g))
}

func TestLabelsOnWhichATrainedModelIsAtChanceAreRefused(t *testing.T) {
	float := imported(trainedBars(t))
	for _, err := range []error{qat.Calibrate(t.Context(), must(qat.Prepare(float)), scaledBars(1, 1)), qat.Train(t.Context(), float, scaledBars(1, 1))} {
		assert.ErrorIs(t, err, data.ErrMisfit)
		assert.ErrorContains(t, err, "no better than chance; check that the classes are in the model's order")
	}
	assert.NoError(t, qat.Calibrate(t.Context(), preparedBars(), scaledBars(1, 1)), "it is untrained")
	for _, move := range []func() (*qat.Model, qat.Option){
		func() (*qat.Model, qat.Option) { return must(qat.ReplaceHead(float, "a", "b", "c")), qat.Option{} },
		func() (*qat.Model, qat.Option) { return float, qat.Force() },
	} {
		m, option := move()
		require.NoError(t, qat.Train(t.Context(), m, scaledBars(1, 1), option, qat.Epochs(20), qat.Batch(16), qat.Rate(0.05)))
		assert.Greater(t, must(qat.Evaluate(t.Context(), m, scaledBars(1, 1))).Accuracy(), 0.95)
	}
}

func TestBatchNormsFarFromTheDataAreRefused(t *testing.T) {
	float := imported(trainedBars(t))
	calibrate := func(gain float32, options ...qat.Option) error {
		return qat.Calibrate(t.Context(), must(qat.Prepare(float)), scaledBars(gain, -1), options...)
	}
	assert.NoError(t, calibrate(0.35))
	assert.ErrorContains(t, calibrate(0.28), "times off its statistics")
	assert.Regexp(t, `it is 1\.\d times off with values from 0 to 1`, calibrate(255))
	assert.NoError(t, calibrate(255, qat.Force()))

	// A new head says that the data is meant to be new, unless a usual scaling explains it.
	assert.NoError(t, qat.Train(t.Context(), must(qat.ReplaceHead(float, "a", "b", "c")), scaledBars(9, 0)))
	assert.ErrorIs(t, qat.Train(t.Context(), must(qat.ReplaceHead(float, "a", "b", "c")), scaledBars(255, 0)), data.ErrMisfit)
}

func TestImagesTooFaintForTheFirstLayerAreRefused(t *testing.T) {
	// Its first layer has the weights for pixels up to 255, with a batch norm folded in.
	module := initialized(nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Conv2d(8, 2, 1)))
	for i := range parameter(module, "0.weight") {
		parameter(module, "0.weight")[i] /= 255
	}
	assert.NoError(t, qat.Calibrate(t.Context(), must(qat.Prepare(module)), scaledBars(255, -1)))
	assert.ErrorContains(t, qat.Calibrate(t.Context(), must(qat.Prepare(module)), scaledBars(1, -1)), "seems to take values from 0 to 255")
}

func TestASetFarFromTheCalibrationIsRefusedButAnOutlierSaturates(t *testing.T) {
	prepared := must(qat.Prepare(imported(trainedBars(t))))
	require.NoError(t, qat.Calibrate(t.Context(), prepared, scaledBars(1, -1)))
	converted := must(qat.Convert(prepared))
	_, err := qat.Evaluate(t.Context(), converted, scaledBars(255, 0))
	assert.ErrorIs(t, err, data.ErrMisfit)
	assert.ErrorContains(t, qat.Train(t.Context(), prepared, scaledBars(255, 0)), "divide them by 255")
	must(qat.Evaluate(t.Context(), converted, scaledBars(255, 0), qat.Force()))
	must(converted.Run(t.Context(), evenNoise(1e6, 1, 1, 6, 6)))

	require.NoError(t, qat.Train(t.Context(), prepared, scaledBars(255, 0), qat.Force(), qat.Epochs(10), qat.Batch(16)))
	assert.Greater(t, must(qat.Evaluate(t.Context(), prepared, scaledBars(255, 0))).Accuracy(), 0.95, "it has moved, and says so")
}
