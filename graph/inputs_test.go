package graph_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
)

func TestFitSaysHowToRearrangeData(t *testing.T) {
	model := func(channels int, channelsLast bool) *graph.Graph {
		g := &graph.Graph{Stage: graph.Float}
		x := g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: []int{1, channels, 8, 8}}})
		if channelsLast {
			x.Dims = []int{1, 8, 8, channels}
			x = g.Add(&graph.Node{Name: "first", Op: graph.Transpose, Inputs: []*graph.Node{x}, Attrs: graph.Attrs{Dims: []int{0, 3, 1, 2}}})
		}
		w := g.Add(&graph.Node{Name: "w", Op: graph.Param, Value: graph.Floats(make([]float32, channels), 1, channels, 1, 1)})
		conv := &graph.Node{Name: "conv", Op: graph.Conv, Inputs: []*graph.Node{x, w}, Attrs: graph.Attrs{Window: &graph.Window{Size: []int{1, 1}}, Groups: 1}}
		g.Outputs = []graph.Output{{Name: "y", Node: g.Add(conv)}}
		return g
	}
	for _, c := range []struct {
		g     *graph.Graph
		shape []int
		want  string
	}{
		{model(3, false), []int{2, 9, 9, 3}, "looks channels-last, but the model is channels-first"},
		{model(3, true), []int{2, 3, 9, 9}, "looks channels-first, but the model is channels-last"},
		{model(1, false), []int{2, 9, 9}, "lack the channel axis"},
		{model(3, false), []int{3, 9, 9}, "lack the batch axis"},
		{model(3, false), []int{9, 9, 3}, "one channels-last sample"},
		{model(3, false), []int{2, 4, 9, 9}, `[2 4 9 9], where the model was made for [1 3 8 8]: node "conv"`},
		{model(3, false), nil, "takes 4 axes, not 0"},
	} {
		_, err := c.g.Fit(map[string][]int{"x": c.shape})
		require.ErrorContains(t, err, c.want)
		assert.LessOrEqual(t, strings.Count(err.Error(), "looks"), 1, "the advice is given once")
	}
	g := model(3, false)
	shapes, err := g.Fit(map[string][]int{"x": {5, 3, 2, 7}})
	require.NoError(t, err)
	assert.Equal(t, []int{5, 1, 2, 7}, shapes[g.Find("conv")])
	_, err = g.Fit(map[string][]int{"image": {5, 3, 2, 7}})
	assert.EqualError(t, err, `the model takes the inputs ["x"], but was given ["image"]`)
}
