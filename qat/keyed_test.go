package qat_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/train"
)

// sensorModel gives a class that only the audio tells, and a speed that only the motion does.
func sensorModel() *nn.KeyedModule {
	return initialized(nn.KeyedSequential(
		nn.Keyed(nn.Sequential(nn.Reshape(0, 1, 36), fused.ConvBnReLU1d(1, 2, 5, nn.Stride(4)), nn.Flatten()), nn.Keys{"sensors.audio"}, nn.Keys{"a"}),
		nn.Keyed(fused.LinearReLU(2, 8), nn.Keys{"sensors.motion"}, nn.Keys{"m"}),
		nn.Keyed(&heads{nn.Linear(24, 3), nn.Linear(24, 1)}, nn.Keys{"a", "m"}, nn.Keys{"out.class", "out.speed"}),
	).Select("out.class", "out.speed"))
}

type heads struct{ Class, Speed *nn.Layer }

func (h *heads) Forward(audio, motion *nn.Value) (class, speed *nn.Value) {
	both := nn.Concat(1, audio, motion)
	return both.Apply(h.Class), both.Apply(h.Speed)
}

func TestKeyedModelFromTrainingToService(t *testing.T) {
	const count = 256
	audio, classes := bars(count, 6)
	motion, speeds := noise(1, count, 2), make([]float32, count)
	for i := range speeds {
		speeds[i] = motion.Float32s()[2*i] - motion.Float32s()[2*i+1]
	}
	set := must(data.FromArrays( // in another order than the model's
		[]data.Array{must(data.FromTensor("sensors.motion", motion)), must(data.FromTensor("sensors.audio", audio))},
		[]data.Array{must(data.FromTensor("out.speed", dense(speeds, count, 1))), must(data.FromTensor("out.class", classes))},
	))
	prepared := must(qat.Prepare(sensorModel()))
	require.NoError(t, qat.Train(t.Context(), prepared, set, qat.Epochs(15), qat.Batch(32), qat.Rate(0.03),
		qat.Loss(train.CrossEntropy()), qat.Loss(train.MeanSquaredError().Times(2), "out.speed")))
	converted := must(qat.Convert(prepared))
	assert.Empty(t, floatLayers(converted))

	scores := must(qat.Evaluate(t.Context(), converted, set)).Outputs
	require.Equal(t, []string{"out.class", "out.speed"}, []string{scores[0].Name, scores[1].Name})
	assert.Greater(t, scores[0].Accuracy, 0.95)
	assert.Less(t, scores[1].MeanSquaredError, 0.05, "the speeds have a variance of 2")

	d := nn.Dict{"sensors": nn.Dict{"audio": audio, "motion": motion}}
	require.NoError(t, prepared.RunKeyed(t.Context(), d, d))
	path := filepath.Join(t.TempDir(), "int8.safetensors")
	require.NoError(t, converted.Save(path))
	served := must(must(infer.Load(path)).RunNamed(t.Context(), map[string]infer.Tensor{
		"sensors.audio":  {Shape: audio.Shape(), Floats: audio.Float32s()},
		"sensors.motion": {Shape: motion.Shape(), Floats: motion.Float32s()},
	}))
	for _, key := range []string{"out.class", "out.speed"} {
		assert.Equal(t, bits(must(d.Get(key)).Float32s()), bits(served[key].Floats), key)
	}
}

func TestAFailedKeyedRunWritesNothing(t *testing.T) {
	model, audio := must(qat.Trace(sensorModel())), noise(1, 2, 1, 6, 6)
	d := nn.Dict{"sensors": nn.Dict{"audio": audio}}
	require.ErrorContains(t, model.RunKeyed(t.Context(), d, d), "sensors.motion")
	assert.Len(t, d, 1)

	require.NoError(t, d.Set("sensors.motion", noise(2, 2, 2)))
	taken := nn.Dict{"speed": nn.Dict{"kept": audio}}
	require.ErrorContains(t, model.RunKeyed(t.Context(), nn.Dict{"out": taken}, d), "out.speed")
	assert.NotContains(t, taken, "class")

	require.ErrorContains(t, model.RunKeyed(t.Context(), nil, d), "is nil")
	_, err := model.Run(t.Context(), audio)
	require.ErrorContains(t, err, "run it with RunKeyed")
}
