package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

// runsInStrips checks a model against a tapped run, which stores every value, and reports whether a
// pointwise layer has no step of its own.
func runsInStrips(t *testing.T, b *builder, n *graph.Node, options Options) bool {
	t.Helper()
	e, inputs := load(t, b.g, options), b.tensors(0)
	stored := tapAll(t, e, b.g, inputs)
	run(t, e, b.tensors(0)...)
	for i, y := range run(t, e, inputs...) {
		require.True(t, slices.Equal(stored[b.g.Outputs[i].Node.Name].Floats, y.Floats), "output %d with %v", i, options)
	}
	layers, err := e.Layers(nil)
	require.NoError(t, err)
	return slices.ContainsFunc(layers, func(l Layer) bool { return l.Name == n.Name && !strings.Contains(l.Kernel, "dense") })
}

func TestExpansionRunsInStripsWithTheDepthwiseLayer(t *testing.T) {
	dilated := square(3, 1, 2)
	dilated.Dilation = []int{2, 2}
	windows := []graph.Window{square(3, 1, 1), square(3, 2, 1), square(5, 1, 2), square(3, 1, 0), dilated}
	for i, window := range windows[:map[bool]int{true: 2, false: len(windows)}[testing.Short()]] {
		for _, kind := range []string{"floats", "codes", "epilogue"} {
			t.Run(fmt.Sprint(kind, i), func(t *testing.T) {
				b, channels := newBuilder(uint64(i)), 72
				x := b.input(nil, 1+i%2, 2, 21, 45)
				if kind != "floats" {
					x = b.quantize(b.node(graph.Concat, graph.Attrs{Axis: 2}, x, x, x, x))
				}
				expanded := b.conv(x, channels, 1, square(1, 1, 0))
				switch kind {
				case "floats":
					b.output(b.conv(expanded, channels, channels, window))
				case "codes":
					b.output(b.dequantize(b.conv(expanded, channels, channels, window)))
				default:
					operands := b.weights(expanded, append([]int{channels, 1}, window.Size...)...)
					y := b.add(&graph.Node{Op: graph.Conv, Attrs: graph.Attrs{Window: &window, Groups: channels}, Inputs: operands})
					b.output(b.dequantize(b.quantizeChannels(b.node(graph.Sigmoid, graph.Attrs{}, y))))
				}
				for _, isa := range kerneltest.ISAs(t) {
					fused := runsInStrips(t, b, expanded, Options{ISA: isa, Threads: 1 + i%3, groupBytes: 1 << 30})
					require.True(t, fused || isa != kernels.Generic, "some sets convert their input, and so cannot")
				}
			})
		}
	}
}

func TestExpansionThatIsAnOutputIsStored(t *testing.T) {
	b := newBuilder(1)
	expanded := b.conv(b.input(nil, 1, 2, 21, 45), 72, 1, square(1, 1, 0))
	b.output(b.conv(expanded, 72, 72, square(3, 1, 1)), expanded)
	require.False(t, runsInStrips(t, b, expanded, Options{Threads: 1}))
}

func TestStridedExpansionIsStored(t *testing.T) {
	for _, stride := range [][]int{{2, 2}, {2, 1}, {1, 2}} {
		b := newBuilder(1)
		expanded := b.conv(b.input(nil, 1, 2, 21*stride[0], 45*stride[1]), 72, 1, graph.Window{Size: []int{1, 1}, Stride: stride})
		b.output(b.conv(expanded, 72, 72, square(3, 1, 1)))
		require.False(t, runsInStrips(t, b, expanded, Options{Threads: 1}), stride)
	}
}

func TestExpansionWithAnotherReaderIsStored(t *testing.T) {
	b := newBuilder(1)
	expanded := b.conv(b.input(nil, 1, 2, 21, 45), 72, 1, square(1, 1, 0))
	b.output(b.conv(expanded, 72, 72, square(3, 1, 1)), b.node(graph.GlobalAvgPool, graph.Attrs{}, expanded))
	require.False(t, runsInStrips(t, b, expanded, Options{Threads: 1}))
}
