package convert_test

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
)

func doubler(t *testing.T) *graph.Graph {
	b := newBuilder()
	return prepared(t, b.done(b.copied(b.relu(b.conv(b.input(), b.param([]float32{2}, 1, 1, 1))))), prepare.Config{})
}

func TestCalibrationSeesEveryBatchAndNoEarlierData(t *testing.T) {
	g := doubler(t)
	before := g.Clone()
	var progress []int
	options := convert.Calibration{Progress: func(samples int) { progress = append(progress, samples) }}
	pair := convert.Input{Shape: []int{2, 1, 2}, Floats: []float32{0, 1, 2, 3}}
	q, err := convert.Calibrate(t.Context(), g, batches([]convert.Input{pair}, []convert.Input{line(-51, 204, 0)}), options)
	require.NoError(t, err)
	assert.Equal(t, before, g.Clone())
	assert.Equal(t, []int{2, 3}, progress)
	assert.Equal(t, []int{1, 1, 2}, q.Find("input").Dims)
	assert.Equal(t, []float32{1}, q.Find("input.observer").Observer.Scales)
	assert.EqualValues(t, 51, q.Find("input.observer").Observer.Zero)
	assert.Equal(t, []float32{408.0 / 255}, q.Find("conv.observer").Observer.Scales)

	q.Find("input.observer").Observer.Frozen = true
	q, err = convert.Calibrate(t.Context(), q, batches([]convert.Input{line(1)}), options)
	require.NoError(t, err)
	assert.Equal(t, []float32{1}, q.Find("input.observer").Observer.Scales)
	assert.Equal(t, []float32{2.0 / 255}, q.Find("conv.observer").Observer.Scales)
}

func TestCalibrationStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	read := 0
	endless := func(yield func([]convert.Input, error) bool) {
		for more := true; more; read++ {
			more = yield([]convert.Input{line(1)}, nil)
		}
	}
	_, err := convert.Calibrate(ctx, doubler(t), endless, convert.Calibration{Progress: func(int) { cancel() }})
	require.ErrorIs(t, err, context.Canceled)
	assert.LessOrEqual(t, read, 2)
}

func TestCalibrationErrors(t *testing.T) {
	g, frozen := doubler(t), doubler(t)
	observers.SetFrozen(frozen, true)
	float, _ := classifier()
	one := func(x convert.Input) convert.Batches { return batches([]convert.Input{x}) }
	for message, c := range map[string]struct {
		g       *graph.Graph
		batches convert.Batches
	}{
		"at least one sample":          {g, batches()},
		"prepare the float model":      {float, one(line(1))},
		"frozen every observer":        {frozen, one(line(1))},
		`no input "input"`:             {g, one(convert.Input{Name: "image"})},
		`"input".*NaN`:                 {g, one(line(float32(math.NaN())))},
		`"conv".*not all finite`:       {g, one(line(math.MaxFloat32))},
		`\(N, C, L\)`:                  {g, one(convert.Input{Shape: []int{1, 1}, Floats: ones(1)})},
		"after 0 samples: file is cut": {g, func(yield func([]convert.Input, error) bool) { yield(nil, errors.New("file is cut")) }},
	} {
		_, err := convert.Calibrate(t.Context(), c.g, c.batches, convert.Calibration{})
		require.Error(t, err, message)
		assert.Regexp(t, message, err.Error())
	}
}

func TestBiasCorrectionRemovesTheMeanError(t *testing.T) {
	for name, layer := range map[string]func(b *builder, x *graph.Node) *graph.Node{
		"no bias":    func(b *builder, x *graph.Node) *graph.Node { return b.conv(x, b.weights(4, 6, 3)) },
		"batch norm": func(b *builder, x *graph.Node) *graph.Node { return b.norm(b.conv(x, b.weights(4, 6, 3)), 4) },
		"grouped and transposed": func(b *builder, x *graph.Node) *graph.Node {
			window := &graph.Window{Size: []int{3}, Stride: []int{2}, Before: []int{1}, After: []int{1}}
			return b.node(graph.ConvTranspose, graph.Attrs{Window: window, Groups: 2}, x, b.weights(4, 3, 3), b.param(ones(4)))
		},
		"shared bias": func(b *builder, x *graph.Node) *graph.Node {
			bias := b.param(ones(4))
			return b.op(graph.Add, b.conv(x, b.weights(4, 6, 3), bias), b.conv(x, b.weights(4, 6, 1), bias))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBuilder()
			g := b.done(layer(b, b.input()))
			x := convert.Input{Shape: []int{200, 6, 5}, Floats: b.noise(1, 0.5, 6000)}
			want := run(t, g, x)
			worstMean := func(q *graph.Graph) (worst float64) {
				var means [4]float64
				for i, y := range run(t, q, x) {
					means[i/(len(want)/800)%4] += float64(y-want[i]) * 4 / float64(len(want))
				}
				for _, mean := range means {
					worst = max(worst, math.Abs(mean))
				}
				return worst
			}
			q := calibrated(t, g, prepare.Config{Weights: prepare.Quantizer{Bits: 3}, EdgeBits: 3}, x)
			uncorrected := worstMean(q)
			for range 2 { // the second time must not correct again
				var err error
				q, err = convert.Calibrate(t.Context(), q, batches([]convert.Input{x}), convert.Calibration{CorrectBias: true})
				require.NoError(t, err)
				assert.Less(t, worstMean(q), uncorrected/20)
			}
		})
	}
}

func TestEqualizationKeepsTheFunctionAndHelpsOneScale(t *testing.T) {
	b := newBuilder()
	first := b.relu(b.scale(b.conv(b.input(), b.weights(4, 2, 3), b.param(b.noise(0, 1, 4))), 100, 1, -3, 0.5))
	depthwise := b.conv(first, b.param([]float32{0.01, 0.02, 1, -0.5, 0.3, 0.2, 9, 8}, 4, 1, 2), b.param(b.noise(0, 0.1, 4)))
	depthwise.Groups = 4
	features := b.node(graph.Flatten, graph.Attrs{Axis: 1}, b.node(graph.LeakyReLU, graph.Attrs{Alpha: 0.1}, depthwise))
	g := b.done(b.linear(features, b.weights(3, 20)))
	x := convert.Input{Shape: []int{20, 2, 5}, Floats: b.noise(0, 1, 200)}
	want := run(t, g, x)

	config := prepare.Config{Weights: prepare.Quantizer{PerChannel: new(false)}}
	plain := decibels(want, run(t, calibrated(t, g, config, x), x))
	config.Equalize = true
	equalized := calibrated(t, g, config, x)
	assert.Greater(t, decibels(want, run(t, converted(t, equalized, convert.Options{Unquantized: true}), x)), 110.0)
	assert.Greater(t, decibels(want, run(t, equalized, x)), plain+10)
}
