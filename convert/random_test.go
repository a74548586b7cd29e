package convert_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/testkit/reference"
)

// tangle gives a graph over values of shape (N, 3, 6) in which any value may have several users,
// and weights are shared.
func tangle(b *builder) *graph.Graph {
	values, shared := nodes{b.input()}, b.weights(3, 3, 3)
	pick := func() *graph.Node { return values[max(len(values)-1-int(b.random.ExpFloat64()), 0)] }
	window := &graph.Window{Size: []int{3}, Before: []int{1}, After: []int{1}}
	steps := []func(x *graph.Node) *graph.Node{
		func(x *graph.Node) *graph.Node { return b.conv(x, b.weights(3, 3, 3), b.param(b.noise(0, 1, 3))) },
		func(x *graph.Node) *graph.Node { return b.conv(x, shared) },
		func(x *graph.Node) *graph.Node { return b.norm(transposedConv(b, x, 1, b.weights(3, 3, 1)), 3) },
		func(x *graph.Node) *graph.Node { return b.norm(x, 3) },
		b.relu,
		func(x *graph.Node) *graph.Node { return b.op(graph.Add, x, pick()) },
		func(x *graph.Node) *graph.Node {
			return b.op(graph.Mul, x, b.op(graph.Sigmoid, b.op(graph.GlobalAvgPool, pick())))
		},
		func(x *graph.Node) *graph.Node { return b.op(graph.Sub, b.param(b.noise(0, 1, 3), 3, 1), x) },
		func(x *graph.Node) *graph.Node { return b.op(graph.Div, x, b.param([]float32{1.5})) },
		func(x *graph.Node) *graph.Node { return b.node(graph.MaxPool, graph.Attrs{Window: window}, x) },
		func(x *graph.Node) *graph.Node { return b.node(graph.Dropout, graph.Attrs{Alpha: 0.5}, x) },
		func(x *graph.Node) *graph.Node { return b.node(graph.Softmax, graph.Attrs{Axis: 1}, x) },
		func(x *graph.Node) *graph.Node {
			joined := b.node(graph.Concat, graph.Attrs{Axis: 2}, x, pick())
			return b.node(graph.Slice, graph.Attrs{Spans: []graph.Span{{Axis: 2, End: graph.ToEnd, Step: 2}}}, joined)
		},
		func(x *graph.Node) *graph.Node {
			y := b.linear(b.node(graph.Flatten, graph.Attrs{Axis: 1}, x), b.weights(18, 18))
			return b.node(graph.Reshape, graph.Attrs{Dims: []int{0, 3, 6}}, y)
		},
	}
	for range 2 + b.random.IntN(9) {
		values = append(values, steps[b.random.IntN(len(steps))](pick()))
	}
	g := b.done(slices.Compact(nodes{values[len(values)-1], pick()})...)
	g.RemoveDeadCode()
	return g
}

// unfused evaluates a float graph node by node, with no rewriting across nodes.
func unfused(t *testing.T, g *graph.Graph, x convert.Input) (results []float32) {
	g = g.Clone()
	outputs := len(g.Outputs)
	for _, n := range g.Nodes {
		g.Outputs = append(g.Outputs, graph.Output{Name: "also " + n.Name, Node: n})
	}
	values, err := reference.Run(converted(t, g, convert.Options{}), map[string]reference.Value{"input": reference.Of(x.Floats, x.Shape...)})
	require.NoError(t, err)
	for _, out := range g.Outputs[:outputs] {
		results = append(results, values[out.Name].Floats()...)
	}
	return results
}

func TestRandomGraphsStayCloseToFloat(t *testing.T) {
	for seed := range uint64(150) {
		b := newBuilder()
		b.random = rand.New(rand.NewPCG(seed, 0))
		g, x := tangle(b), convert.Input{Shape: []int{4, 3, 6}, Floats: b.noise(0.2, 1, 72)}
		want := unfused(t, g, x)
		require.Greater(t, decibels(want, run(t, g, x)), 100.0, "seed %d\n%s", seed, g)

		config := prepare.Config{Weights: prepare.Quantizer{PerChannel: new(seed%2 == 0)}}
		fused := prepared(t, g, config)
		var layers []string
		for _, n := range fused.Nodes {
			if n.Op == graph.Observe || n.Op == graph.Param || n.Op == graph.Transpose {
				continue
			}
			if seed%3 == 0 && b.random.IntN(4) == 0 {
				config.Layers = append(config.Layers, prepare.Rule{Name: n.Name, Float: new(true)})
			}
			if n.Op.Weighted() {
				layers = append(layers, n.Name)
			}
		}
		q := converted(t, calibrated(t, g, config, x), convert.Options{})
		require.Greater(t, decibels(want, run(t, q, x)), 24.0, "seed %d\n%s", seed, q)
		for _, name := range layers {
			assert.True(t, config.Layers != nil || q.Find(name).Inputs[graph.SlotX].Codes != nil, "seed %d: %s is float", seed, name)
		}
	}
}

func TestImportedIntegersAreKeptAndTheRestIsLowered(t *testing.T) {
	b := newBuilder()
	codes := b.op(graph.Quantize, b.input())
	codes.Codes = &quant.Params{Scale: 0.5, Zero: 10, Hi: 255}
	w := b.op(graph.Param)
	w.Value = &graph.Tensor{DType: graph.I8, Shape: []int{1, 1, 1}, Int8s: []int8{-128}, Scales: []float32{0.25}, Bits: 8}
	g := b.done(b.scale(b.conv(codes, w), 3))
	q := converted(t, g, convert.Options{DType: graph.F16})
	assert.Equal(t, []string{"quantize", "conv*", "affine"}, kinds(q))
	assert.Equal(t, w.Value, q.Find(w.Name).Value)
	assert.Equal(t, []float32{-96, 48}, run(t, q, line(1.1, -0.5)))
	_, err := prepare.Graph(g, prepare.Config{})
	require.ErrorContains(t, err, "already quantized")
}
