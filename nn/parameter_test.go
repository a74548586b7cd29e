package nn_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/nn"
)

func numbers(t *testing.T, model any) map[string][]float32 {
	t.Helper()
	views, err := nn.Parameters(model)
	require.NoError(t, err)
	copies := map[string][]float32{}
	for path, view := range views {
		copies[path] = slices.Clone(view.Float32s())
	}
	return copies
}

func TestInitialWeightsAreUniformWithinPyTorchsBounds(t *testing.T) {
	for fanIn, layer := range map[float64]*nn.Layer{
		50:     nn.Linear(50, 400),
		8 * 9:  nn.Conv2d(16, 400, 3, nn.Groups(2)),
		4 * 50: nn.ConvTranspose1d(400, 400, 50, nn.Groups(100)),
		600:    nn.ConvTranspose1d(40, 300, 2),
	} {
		require.NoError(t, nn.Initialize(layer, 1))
		bound := 1 / math.Sqrt(fanIn)
		for path, values := range numbers(t, layer) {
			var squares float64
			for _, v := range values {
				squares += float64(v) * float64(v)
			}
			assert.InEpsilon(t, bound, slices.Max(values), 0.05, path)
			assert.InEpsilon(t, -bound, slices.Min(values), 0.05, path)
			assert.InEpsilon(t, bound/math.Sqrt(3), math.Sqrt(squares/float64(len(values))), 0.08, path)
		}
	}
	assert.Equal(t, map[string][]float32{
		"0.weight": {1, 1}, "0.bias": {0, 0}, "0.running_mean": {0, 0}, "0.running_var": {1, 1}, "1.weight": {0.25},
	}, numbers(t, nn.Sequential(nn.BatchNorm1d(2), nn.PReLU(1))))
}

func TestSeedAndPathDecideTheWeights(t *testing.T) {
	build := func(seed uint64, more ...nn.Module) map[string][]float32 {
		model := nn.Sequential(append([]nn.Module{nn.Linear(2, 2), nn.Linear(2, 2)}, more...)...)
		require.NoError(t, nn.Initialize(model, seed))
		return numbers(t, model)
	}
	assert.Equal(t, build(1), build(1))
	assert.Equal(t, build(1)["1.weight"], build(1, nn.Linear(2, 9))["1.weight"])
	assert.NotEqual(t, build(1)["0.weight"], build(2)["0.weight"])
	assert.NotEqual(t, build(1)["0.weight"], build(1)["1.weight"])
	assert.NotEqual(t, numbers(t, nn.Linear(2, 2)), numbers(t, nn.Linear(2, 2)))
}

func TestParametersAreViewsByPath(t *testing.T) {
	model := nn.Sequential(fused.LinearBn(3, 2, nn.Bias(false)), &gated{nn.NewParameter(dense([]float32{5, 6}, 2))})
	views, err := nn.Parameters(model)
	require.NoError(t, err)
	assert.Equal(t, []string{"0.bn.bias", "0.bn.running_mean", "0.bn.running_var", "0.bn.weight", "0.weight", "1.gate"},
		slices.Sorted(maps.Keys(views)))
	assert.Equal(t, []int{2, 3}, []int(views["0.weight"].Shape()))

	require.NoError(t, views["0.bn.running_var"].SetAt(float32(9), 1))
	assert.Equal(t, []float32{1, 9}, trace(t, model).Find("0.bn.running_var").Value.Floats)

	require.NoError(t, nn.Initialize(model, 0))
	assert.Equal(t, []float32{1, 1}, views["0.bn.running_var"].Float32s())
	assert.Equal(t, []float32{5, 6}, views["1.gate"].Float32s())
}

func TestTwoParametersCannotHaveOnePath(t *testing.T) {
	_, err := nn.Parameters(&struct {
		A *nn.Layer
		B *nn.Layer `nn:"a"`
	}{nn.PReLU(1), nn.PReLU(1)})
	assert.ErrorContains(t, err, `"a.weight": two parameters have this path`)
}

func TestFreezeStopsOneModule(t *testing.T) {
	backbone := nn.Sequential(fused.LinearBn(2, 2), nn.BatchNorm1d(2))
	require.NoError(t, nn.Freeze(backbone))
	g := trace(t, nn.Sequential(backbone, fused.LinearBn(2, 2)))
	var trainable, frozen []string
	for _, n := range g.Nodes {
		if n.Trainable {
			trainable = append(trainable, n.Name)
		}
		if n.Frozen {
			frozen = append(frozen, n.Name)
		}
	}
	assert.Equal(t, []string{"1.weight", "1.bias", "1.bn.weight", "1.bn.bias"}, trainable)
	assert.Equal(t, []string{"0.0", "0.1"}, frozen)
}
