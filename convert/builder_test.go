package convert_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
)

// builder writes float graphs by hand. Nodes are named for their operation: "conv", "conv@2".
type builder struct {
	g      *graph.Graph
	names  naming.Set
	random *rand.Rand
}

func newBuilder() *builder {
	return &builder{&graph.Graph{Stage: graph.Float}, naming.Set{}, rand.New(rand.NewPCG(1, 2))}
}

func (b *builder) node(op graph.Op, attrs graph.Attrs, inputs ...*graph.Node) *graph.Node {
	return b.g.Add(&graph.Node{Name: b.names.Claim(string(op)), Op: op, Attrs: attrs, Inputs: inputs})
}

func (b *builder) op(op graph.Op, inputs ...*graph.Node) *graph.Node {
	return b.node(op, graph.Attrs{}, inputs...)
}

func (b *builder) input() *graph.Node { return b.op(graph.Input) }

// param is a vector unless a shape is given.
func (b *builder) param(values []float32, shape ...int) *graph.Node {
	if shape == nil {
		shape = []int{len(values)}
	}
	n := b.op(graph.Param)
	n.Value = graph.Floats(values, shape...)
	return n
}

func (b *builder) noise(mean, spread float32, count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = mean + spread*(2*b.random.Float32()-1)
	}
	return values
}

func (b *builder) weights(shape ...int) *graph.Node {
	return b.param(b.noise(0, float32(math.Sqrt(6/float64(graph.Elements(shape[1:])))), graph.Elements(shape)), shape...)
}

// conv pads to keep the size.
func (b *builder) conv(x, w *graph.Node, bias ...*graph.Node) *graph.Node {
	window := &graph.Window{Size: w.Value.Shape[2:], Same: graph.SameUpper}
	return b.node(graph.Conv, graph.Attrs{Window: window, Groups: 1}, append([]*graph.Node{x, w}, bias...)...)
}

// copied puts a layer that changes nothing behind x, so that x is no part of the float tail.
func (b *builder) copied(x *graph.Node) *graph.Node { return b.conv(x, b.param(ones(1), 1, 1, 1)) }

func (b *builder) linear(x, w *graph.Node, bias ...*graph.Node) *graph.Node {
	return b.op(graph.AddMM, append([]*graph.Node{x, b.node(graph.Transpose, graph.Attrs{Dims: []int{1, 0}}, w)}, bias...)...)
}

// scale is a batch norm that only multiplies by γ.
func (b *builder) scale(x *graph.Node, gamma ...float32) *graph.Node {
	zeros := make([]float32, len(gamma))
	return b.op(graph.BatchNorm, x, nil, nil, b.param(gamma), b.param(zeros), b.param(zeros), b.param(ones(len(gamma))))
}

func (b *builder) norm(x *graph.Node, channels int) *graph.Node {
	some := func(mean, spread float32) *graph.Node { return b.param(b.noise(mean, spread, channels)) }
	return b.node(graph.BatchNorm, graph.Attrs{Epsilon: 1e-5}, x, nil, nil, some(0.5, 1), some(0.2, 0.3), some(0, 0.3), some(1, 0.5))
}

func (b *builder) relu(x *graph.Node) *graph.Node {
	return b.node(graph.Clip, graph.Attrs{Clip: graph.ReLU()}, x)
}

func (b *builder) done(outputs ...*graph.Node) *graph.Graph {
	for _, n := range outputs {
		b.g.Outputs = append(b.g.Outputs, graph.Output{Name: n.Name, Node: n})
	}
	return b.g
}

func ones(count int) []float32 { return slices.Repeat([]float32{1}, count) }

// line is one sample of one channel.
func line(values ...float32) convert.Input {
	return convert.Input{Shape: []int{1, 1, len(values)}, Floats: values}
}

func batches(all ...[]convert.Input) convert.Batches {
	return func(yield func([]convert.Input, error) bool) {
		for _, batch := range all {
			if !yield(batch, nil) {
				return
			}
		}
	}
}

func fixed(lo, hi float64) prepare.Quantizer {
	return prepare.Quantizer{Observer: observers.Fixed, Options: map[string]float64{"min": lo, "max": hi}}
}

func prepared(t testing.TB, g *graph.Graph, config prepare.Config) *graph.Graph {
	t.Helper()
	g, err := prepare.Graph(g, config)
	require.NoError(t, err)
	return g
}

func calibrated(t testing.TB, g *graph.Graph, config prepare.Config, inputs ...convert.Input) *graph.Graph {
	t.Helper()
	g, err := convert.Calibrate(t.Context(), prepared(t, g, config), batches(inputs), convert.Calibration{Threads: 1})
	require.NoError(t, err)
	return g
}

func converted(t testing.TB, g *graph.Graph, options convert.Options) *graph.Graph {
	t.Helper()
	g, err := convert.Graph(g, options)
	require.NoError(t, err)
	return g
}

// run converts g, and gives its outputs end to end.
func run(t *testing.T, g *graph.Graph, inputs ...convert.Input) (values []float32) {
	t.Helper()
	isa, err := kernels.DefaultISA()
	require.NoError(t, err)
	e, err := engine.New(converted(t, g, convert.Options{}), engine.Options{ISA: isa, Threads: 1})
	require.NoError(t, err)
	in, out := []engine.Tensor{}, make([]engine.Tensor, len(g.Outputs))
	for _, x := range inputs {
		in = append(in, engine.Tensor{Shape: x.Shape, Floats: x.Floats})
	}
	require.NoError(t, e.Run(t.Context(), out, in))
	for _, y := range out {
		values = append(values, y.Floats...)
	}
	return values
}

// kinds lists what a graph computes, with a star on what takes or gives codes.
func kinds(g *graph.Graph) (list []string) {
	for _, n := range g.Nodes {
		switch {
		case n.Op == graph.Input || n.Op == graph.Param:
		case n.Op != graph.Quantize && n.Op != graph.Dequantize && n.Inputs[0].Codes != nil:
			list = append(list, n.Kind()+"*")
		default:
			list = append(list, n.Kind())
		}
	}
	return list
}

func decibels(want, got []float32) float64 {
	var signal, noise float64
	for i, w := range want {
		signal += float64(w) * float64(w)
		noise += float64(w-got[i]) * float64(w-got[i])
	}
	return 10 * math.Log10(signal/noise)
}
