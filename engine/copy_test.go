package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

func TestChannelsAreDealtOutAndPadded(t *testing.T) {
	for _, channels := range []int{2, 14, 48, 150} {
		b := newBuilder(1)
		x := b.conv(b.quantize(b.input(nil, 2, 3, 9, 8)), channels, 1, square(1, 1, 0))
		half := func(first int) *graph.Node {
			return b.move(graph.Slice, graph.Attrs{Spans: []graph.Span{{Axis: 1, Start: first, End: channels, Step: 2}}}, x)
		}
		y := b.move(graph.Concat, graph.Attrs{Axis: 1}, half(1), half(0))
		y = b.move(graph.Pad, graph.Attrs{Pad: &graph.Padding{Before: []int{3, 0, 0}, After: []int{5, 0, 0}, Mode: graph.Constant}}, y)
		g := b.output(b.conv(y, 4, 1, square(1, 1, 0)))
		for _, isa := range kerneltest.ISAs(t) {
			for _, options := range variations {
				options.ISA = isa
				requireReference(t, g, load(t, g, options), b.tensors(0))
			}
		}
	}
}

func TestHeadsAreSplitByTransposingRectangles(t *testing.T) {
	for _, quantized := range []bool{false, true} {
		b := newBuilder(1)
		x := b.input(nil, 2, 70, 3, 11)
		if quantized {
			x = b.quantize(x)
		}
		g := b.output(b.move(graph.Transpose, graph.Attrs{Dims: []int{2, 3, 0, 1}}, x))
		for _, isa := range kerneltest.ISAs(t) {
			for _, options := range variations {
				options.ISA = isa
				requireReference(t, g, load(t, g, options), b.tensors(0))
			}
		}
		require.Contains(t, kernelsOf(t, b), "transpose")
	}
}
