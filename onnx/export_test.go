package onnx

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/onnx/internal/exporter"
	"github.com/qatkit/qatkit/prepare"
)

type namedGraph struct {
	name  string
	graph *graph.Graph
}

// exportable gives every fixture as it is, and the float ones converted in several ways.
func exportable(t *testing.T) []namedGraph {
	t.Helper()
	models := []namedGraph{{"traced", traced()}}
	for _, path := range glob(t, "testdata", "*", "*.onnx") {
		models = append(models, namedGraph{stem(path), load(t, path)})
	}
	for _, m := range models {
		if m.graph.Stage != graph.Float {
			continue
		}
		packed, err := convert.Graph(m.graph, convert.Options{DType: graph.BF16})
		require.NoError(t, err)
		models = append(models, namedGraph{m.name + "/bf16", packed})
		for _, bits := range [][2]int{{8, 8}, {4, 5}, {2, 3}} {
			config := prepare.Config{
				Weights:     prepare.Quantizer{Bits: bits[0], PerChannel: new(bits[0] != 4)},
				Activations: prepare.Quantizer{Bits: bits[1]},
			}
			name := fmt.Sprintf("%s/w%da%d", m.name, bits[0], bits[1])
			models = append(models, namedGraph{name, quantize(t, m.graph, config, randomFeeds(m.graph))})
		}
	}
	mixed := prepare.Config{Layers: []prepare.Rule{{Name: "sum", Float: new(true)}, {Name: "up", Float: new(true)}}}
	return append(models, namedGraph{"traced/mixed", quantize(t, traced(), mixed, randomFeeds(traced()))})
}

// traced gives a 3d model with the forms that tracing makes and no import does.
func traced() *graph.Graph {
	g, random := &graph.Graph{Stage: graph.Float, Meta: map[string]string{"classes": `["a","b"]`}}, rand.New(rand.NewPCG(3, 4))
	node := func(name string, op graph.Op, attrs graph.Attrs, in ...*graph.Node) *graph.Node {
		return g.Add(&graph.Node{Name: name, Op: op, Attrs: attrs, Inputs: in})
	}
	param := func(least float32, shape ...int) *graph.Node {
		n := node(fmt.Sprint("p", len(g.Nodes)), graph.Param, graph.Attrs{})
		n.Value = graph.Floats(make([]float32, graph.Elements(shape)), shape...)
		for i := range n.Value.Floats {
			n.Value.Floats[i] = least + random.Float32()
		}
		return n
	}
	cube := []int{2, 2, 2}
	x := node("x", graph.Input, graph.Attrs{Dims: []int{1, 2, 4, 4, 4}})
	y := node("stem", graph.Conv,
		graph.Attrs{Window: &graph.Window{Size: cube, Stride: cube, Same: graph.SameUpper}, Groups: 1, Clip: graph.ReLU6(), Epsilon: 1e-3},
		x, param(-0.5, 8, 2, 2, 2, 2), nil, param(-0.5, 8), param(0, 8), param(-0.5, 8), param(0.5, 8))
	up := node("up", graph.ConvTranspose, graph.Attrs{Window: &graph.Window{Size: cube, Stride: cube}, Groups: 2},
		y, param(-0.5, 2, 4, 2, 2, 2), param(-0.5, 2))
	y = node("shuffle", graph.PixelShuffle, graph.Attrs{Block: 2}, y)
	y = node("sum", graph.Add, graph.Attrs{Clip: graph.ReLU()}, y, up)
	y = node("pad", graph.Pad, graph.Attrs{Pad: &graph.Padding{Before: []int{2, -1}, After: []int{-1, 2}, Mode: graph.Circular}}, y)
	y = node("rows", graph.Flatten, graph.Attrs{Axis: 2}, y)
	head := node("head", graph.AddMM, graph.Attrs{}, node("flat", graph.Flatten, graph.Attrs{Axis: 1}, y), param(-0.5, 200, 3))
	g.Outputs = []graph.Output{{Name: "x", Node: y}, {Name: "stem", Node: head}, {Name: "again", Node: head}, {Name: "echo", Node: x}}
	return g
}

func TestExportsComeBackWithTheSameBits(t *testing.T) {
	for _, m := range exportable(t) {
		t.Run(m.name, func(t *testing.T) {
			back := requireRoundTrip(t, m.graph, randomFeeds(m.graph))
			assert.Equal(t, m.graph.Meta, back.Meta)
			assert.Equal(t, m.graph.Inputs()[0].Dims, back.Inputs()[0].Dims)
			for _, n := range m.graph.Nodes {
				if n.Op.Weighted() && n.Inputs[graph.SlotX].Codes != nil {
					twin := back.Find(n.Name)
					require.NotNil(t, twin, n.Name)
					assert.Equal(t, n.Codes, twin.Codes, n.Name)
					want, got := *n.Inputs[graph.SlotWeight].Value, *twin.Inputs[graph.SlotWeight].Value
					want.Shape, got.Shape = geometry.Squeezed(want.Shape), geometry.Squeezed(got.Shape) // a pointwise layer may come back linear
					assert.Equal(t, want, got, n.Name)
				}
			}
		})
	}
}

func TestExportLeavesFreeSizesDynamic(t *testing.T) {
	for path, want := range map[string]string{"float/channels_last": "batch x_1 x_2 3", "quantized/integer_forms": "batch 4 x_2 x_3"} {
		model, err := exporter.Export(load(t, filepath.Join("testdata", path+".onnx"), FreeSizes()))
		require.NoError(t, err)
		var dims []string
		for _, dim := range model.Graph.Inputs[0].Type.Tensor.Shape.Dims {
			if dims = append(dims, dim.GetSymbol()); dim.Symbol == nil {
				dims[len(dims)-1] = fmt.Sprint(dim.GetSize())
			}
		}
		assert.Equal(t, want, strings.Join(dims, " "))
	}
}

func TestRefusedExportLeavesTheFileAlone(t *testing.T) {
	prepared, err := prepare.Graph(traced(), prepare.Config{})
	require.NoError(t, err)
	shapeless, forgetful := traced(), traced()
	shapeless.Inputs()[0].Dims = nil
	forgetful.Find("stem").Inputs = forgetful.Find("stem").Inputs[:graph.SlotMean]

	path := filepath.Join(t.TempDir(), "model.onnx")
	require.NoError(t, os.WriteFile(path, []byte("earlier"), 0o600))
	for cause, g := range map[string]*graph.Graph{"convert it first": prepared, "give this input a shape": shapeless, "running statistics": forgetful} {
		err := Save(path, g)
		require.ErrorContains(t, err, path)
		require.ErrorContains(t, err, cause)
	}
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "earlier", string(content))
}
