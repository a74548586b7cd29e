package ranges

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
)

// measured gives a meter that has seen so many images which go from lo to hi.
func measured(g *graph.Graph, samples int, lo, hi float32) Meter {
	m := NewMeter(g)
	m.Add("x", []int{samples, 1, 1, 2}, slices.Repeat([]float32{lo, hi}, samples))
	return m
}

func calibratedOn(stage graph.Stage, lo, hi float32) *graph.Graph {
	g := &graph.Graph{Stage: stage, Nodes: []*graph.Node{{Name: "x", Op: graph.Input}}}
	measured(g, 4, lo, hi).Store(g)
	return g
}

func TestASetIsRefusedOnlyFarFromTheRange(t *testing.T) {
	for _, c := range []struct {
		stage        graph.Stage
		samples      int
		near, far    [2]float32
		farIsNamedAs string
	}{
		{graph.Prepared, 16, [2]float32{0, 1.7}, [2]float32{0, 1.8}, "goes from 0 to 1.8, but the model was calibrated or trained on 0 to 1"},
		{graph.Prepared, 100, [2]float32{-0.7, 1}, [2]float32{-0.8, 1}, "normalize"},
		{graph.Prepared, 1, [2]float32{0, 12}, [2]float32{0, 255}, "divide them by 255"},
		{graph.Prepared, 1, [2]float32{0, 0.04}, [2]float32{0, 0.03}, "0 to 0.03"},
		{graph.Float, 16, [2]float32{0, 12}, [2]float32{0, 14}, "0 to 14"},
	} {
		g := calibratedOn(c.stage, 0, 1)
		assert.NoError(t, measured(g, c.samples, c.near[0], c.near[1]).Check(g), c)
		assert.ErrorContains(t, measured(g, c.samples, c.far[0], c.far[1]).Check(g), c.farIsNamedAs)
	}
	g := calibratedOn(graph.Prepared, 0, 255)
	assert.ErrorContains(t, measured(g, 1, 0, 1).Check(g), "seems to take pixels from 0 to 255")
}

func TestOutliersAndMasksAreNoMisfit(t *testing.T) {
	g := calibratedOn(graph.Prepared, 0, 1)
	m := measured(g, 10, 0, 1)
	m.Add("x", []int{10, 1}, slices.Repeat([]float32{1e6}, 10))
	assert.NoError(t, m.Check(g), "half is not most")
	assert.NoError(t, measured(g, 16, float32(math.Inf(-1)), 1).Check(g))
	assert.NoError(t, measured(g, 16, 0, 0).Check(g), "silence")

	known, err := Of(calibratedOn(graph.Prepared, -3, 2))
	require.NoError(t, err)
	assert.Equal(t, map[string]Range{"x": {Lo: -3, Hi: 2, Typical: 3}}, known)
}
