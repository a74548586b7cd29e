package data_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
)

func TestAStateMayHaveItsSamplesFirstOrWhereTheModelDoes(t *testing.T) {
	g := &graph.Graph{Stage: graph.Float}
	x := g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: []int{1, 1}}})
	state := g.Add(&graph.Node{Name: "state", Op: graph.Input, Attrs: graph.Attrs{Dims: []int{2, 1, 1}, Axis: 1}})
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(&graph.Node{Name: "sum", Op: graph.Add, Inputs: []*graph.Node{x, state}})}}
	g.Fix(graph.Fixed{Name: "rate", Value: 16000})
	path := filepath.Join(t.TempDir(), "set.npz")
	open := func(rate float32, values []float32, shape ...int) (data.Set, error) {
		require.NoError(t, data.WriteArrays(path, data.Array{Name: "x", Shape: []int{3, 1}, Floats: make([]float32, 3)},
			data.Array{Name: "state", Shape: shape, Floats: values}, data.Array{Name: "rate", Floats: []float32{rate}}))
		return data.Open(path, data.ForModel(g))
	}
	bySample := []float32{1, 10, 2, 20, 3, 30}
	for _, c := range []struct {
		values []float32
		shape  []int
	}{{bySample, []int{3, 2, 1}}, {bySample, []int{3, 2, 1, 1}}, {[]float32{1, 2, 3, 10, 20, 30}, []int{2, 3, 1}}} {
		set, err := open(16000, c.values, c.shape...)
		require.NoError(t, err)
		var batch data.Batch
		require.NoError(t, batch.Gather(set, []int{2, 0}))
		require.Equal(t, []int{2, 2, 1}, batch.Inputs[1].Shape)
		require.Equal(t, []float32{3, 1, 30, 10}, batch.Inputs[1].Floats, c.shape)
	}
	_, err := open(8000, bySample, 3, 2, 1)
	require.ErrorContains(t, err, "imported for 16000")
}
