package convert_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/prepare"
)

// forked has two branches of one size, of which the second hardly reaches the output.
func forked() (*graph.Graph, convert.Input, convert.Input) {
	b := newBuilder()
	stem := b.relu(b.norm(b.conv(b.input(), b.weights(24, 3, 3)), 24))
	loud, quiet := b.conv(stem, b.weights(32, 24, 3)), b.conv(stem, b.weights(32, 24, 3))
	loud.Name, quiet.Name = "loud", "quiet"
	faint := b.param(b.noise(0, 0.01, 6*32), 6, 32, 1)
	g := b.done(b.op(graph.Add, b.conv(b.relu(loud), b.weights(6, 32, 1)), b.conv(b.relu(quiet), faint)))
	samples := func() convert.Input { return convert.Input{Shape: []int{32, 3, 40}, Floats: b.noise(0, 1, 32*3*40)} }
	return g, samples(), samples()
}

func fit(t *testing.T, g *graph.Graph, config prepare.Config, x convert.Input) (*graph.Graph, error) {
	return convert.Calibrate(t.Context(), prepared(t, g, config), batches([]convert.Input{x}), convert.Calibration{CorrectBias: true})
}

func sizeOf(t *testing.T, g *graph.Graph) int64 {
	content, err := modelfile.Encode(converted(t, g, convert.Options{}))
	require.NoError(t, err)
	return int64(len(content))
}

func TestEverySizeFromTheLeastOnIsMetAndUsed(t *testing.T) {
	float, x, unseen := forked()
	want := run(t, converted(t, float, convert.Options{}), unseen)
	for _, weights := range []prepare.Quantizer{{}, {PerChannel: new(false)}} {
		var tooSmall *convert.SizeError
		_, err := fit(t, float, prepare.Config{MaxSize: 1, Weights: weights}, x)
		require.ErrorAs(t, err, &tooSmall)
		require.ErrorContains(t, err, fmt.Sprintf("the least size is %d bytes", tooSmall.Least))
		_, err = fit(t, float, prepare.Config{MaxSize: tooSmall.Least - 1, Weights: weights}, x)
		require.ErrorAs(t, err, &tooSmall)
		last := math.Inf(-1)
		for _, more := range []int64{0, 1200, 2200, 3200} {
			budget := tooSmall.Least + more
			g, err := fit(t, float, prepare.Config{MaxSize: budget, Weights: weights}, x)
			require.NoError(t, err)
			assert.LessOrEqual(t, sizeOf(t, g), budget)
			assert.Greater(t, sizeOf(t, g), budget*95/100)
			snr := decibels(want, run(t, converted(t, g, convert.Options{}), unseen))
			assert.Greater(t, snr, last+2, more)
			last = snr
		}
	}
}

func TestBitsGoWhereTheyChangeTheAnswers(t *testing.T) {
	float, x, unseen := forked()
	want := run(t, converted(t, float, convert.Options{}), unseen)
	narrow, err := fit(t, float, prepare.Config{Weights: prepare.Quantizer{Bits: 3}}, x)
	require.NoError(t, err)
	g, err := fit(t, float, prepare.Config{MaxSize: sizeOf(t, narrow)}, x)
	require.NoError(t, err)
	g = converted(t, g, convert.Options{})
	stored := func(layer string) int { return modelfile.StoredSize(g.Find(layer).Inputs[graph.SlotWeight].Value) }
	assert.Greater(t, stored("loud"), 2*stored("quiet"))
	assert.Greater(t, decibels(want, run(t, g, unseen)), decibels(want, run(t, converted(t, narrow, convert.Options{}), unseen))+6)
}

func TestRefittingBeatsNearestRoundingAndLeavesTheFloatModel(t *testing.T) {
	float, x, unseen := forked()
	want, config := run(t, converted(t, float, convert.Options{}), unseen), prepare.Config{Weights: prepare.Quantizer{Bits: 3}}
	nearest, err := convert.Calibrate(t.Context(), prepared(t, float, config), batches([]convert.Input{x}), convert.Calibration{CorrectBias: true, Rounding: convert.RoundNearest})
	require.NoError(t, err)
	g, err := fit(t, float, config, x)
	require.NoError(t, err)
	assert.Greater(t, decibels(want, run(t, converted(t, g, convert.Options{}), unseen)), decibels(want, run(t, converted(t, nearest, convert.Options{}), unseen))+3)
	assert.Equal(t, want, run(t, converted(t, g, convert.Options{Unquantized: true}), unseen))
}

