package engine

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

// attention draws the operations between two products, with operands that broadcast in every way.
func (b *builder) attention() *graph.Graph {
	batch, heads, queries, keys, depth := b.between(1, 2), b.between(1, 3), pick(b, 1, 7, 50), pick(b, 1, 5, 19, 200), b.between(1, 70)
	split := func(length int, order ...int) *graph.Node {
		return b.node(graph.Transpose, graph.Attrs{Dims: order}, b.input(nil, pick(b, batch, 1), length, heads, depth))
	}
	x := b.node(graph.MatMul, graph.Attrs{}, split(queries, 0, 2, 1, 3), split(keys, 0, 2, 3, 1))
	side := func() *graph.Node {
		return b.floatParam(0.5, 2, []int{pick(b, 1, batch), pick(b, 1, heads), pick(b, 1, queries), pick(b, 1, keys)}[b.IntN(4):]...)
	}
	for range b.IntN(4) {
		switch b.IntN(5) {
		case 0:
			x = b.node(graph.Tanh, graph.Attrs{}, x)
		case 1:
			x = b.node(graph.Where, graph.Attrs{}, b.node(graph.Less, graph.Attrs{}, side(), side()), side(), x)
		case 2:
			x = b.node(graph.Sub, graph.Attrs{}, side(), x)
		default:
			x = b.node(pick(b, graph.Div, graph.Add), graph.Attrs{}, x, side())
		}
	}
	x = b.node(graph.Softmax, graph.Attrs{Axis: pick(b, -1, 3, 3, 2)}, x)
	return b.output(b.node(graph.MatMul, graph.Attrs{}, x, split(keys, 0, 2, 1, 3)))
}

func TestAttentionGivesTheBitsOfItsNodesOnEverySet(t *testing.T) {
	kernels := map[string]int{}
	for seed := range uint64(80) {
		b := newBuilder(seed)
		g := b.attention()
		inputs := b.tensors(0)
		want := run(t, load(t, g, Options{Threads: 1}), inputs...)
		for _, isa := range kerneltest.ISAs(t) {
			options := variations[int(seed)%len(variations)]
			options.ISA = isa
			e := load(t, g, options)
			tapped := tapAll(t, e, g, inputs)
			requireEachNode(t, b, tapped, "seed", seed, options)
			require.Equal(t, tapped[g.Outputs[0].Node.Name].Floats, want[0].Floats, "seed %d, %v\n%s", seed, options, g)
			require.Equal(t, want, run(t, e, inputs...), "seed %d, %v\n%s", seed, options, g)
			layers, err := e.Layers(nil)
			require.NoError(t, err)
			var macs, stepMACs int64
			for _, l := range layers {
				macs, stepMACs = macs+l.MACs, stepMACs+l.StepMACs
			}
			require.Equal(t, macs, stepMACs)
			kernels[regexp.MustCompile("attention|matmul").FindString(layers[len(layers)-1].Kernel)]++
		}
	}
	require.Greater(t, kernels["attention"], kernels["matmul"], kernels)
	require.NotZero(t, kernels["matmul"])
}
