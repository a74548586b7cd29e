package qat_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
)

// outcome is what a float module and its int8 model give for data that calibration did not see.
type outcome struct {
	want, got []float32
	verdict   analyze.Verdict
	model     *qat.Model
	refusal   error
}

func quantizeAndRun(t *testing.T, module any, config prepare.Config, seen, unseen *tensor.Dense, options ...qat.Option) (o outcome) {
	prepared := must(qat.Prepare(module, qat.Config(config)))
	require.NoError(t, qat.Calibrate(t.Context(), prepared, must(data.FromTensors(seen, nil)), append(options, qat.Verdict(&o.verdict))...))
	if _, o.refusal = qat.Convert(prepared); o.verdict.Err() == nil {
		require.NoError(t, o.refusal)
	}
	o.model = must(qat.Convert(prepared, qat.Force()))
	o.want, o.got = must(nn.Run(module, unseen))[0].Float32s(), must(o.model.Run(t.Context(), unseen)).Float32s()
	return o
}

// byDefault leaves every layer in int8, so that no result is bought with float.
func byDefault(t *testing.T, module any, seen, unseen *tensor.Dense) outcome {
	o := quantizeAndRun(t, module, prepare.Config{}, seen, unseen)
	require.Empty(t, floatLayers(o.model))
	return o
}

var oneScale = prepare.Config{Activations: prepare.Quantizer{PerChannel: new(false)}}

func parameter(module any, name string) []float32 {
	return must(nn.Parameters(module))[name].Float32s()
}

// changed gives x after change has seen each value with its channel.
func changed(x *tensor.Dense, change func(v float32, channel int) float32) *tensor.Dense {
	shape, values := x.Shape(), x.Float32s()
	for i, v := range values {
		values[i] = change(v, i/(len(values)/shape[0]/shape[1])%shape[1])
	}
	return x
}

func evenNoise(limit float32, shape ...int) *tensor.Dense {
	random := rand.New(rand.NewPCG(1, 1))
	return changed(noise(1, shape...), func(float32, int) float32 { return limit * random.Float32() })
}

// detector gives boxes of up to 640 beside scores. Then, if it is set, is applied to both.
type detector struct{ Stem, Boxes, Scores, Then nn.Module }

func (m *detector) Forward(x *nn.Value) *nn.Value {
	x = x.Apply(m.Stem)
	return nn.Concat(1, x.Apply(m.Boxes).Mul(nn.Scalar(640)), x.Apply(m.Scores)).Apply(m.Then)
}

func newDetector(then ...nn.Module) *detector {
	head := func(channels int) nn.Module { return nn.Sequential(nn.Conv2d(16, channels, 1), nn.Sigmoid()) }
	return initialized(&detector{nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU()), head(4), head(2), nn.Sequential(then...)})
}

func TestScoresSurviveBesideBoxes(t *testing.T) {
	o := byDefault(t, newDetector(), noise(1, 32, 3, 10, 10), noise(2, 1, 3, 10, 10))
	testkit.Close(t, o.want[4*64:], o.got[4*64:], 0.03)
	assert.True(t, o.verdict.Good(), o.verdict.String())
}

func TestALastSigmoidReachesBeyondTheCalibrationData(t *testing.T) {
	module := initialized(nn.Sequential(nn.Conv2d(1, 1, 8), nn.Sigmoid()))
	copy(parameter(module, "0.weight"), slices.Repeat([]float32{24. / 64}, 64))
	parameter(module, "0.bias")[0] = -20
	o := byDefault(t, module, evenNoise(1, 64, 1, 8, 8), dense(slices.Repeat([]float32{1}, 64), 1, 1, 8, 8))
	assert.InDelta(t, 0.98, o.got[0], 0.005)
}

func TestAChannelThatAnActivationSilencesCostsNothing(t *testing.T) {
	module := initialized(nn.Sequential(nn.Conv2d(8, 16, 1), nn.HardSwish(), nn.Conv2d(16, 8, 1, nn.Bias(false))))
	parameter(module, "0.bias")[5] = -120
	o := byDefault(t, module, noise(1, 64, 8, 8, 8), noise(2, 8, 8, 8, 8))
	assert.Greater(t, decibels(o.want, o.got), 33.0)
}

// loud has one channel a hundred times the others, up to a depthwise layer that divides it out.
func loud() nn.Module {
	module := initialized(nn.Sequential(
		nn.Conv2d(8, 16, 1, nn.Bias(false)), nn.SiLU(), nn.Conv2d(16, 16, 3, nn.Groups(16), nn.Bias(false)), nn.SiLU(), nn.Conv2d(16, 8, 1, nn.Bias(false))))
	for i := range 9 {
		parameter(module, "2.weight")[i] /= 100
	}
	for i := range 8 {
		parameter(module, "0.weight")[i] *= 100
	}
	return module
}

func TestOneLoudChannelLeavesTheOthersTheirCodes(t *testing.T) {
	o := byDefault(t, loud(), noise(1, 64, 8, 8, 8), noise(2, 8, 8, 8, 8))
	assert.Greater(t, decibels(o.want, o.got), 27.0)
}

