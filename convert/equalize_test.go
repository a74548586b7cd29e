package convert_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
)

// gainOfTarget gives by how many decibels the target onnxruntime beats one scale a tensor alone, on unseen samples.
func gainOfTarget(t *testing.T, b *builder, float *graph.Graph, channels int) float64 {
	samples := func() convert.Input {
		return convert.Input{Shape: []int{32, channels, 200}, Floats: b.noise(0, 1, 32*channels*200)}
	}
	x, unseen := samples(), samples()
	want := run(t, converted(t, float, convert.Options{}), unseen)
	snr := func(config prepare.Config) float64 {
		g, err := convert.Calibrate(t.Context(), prepared(t, float, config), batches([]convert.Input{x}), convert.Calibration{CorrectBias: true, Rounding: convert.RoundNearest})
		require.NoError(t, err)
		require.Greater(t, decibels(run(t, float, x), run(t, converted(t, g, convert.Options{Unquantized: true}), x)), 90.0)
		return decibels(want, run(t, converted(t, g, convert.Options{}), unseen))
	}
	return snr(prepare.Config{Target: prepare.ONNXRuntime}) - snr(prepare.Config{Activations: prepare.Quantizer{PerChannel: new(false)}})
}

func TestEqualizationReachesAcrossClipsSumsGatesAndConcatenations(t *testing.T) {
	for name, between := range map[string]func(b *builder, faint func() *graph.Node) *graph.Node{
		"relu": func(b *builder, faint func() *graph.Node) *graph.Node { return b.relu(faint()) },
		"relu6": func(b *builder, faint func() *graph.Node) *graph.Node {
			return b.node(graph.Clip, graph.Attrs{Clip: graph.ReLU6()}, faint())
		},
		"sum": func(b *builder, faint func() *graph.Node) *graph.Node {
			return b.relu(b.op(graph.Add, faint(), faint()))
		},
		"gate": func(b *builder, faint func() *graph.Node) *graph.Node {
			x := faint()
			return b.op(graph.Mul, b.op(graph.Sigmoid, b.conv(b.op(graph.GlobalAvgPool, x), b.weights(4, 4, 1))), x)
		},
		"concatenation": func(b *builder, faint func() *graph.Node) *graph.Node {
			return b.node(graph.Gather, graph.Attrs{Axis: 1, Dims: []int{4, 1, 2, 7}}, b.node(graph.Concat, graph.Attrs{Axis: 1}, faint(), faint()))
		},
	} {
		b := newBuilder()
		x := b.input()
		y := between(b, func() *graph.Node { return b.scale(b.conv(x, b.weights(4, 3, 3)), 2, 0.03, 2, 0.03) })
		undone := b.conv(y, b.param([]float32{1, 0, 0, 0, 0, 60, 0, 0, 0, 0, 1, 0, 0, 0, 0, 60}, 4, 4, 1))
		assert.Greater(t, gainOfTarget(t, b, b.done(undone), 3), 15.0, name)
	}
}

func TestARangeLeavesOutTheFlatTailOfAFunction(t *testing.T) {
	b := newBuilder()
	// One channel lies far below where a hard swish is 0.
	y := b.conv(b.input(), b.weights(4, 3, 3), b.param([]float32{0, 0, 0, -200}, 4))
	assert.Greater(t, gainOfTarget(t, b, b.done(b.conv(b.op(graph.HardSwish, y), b.weights(2, 4, 1))), 3), 15.0)
}

func TestATermOfASumIsNotClippedForLackOfAGradient(t *testing.T) {
	b := newBuilder()
	x := b.input()
	// The first term keeps the ReLU of one channel shut against the second.
	shut, open := b.conv(x, b.weights(2, 3, 1), b.param([]float32{0, -24}, 2)), b.conv(x, b.weights(2, 3, 1), b.param([]float32{0, 12}, 2))
	y := b.op(graph.Sigmoid, b.relu(b.op(graph.Add, shut, open)))
	assert.Greater(t, gainOfTarget(t, b, b.done(b.conv(y, b.weights(2, 2, 1))), 3), -2.0)
}

func TestFactorsCrossAFunctionOnlyWhereThatIsWorthIt(t *testing.T) {
	for faint, bridged := range map[float32]bool{0.02: true, 0.5: false} {
		b := newBuilder()
		y := b.op(graph.SiLU, b.scale(b.conv(b.input(), b.weights(2, 3, 3)), 9, 9*faint))
		y = b.conv(b.conv(b.conv(y, b.param([]float32{1, 0, 0, 1 / faint}, 2, 2, 1)), b.weights(24, 2, 1)), b.weights(2, 24, 1))
		float := b.done(y)
		x := convert.Input{Shape: []int{8, 3, 99}, Floats: b.noise(0, 1, 8*3*99)}
		assert.Equal(t, bridged, calibrated(t, float, prepare.Config{Target: prepare.ONNXRuntime}, x).Find("silu.after") != nil)
		assert.Equal(t, bridged, gainOfTarget(t, b, float, 3) > 10)
	}
}
