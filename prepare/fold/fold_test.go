package fold_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/quant"
)

// layerWith gives a convolution with the operands from its bias on.
func layerWith(operands ...[]float32) *graph.Node {
	n := &graph.Node{Op: graph.Conv, Inputs: make([]*graph.Node, graph.SlotBias)}
	for _, values := range operands {
		n.Inputs = append(n.Inputs, &graph.Node{Name: "p", Op: graph.Param, Value: graph.Floats(values, len(values))})
	}
	return n
}

func weightObserver(scales ...float32) *graph.Observer {
	return &graph.Observer{Bits: 8, Weight: true, PerChannel: len(scales) > 1, Scales: scales}
}

func TestFoldKeepsPerChannelCodesButForTheirSign(t *testing.T) {
	var f fold.Folding
	bias, gamma, beta := []float32{1, 1, 1}, []float32{6, -1, 0}, []float32{0, 1, 0.5}
	require.NoError(t, f.Fold(layerWith(bias, gamma, beta, []float32{0, 3, 0}, []float32{4, 4, 4}), 3))
	assert.Equal(t, []float32{3, -0.5, 0}, f.Gains)
	assert.Equal(t, []float32{3, 2, 0.5}, f.Offsets)

	weights := []float32{1, -2.5, 1, -2.5, 1, -2.5}
	assert.Equal(t, []float32{3, -7.5, -0.5, 1.25, 0, 0}, f.Floats(weights))
	require.NoError(t, f.Quantize(weightObserver(0.25, 0.25, 0.25), 2, 0.5))
	assert.Equal(t, []int8{4, -10, -4, 10, 0, 0}, f.Codes(weights))
	assert.Equal(t, []float32{0.75, 0.125}, f.Scales[:2])
	assert.Equal(t, []int32{8, 32}, f.Bias[:2])
	assert.InDelta(t, 0.5, float32(f.Bias[2])*0.5*f.Scales[2], 1e-6)

	require.NoError(t, f.Quantize(weightObserver(0.25), 2, 0.5))
	assert.Equal(t, []int8{12, -30, -2, 5, 0, 0}, f.Codes(weights))
	assert.Equal(t, []float32{0.25, 0.25, 0.25}, f.Scales)
}

func TestFoldWidensUntilTheWorstSumFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := func(name string, lo, hi float64) float32 {
			return float32(math.Pow(10, rapid.Float64Range(lo, hi).Draw(t, name)))
		}
		weight, bias, sx := size("weight", -12, 3), size("bias", -6, 6), size("sx", -8, 2)
		fanIn := int(size("fan-in", 0, 6.5))
		var f fold.Folding
		require.NoError(t, f.Fold(layerWith([]float32{bias, -bias}), 2))
		scale := quant.WeightScale(weight, 8)
		require.NoError(t, f.Quantize(weightObserver(scale, scale), fanIn, sx))
		for c, code := range f.Codes([]float32{weight, -weight}) {
			sw, sign := float64(f.Scales[c]), float64(1-2*c)
			assert.LessOrEqual(t, sign*(float64(f.Bias[c])+255*float64(fanIn)*float64(code)), float64(math.MaxInt32))
			assert.InDelta(t, sign*float64(weight), float64(code)*sw, 0.5001*sw)
			assert.InDelta(t, sign*float64(bias), float64(f.Bias[c])*float64(sx)*sw, 0.5*float64(sx)*sw+1e-6*float64(bias))
		}
	})
}

func TestFoldExplainsWhatItCannotDo(t *testing.T) {
	var f fold.Folding
	one := []float32{1}
	require.ErrorContains(t, f.Fold(layerWith(one, one, one), 1), "no running statistics")
	require.ErrorContains(t, f.Fold(layerWith(one, one, one, one, []float32{-1}), 1), "variance positive")
	require.ErrorContains(t, f.Fold(layerWith(one), 2), "2 floats")
	require.NoError(t, f.Fold(layerWith(one), 1))
	require.ErrorContains(t, f.Quantize(weightObserver(), 1, 1), "calibrate or train")
	require.ErrorContains(t, f.Quantize(weightObserver(1, 1), 1, 1), "2 scales for 1")
	require.ErrorContains(t, f.Quantize(weightObserver(1), 1<<24, 1), "leave this layer in float")
}