func TestALayerWithoutWeightsKeepsItsBias(t *testing.T) {
	onPixels := initialized(nn.Sequential(nn.Conv2d(3, 1, 3)))
	behindDeadUnits := initialized(nn.Sequential(nn.Conv2d(3, 4, 1, nn.Bias(false)), nn.ReLU(), nn.Conv2d(4, 1, 3)))
	copy(parameter(behindDeadUnits, "0.weight"), slices.Repeat([]float32{-1}, 12))
	for layer, module := range map[string]nn.Module{"0": onPixels, "2": behindDeadUnits} {
		clear(parameter(module, layer+".weight"))
		parameter(module, layer+".bias")[0] = 0.4
		o := byDefault(t, module, evenNoise(255, 16, 3, 3, 3), evenNoise(255, 1, 3, 3, 3))
		assert.InDelta(t, 0.4, o.got[0], 1e-3, layer)
	}
}

func TestInputChannelsMayHaveDifferentUnits(t *testing.T) {
	units := []float32{1, 500, 0.01}
	module := initialized(nn.Sequential(nn.BatchNorm1d(3, nn.Epsilon(1e-12)), nn.Conv1d(3, 8, 3), nn.ReLU(), nn.Conv1d(8, 2, 1, nn.Bias(false))))
	for c, unit := range units {
		parameter(module, "0.running_var")[c] = unit * unit
	}
	inUnits := func(v float32, c int) float32 { return v * units[c] }
	o := byDefault(t, module, changed(noise(1, 64, 3, 32), inUnits), changed(noise(2, 8, 3, 32), inUnits))
	assert.Greater(t, decibels(o.want, o.got), 27.0)
}

func TestAnInputLeftInFloatIsNotRounded(t *testing.T) {
	config := prepare.Config{Layers: []prepare.Rule{{Type: "input", Float: new(true)}}}
	o := quantizeAndRun(t, loud(), config, noise(1, 8, 8, 8, 8), noise(2, 1, 8, 8, 8))
	assert.Equal(t, []string{"0"}, floatLayers(o.model))
}

func TestCalibrationOnZerosIsRefused(t *testing.T) {
	o := byDefault(t, loud(), evenNoise(0, 8, 8, 8, 8), noise(2, 1, 8, 8, 8))
	assert.False(t, o.verdict.Good())
	assert.Contains(t, o.verdict.String(), `warning: input "x" is 0 throughout the data`)
	assert.ErrorContains(t, o.refusal, "give typical samples")
}

func TestVerdictNamesWhereACollapseBegins(t *testing.T) {
	o := quantizeAndRun(t, loud(), oneScale, noise(1, 64, 8, 8, 8), noise(2, 8, 8, 8, 8), qat.Promote(false))
	judged := o.verdict.Outputs[0]
	assert.Equal(t, analyze.Collapsed, judged.Grade)
	assert.InDelta(t, decibels(o.want, o.got), float64(judged.SNR), 1)
	assert.Equal(t, "2", judged.Layer)
	assert.ErrorIs(t, o.refusal, analyze.ErrCollapsed)
	assert.Contains(t, judged.Advice, "a scale for each channel")
}

func TestVerdictFindsAPartThatHasCollapsed(t *testing.T) {
	module := newDetector(nn.Conv2d(6, 6, 1, nn.Groups(6), nn.Bias(false)))
	o := quantizeAndRun(t, module, oneScale, noise(1, 32, 3, 10, 10), noise(2, 1, 3, 10, 10), qat.Promote(false))
	assert.Greater(t, o.verdict.Outputs[0].SNR, analyze.Decibels(30), "the boxes hide it")
	assert.Regexp(t, `^warning: output "y" has collapsed at .*4.*5`, o.verdict.String())
}

// cancelling has a middle layer that takes the difference of two large values that are nearly the same.
func cancelling() nn.Module {
	module := initialized(nn.Sequential(
		nn.Conv2d(16, 32, 3), nn.ReLU(), nn.Conv2d(32, 2, 1, nn.Bias(false)), nn.Conv2d(2, 1, 1, nn.Bias(false)), nn.Conv2d(1, 8, 1, nn.Bias(false))))
	twins := parameter(module, "2.weight")
	copy(twins[32:], twins)
	twins[32] += 0.01
	copy(parameter(module, "3.weight"), []float32{100, -100})
	return module
}

func TestTheFewLayersThatDoTheHarmAreLeftInFloat(t *testing.T) {
	module := cancelling()
	seen, unseen := noise(1, 64, 16, 8, 8), noise(2, 8, 16, 8, 8)
	before := quantizeAndRun(t, module, prepare.Config{}, seen, unseen, qat.Promote(false))
	assert.False(t, before.verdict.Good())
	after := quantizeAndRun(t, module, prepare.Config{}, seen, unseen)
	assert.Greater(t, decibels(after.want, after.got), 25.0)
	assert.Equal(t, floatLayers(after.model), after.verdict.Promoted)
	assert.NotContains(t, after.verdict.Promoted, "0")
	assert.Regexp(t, `left .*"3".* in float.* 0\.04\d+% of the multiplications`, after.verdict.String())
}
