package infer_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
)

var infinity = float32(math.Inf(1))

// floatClassifier scores two features by their sum and their difference, within some bounds.
func floatClassifier(clip *graph.Bounds) *graph.Graph {
	g := &graph.Graph{Stage: graph.Converted}
	x := g.Add(&graph.Node{Name: "x", Op: graph.Input})
	w := g.Add(&graph.Node{Name: "weight", Op: graph.Param, Value: graph.Floats([]float32{2, 2, 2, -2}, 2, 2)})
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(&graph.Node{Name: "fc", Op: graph.Linear, Inputs: []*graph.Node{x, w}, Attrs: graph.Attrs{Clip: clip}})}}
	return g
}

func row(values ...float32) infer.Tensor {
	return infer.Tensor{Shape: []int{1, len(values)}, Floats: values}
}

func TestAFloatModelPredictsNothingFromInfinity(t *testing.T) {
	for _, clip := range []*graph.Bounds{nil, graph.ReLU6()} { // the second gives finite scores
		m := model(t, floatClassifier(clip))
		predictions, err := m.Predict(row(1, -1))
		require.NoError(t, err)
		assert.Equal(t, 1, predictions[0].Class)
		for _, v := range []float32{infinity, -infinity} {
			_, err := m.Predict(row(1, v))
			require.ErrorAs(t, err, new(*infer.InputError))
			assert.Regexp(t, `input "x": the value at index 1 is .Inf`, err.Error())
		}
	}
}

func TestScoresThatOverflowAreTheInputsFault(t *testing.T) {
	_, err := model(t, floatClassifier(nil)).Predict(row(math.MaxFloat32, 0))
	require.ErrorAs(t, err, new(*infer.InputError))
	require.ErrorContains(t, err, "NaN")
}

func TestInfinitySaturatesAQuantizedInput(t *testing.T) {
	normalizing := colours()
	gain := &graph.Node{Name: "gain", Op: graph.Param, Value: graph.Floats([]float32{2}, 1)}
	scaled := &graph.Node{Name: "scaled", Op: graph.Mul, Inputs: []*graph.Node{normalizing.Find("image"), gain}}
	normalizing.Find("codes").Inputs[0] = scaled
	normalizing.Nodes = append([]*graph.Node{normalizing.Nodes[0], gain, scaled}, normalizing.Nodes[1:]...)
	for _, g := range []*graph.Graph{colours(), normalizing} {
		m := model(t, g)
		want, err := m.Predict(pixel(-1000, 1000, 0.25))
		require.NoError(t, err)
		got, err := m.Predict(pixel(-infinity, infinity, 0.25))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestRunTakesAMaskOfMinusInfinity(t *testing.T) {
	g := keyed()
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(&graph.Node{Name: "softmax", Op: graph.Softmax, Inputs: []*graph.Node{g.Find("add")}, Attrs: graph.Attrs{Axis: 1}})}}
	outputs, err := model(t, g).RunNamed(t.Context(), map[string]infer.Tensor{"a": row(3, 9, 3), "b": row(0, -infinity, 0)})
	require.NoError(t, err)
	assert.Equal(t, []float32{0.5, 0, 0.5}, outputs["y"].Floats)
}
