package convert_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
)

// concatChains holds layers of Concat and Slice, each of which takes and gives four channels.
var concatChains = map[string]func(b *builder, x *graph.Node) *graph.Node{
	"moves only": func(b *builder, x *graph.Node) *graph.Node { return b.concatAndSlice(x, x) },
	"with convolutions": func(b *builder, x *graph.Node) *graph.Node {
		return b.concatAndSlice(x, b.identity(x))
	},
	"halves swapped": func(b *builder, x *graph.Node) *graph.Node {
		return b.node(graph.Concat, graph.Attrs{Axis: 1}, b.slice(x, 2, 4), b.slice(x, 0, 2))
	},
}

func (b *builder) concatAndSlice(x, y *graph.Node) *graph.Node {
	return b.slice(b.node(graph.Concat, graph.Attrs{Axis: 1}, x, y), 2, 6)
}

func (b *builder) slice(x *graph.Node, start, end int) *graph.Node {
	return b.node(graph.Slice, graph.Attrs{Spans: []graph.Span{{Axis: 1, Start: start, End: end, Step: 1}}}, x)
}

// identity is a layer that keeps four channels as uneven as they are, so that each gets its own scale.
func (b *builder) identity(x *graph.Node) *graph.Node {
	return b.conv(x, b.param([]float32{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}, 4, 4, 1))
}

func chainOf(layers int, layer func(*builder, *graph.Node) *graph.Node) (*graph.Graph, convert.Input) {
	b := newBuilder()
	x := b.identity(b.input())
	for range layers {
		x = layer(b, x)
	}
	return b.done(b.conv(x, b.weights(4, 4, 1))), b.uneven(2, 4, 16)
}

// Allocations stand in for time, which is too noisy to test.
func TestCalibrationAllocatesInProportionToDepth(t *testing.T) {
	for name, layer := range concatChains {
		allocated := func(layers int) (objects, bytes float64) {
			g, x := chainOf(layers, layer)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			converted(t, calibrated(t, g, prepare.Config{}, x), convert.Options{})
			runtime.ReadMemStats(&after)
			return float64(after.Mallocs - before.Mallocs), float64(after.TotalAlloc - before.TotalAlloc)
		}
		objects, bytes := allocated(100)
		moreObjects, moreBytes := allocated(1000)
		assert.Less(t, moreObjects/objects, 11.0, name)
		assert.Less(t, moreBytes/bytes, 13.0, name) // maps grow by doubling
	}
}

func BenchmarkCalibrateConcatChains(b *testing.B) {
	for name, layer := range concatChains {
		for _, layers := range []int{100, 1000} {
			b.Run(fmt.Sprint(name, "/", layers), func(b *testing.B) {
				g, x := chainOf(layers, layer)
				for b.Loop() {
					converted(b, calibrated(b, g, prepare.Config{}, x), convert.Options{})
				}
			})
		}
	}
}
