package answers_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert/answers"
	"github.com/qatkit/qatkit/graph"
)

func node(op graph.Op, inputs ...*graph.Node) *graph.Node { return &graph.Node{Op: op, Inputs: inputs} }

// weightsOf gives the weights of some heads of one sample with eight cells, by what each leads through to the output.
func weightsOf(t *testing.T, through []graph.Op, values ...[]float32) (weights [][]float32) {
	x := node(graph.Input)
	g, joined := &graph.Graph{Nodes: []*graph.Node{x}}, node(graph.Concat)
	for _, op := range through {
		joined.Inputs = append(joined.Inputs, g.Add(node(op, g.Add(node(graph.Conv, x)))))
	}
	g.Outputs = []graph.Output{{Node: g.Add(joined)}}
	heads := answers.Find(g)
	require.Len(t, heads, len(values))
	slices.Reverse(heads)
	var seen []answers.Value
	for _, floats := range values {
		seen = append(seen, answers.Value{Shape: []int{1, len(floats) / 8, 8}, Floats: floats})
	}
	heads.See(seen)
	for i := range heads {
		weights = append(weights, heads.Weights(seen, i))
	}
	return weights
}

func TestOnlyCellsWithAnObjectCount(t *testing.T) {
	objectness, boxes := []float32{0.1, -9, -9, -9, -9, -9, -9, -9}, slices.Repeat([]float32{1, -1}, 16)
	for _, link := range []graph.Op{graph.Sigmoid, graph.Reshape} {
		w := weightsOf(t, []graph.Op{link, graph.Sigmoid, graph.Reshape}, objectness, make([]float32, 16), boxes)
		assert.InDelta(t, 0.249, w[0][0], 1e-3)
		assert.InDelta(t, 0.25*0.525, w[1][8], 1e-3)
		assert.InDelta(t, 0.25/4*0.525, w[2][24], 1e-3)
		for _, head := range w {
			assert.Less(t, head[1], head[0]/1000)
		}
	}
}

func TestValuesThatAreNoScoresCountAlike(t *testing.T) {
	for name, values := range map[string][]float32{
		"positive in a quarter of the cells": {2, 2, -2, -2, -2, -2, -2, -2},
		"never positive":                     {-60, -50, -70, -20, -60, -50, -70, -20},
	} {
		w := weightsOf(t, []graph.Op{graph.Reshape}, values)[0]
		assert.Equal(t, slices.Repeat(w[:1], 8), w, name)
	}
}