// Case 142.
func TestALayerBehindADeadReLUConverts(t *testing.T) {
	b := newBuilder()
	x := b.input()
	dead := b.relu(b.conv(x, b.weights(4, 2, 1), b.param(slices.Repeat([]float32{-99}, 4), 4)))
	constant := b.conv(dead, b.weights(4, 4, 1), b.param([]float32{0.3, 0.7, -0.2, 1.1}, 4))
	float := b.done(b.op(graph.Add, b.conv(b.conv(constant, b.weights(4, 4, 3)), b.weights(2, 4, 1)), b.conv(x, b.weights(2, 2, 3))))
	in := convert.Input{Shape: []int{16, 2, 9}, Floats: b.noise(0, 1, 16*2*9)}
	for _, config := range []prepare.Config{{Weights: prepare.Quantizer{Bits: 4}}, {MaxSize: 9000}} {
		g, err := fit(t, float, config, in)
		require.NoError(t, err)
		assert.Greater(t, decibels(run(t, converted(t, float, convert.Options{}), in), run(t, converted(t, g, convert.Options{}), in)), 20.0)
	}
}

func TestALayerThatNoGradientReachesKeepsItsWeights(t *testing.T) {
	b := newBuilder()
	x := b.input()
	float := b.done(b.op(graph.Sign, b.scale(b.conv(x, b.weights(8, 8, 3)), slices.Repeat([]float32{50}, 8)...)), b.conv(x, b.weights(8, 8, 3)))
	in := convert.Input{Shape: []int{16, 8, 9}, Floats: b.noise(0, 1, 16*8*9)}
	g, err := fit(t, float, prepare.Config{MaxSize: 9000}, in)
	require.NoError(t, err)
	assert.Greater(t, decibels(run(t, converted(t, float, convert.Options{}), in), run(t, converted(t, g, convert.Options{}), in)), 30.0)
}

// Case 143.
func TestEveryStageShowsProgressAndCanBeCancelled(t *testing.T) {
	float, x, _ := forked()
	g, calls := prepared(t, float, prepare.Config{MaxSize: 4000}), map[string]int{}
	_, err := convert.Calibrate(t.Context(), g, batches([]convert.Input{x}), convert.Calibration{Stage: func(name string, _, _ int) { calls[name]++ }})
	require.NoError(t, err)
	for _, stage := range []string{"round", "size", "weigh", "refit"} {
		assert.GreaterOrEqual(t, calls[stage], 5, "one for each layer or probe of %s", stage)
		ctx, cancel := context.WithCancel(t.Context())
		later := 0
		_, err := convert.Calibrate(ctx, g, batches([]convert.Input{x}), convert.Calibration{Stage: func(name string, _, _ int) {
			if ctx.Err() != nil {
				later++
			} else if name == stage {
				cancel()
			}
		}})
		assert.ErrorIs(t, err, context.Canceled, stage)
		assert.Zero(t, later, stage)
		cancel()
	}
}

func TestRefittingTakesBatchesOfSeveralShapesAndHoldsOnlyTheFirst(t *testing.T) {
	b := newBuilder()
	g := prepared(t, b.done(b.conv(b.relu(b.conv(b.conv(b.input(), b.weights(4, 1, 1)), b.weights(4, 4, 3))), b.weights(2, 4, 1))), prepare.Config{Weights: prepare.Quantizer{Bits: 4}})
	probes := func(count int) (most int) {
		var all [][]convert.Input
		for i := range count {
			all = append(all, []convert.Input{{Shape: []int{32, 1, 5 + i%3}, Floats: b.noise(0, 1, 32*(5+i%3))}})
		}
		_, err := convert.Calibrate(t.Context(), g, batches(all...), convert.Calibration{Stage: func(_ string, _, total int) { most = max(most, total) }})
		require.NoError(t, err)
		return most
	}
	assert.Equal(t, probes(32), probes(200))
}

func TestShrinkingChangesFewCodesAndOnlyWhenItMust(t *testing.T) {
	float, x, _ := forked()
	g, err := fit(t, float, prepare.Config{MaxSize: 4500}, x)
	require.NoError(t, err)
	size, before := sizeOf(t, g), converted(t, g, convert.Options{}).Find("loud").Inputs[graph.SlotWeight].Value.Int8s
	prepare.SetMaxSize(g, size)
	changed, err := convert.Shrink(t.Context(), g)
	require.NoError(t, err)
	assert.False(t, changed)
	for _, n := range g.Nodes {
		n.Trainable = n.Op == graph.Param
	}
	prepare.SetMaxSize(g, size-40)
	changed, err = convert.Shrink(t.Context(), g)
	require.NoError(t, err)
	assert.True(t, changed)
	assert.InDelta(t, size-55, sizeOf(t, g), 15)
	moved := 0
	for i, code := range converted(t, g, convert.Options{}).Find("loud").Inputs[graph.SlotWeight].Value.Int8s {
		if code != before[i] {
			moved++
			assert.Less(t, int(code)*int(code), int(before[i])*int(before[i]))
		}
	}
	assert.Less(t, moved, len(before)/2)
	size = sizeOf(t, g)
	prepare.SetMaxSize(g, 100)
	_, err = convert.Shrink(t.Context(), g)
	assert.ErrorAs(t, err, new(*convert.SizeError))
	assert.Equal(t, size, sizeOf(t, g), "a failure changes nothing")
}
