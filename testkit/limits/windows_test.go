//go:build linux && !race

package limits_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/quant"
)

// windowed gives a model of one operation on a tensor of ones, in float or on codes.
func windowed(op graph.Op, w *graph.Window, groups int, quantized bool) (*graph.Graph, infer.Tensor) {
	const channels = 2
	g, shape := &graph.Graph{Stage: graph.Converted}, append([]int{1, channels}, slices.Repeat([]int{1}, len(w.Size))...)
	x := g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: shape}})
	var codes *quant.Params
	if quantized {
		codes = &quant.Params{Scale: 1, Zero: 1, Hi: 255}
		x = g.Add(&graph.Node{Name: "codes", Op: graph.Quantize, Inputs: []*graph.Node{x}, Codes: codes})
	}
	y := &graph.Node{Name: "y", Op: op, Attrs: graph.Attrs{Window: w}, Inputs: []*graph.Node{x}, Codes: codes}
	if op.Weighted() {
		dims := append([]int{channels, channels / groups}, w.Size...)
		weight := graph.Floats(make([]float32, graph.Elements(dims)), dims...)
		if quantized {
			weight = &graph.Tensor{DType: graph.I8, Shape: dims, Int8s: make([]int8, graph.Elements(dims)), Scales: []float32{1, 1}, Bits: 8}
		}
		y.Groups, y.Inputs = groups, append(y.Inputs, g.Add(&graph.Node{Name: "w", Op: graph.Param, Value: weight}))
	}
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(y)}}
	return g, infer.Tensor{Shape: shape, Floats: []float32{1, 1}}
}

// These windows are within the limits and give few values, but span billions of cells of padding.
// A kernel must not allocate for those behind the back of the memory limit.
func TestVastWindowsRunOrAreRefused(t *testing.T) {
	if !capped(t) {
		return
	}
	for rank := 1; rank <= 3; rank++ {
		all := func(v int) []int { return slices.Repeat([]int{v}, rank) }
		for name, w := range map[string]*graph.Window{
			"dilated":  {Size: all(3), Dilation: all(30_000), Before: all(30_000), After: all(30_000)},
			"strided":  {Size: all(3), Stride: all(30_000), Before: all(30_000), After: all(30_000)},
			"stepping": {Size: all(1), Stride: all(30_000)},
			"phased":   {Size: all(1), Stride: all(40)},
			"wide":     {Size: all(30_000), Before: all(29_999)},
		} {
			for _, op := range []graph.Op{graph.Conv, graph.ConvTranspose, graph.MaxPool, graph.AvgPool} {
				if op.Weighted() && name == "wide" && rank > 1 {
					continue // the weights themselves would be vast
				}
				for variant := range 4 {
					g, x := windowed(op, w, 1+variant/2, variant%2 == 1)
					var y infer.Tensor
					m, err := infer.New(g, infer.MemoryLimit(1<<20), infer.Threads(1))
					if err == nil {
						y, err = m.Run(x)
					}
					if err != nil {
						require.ErrorContains(t, err, `node "y"`, name)
						continue
					}
					require.Len(t, y.Shape, 2+rank)
				}
			}
		}
	}
}
