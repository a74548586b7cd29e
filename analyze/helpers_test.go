package analyze_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
)

// dense gives a chain of linear layers, named a, b, ..., from their weights by row.
func dense(layers ...[][]float32) *graph.Graph {
	g := &graph.Graph{Stage: graph.Float}
	x := g.Add(&graph.Node{Name: "x", Op: graph.Input})
	for i, rows := range layers {
		name := string(rune('a' + i))
		w := g.Add(&graph.Node{Name: name + ".weight", Op: graph.Param, Value: graph.Floats(slices.Concat(rows...), len(rows), len(rows[0]))})
		w = g.Add(&graph.Node{Name: name + ".t", Op: graph.Transpose, Attrs: graph.Attrs{Dims: []int{1, 0}}, Inputs: []*graph.Node{w}})
		x = g.Add(&graph.Node{Name: name, Op: graph.AddMM, Inputs: []*graph.Node{x, w}})
	}
	g.Outputs = []graph.Output{{Name: "y", Node: x}}
	return g
}

// then adds an operation after the output.
func then(g *graph.Graph, op graph.Op, attrs graph.Attrs) *graph.Graph {
	g.Outputs[0].Node = g.Add(&graph.Node{Name: string(op), Op: op, Attrs: attrs, Inputs: []*graph.Node{g.Outputs[0].Node}})
	return g
}

func setOf(t *testing.T, x data.Array, labels ...float32) data.Set {
	t.Helper()
	var targets []data.Array
	if x.Name = "x"; labels != nil {
		targets = append(targets, data.Array{Name: "y", Shape: []int{len(labels)}, Floats: labels, Integer: true})
	}
	set, err := data.FromArrays([]data.Array{x}, targets)
	require.NoError(t, err)
	return set
}

func rows(samples ...[]float32) data.Array {
	return data.Array{Shape: []int{len(samples), len(samples[0])}, Floats: slices.Concat(samples...)}
}

func noise(shape ...int) data.Array {
	random, values := rand.New(rand.NewPCG(1, 2)), make([]float32, graph.Elements(shape))
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return data.Array{Shape: shape, Floats: values}
}

// fixed has activations cover [lo, hi] with that many bits.
func fixed(bits int, lo, hi float64) prepare.Quantizer {
	return prepare.Quantizer{Bits: bits, Observer: "fixed", Options: map[string]float64{"min": lo, "max": hi}}
}

func calibrated(t *testing.T, float *graph.Graph, config prepare.Config, x data.Array) *graph.Graph {
	t.Helper()
	g, err := prepare.Graph(float, config)
	require.NoError(t, err)
	g, err = convert.Calibrate(t.Context(), g, func(yield func([]convert.Input, error) bool) {
		yield([]convert.Input{{Shape: x.Shape, Floats: x.Floats}}, nil)
	}, convert.Calibration{CorrectBias: true})
	require.NoError(t, err)
	return g
}

// classifier gives a network of five layers, with those names, and samples that it labels itself.
func classifier(t *testing.T, names ...string) (float *graph.Graph, x data.Array, labels []float32) {
	t.Helper()
	model := nn.Sequential(
		nn.Named("stem", nn.Conv1d(2, 8, 3)), nn.BatchNorm1d(8), nn.ReLU(),
		nn.Named("one", nn.Conv1d(8, 12, 3, nn.Bias(false))), nn.ReLU(),
		nn.Named("two", nn.Conv1d(12, 16, 1)), nn.BatchNorm1d(16), nn.ReLU(), nn.Flatten(),
		nn.Named("three", nn.Linear(32, 10)), nn.Named("head", nn.Linear(10, 4, nn.Bias(false))))
	require.NoError(t, nn.Initialize(model, 1))
	float, err := nn.Trace(model, nn.Input("x", 1, 2, 6), nn.Outputs("y"))
	require.NoError(t, err)
	for _, n := range float.Nodes {
		if n.Op.Weighted() && len(names) > 0 {
			n.Name, names = names[0], names[1:]
		}
	}
	x = noise(60, 2, 6)
	for i := range x.Floats {
		x.Floats[i] *= 30 // so that the inputs outweigh the biases, and the classes vary
	}
	for scores := range slices.Chunk(outputOf(t, float, x), 4) {
		labels = append(labels, float32(slices.Index(scores, slices.Max(scores))))
	}
	return float, x, labels
}

func outputOf(t *testing.T, g *graph.Graph, x data.Array) []float32 {
	t.Helper()
	g, err := convert.Graph(g, convert.Options{})
	require.NoError(t, err)
	e, err := engine.New(g, engine.Options{})
	require.NoError(t, err)
	y := make([]engine.Tensor, 1)
	require.NoError(t, e.Run(t.Context(), y, []engine.Tensor{{Shape: x.Shape, Floats: x.Floats}}))
	return y[0].Floats
}
