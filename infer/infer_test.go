package infer_test

import (
	"context"
	"image"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/quant"
)

func model(t *testing.T, g *graph.Graph, options ...infer.Option) *infer.Model {
	t.Helper()
	m, err := infer.New(g, options...)
	require.NoError(t, err)
	return m
}

func zeros(shape ...int) infer.Tensor {
	return infer.Tensor{Shape: shape, Floats: make([]float32, graph.Elements(shape))}
}

func pixel(r, g, b float32) infer.Tensor {
	return infer.Tensor{Shape: []int{1, 3, 1, 1}, Floats: []float32{r, g, b}}
}

func TestLoad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "int8.safetensors")
	require.NoError(t, modelfile.Save(path, colours()))
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	fromFile, err := infer.Load(path)
	require.NoError(t, err)
	embedded, err := infer.FromBytes(content)
	require.NoError(t, err)
	clear(content)
	for _, m := range []*infer.Model{fromFile, embedded} {
		y, err := m.Run(pixel(1, 0.5, 0))
		require.NoError(t, err)
		require.Equal(t, infer.Tensor{Shape: []int{1, 3}, Floats: []float32{4, 2, 0}}, y)
		require.Equal(t, []infer.Port{{Name: "image", Shape: []int{1, 3, 2, 2}, Type: graph.F32}}, m.Inputs())
		require.Equal(t, []infer.Port{{Name: "scores", Shape: []int{1, 3}, Type: graph.F32}}, m.Outputs())
		require.Equal(t, []string{"red", "green", "blue"}, m.Classes())
	}
	_, err = infer.FromBytes(content)
	require.ErrorIs(t, err, modelfile.ErrNotModel)
	_, err = infer.Load(path + ".missing")
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestUnconvertedModelIsToldToConvert(t *testing.T) {
	for _, stage := range []graph.Stage{graph.Float, graph.Prepared} {
		g, path := keyed(), filepath.Join(t.TempDir(), "checkpoint.safetensors")
		g.Stage = stage
		require.NoError(t, modelfile.Save(path, g))
		_, err := infer.Load(path)
		require.ErrorContains(t, err, path)
		require.ErrorContains(t, err, "convert it first, with `qatctl convert`")
	}
}

func TestOptions(t *testing.T) {
	t.Setenv("QAT_ISA", "generic")
	m := model(t, colours(), infer.Threads(3), infer.MemoryLimit(1000))
	require.Equal(t, "generic", m.ISA())
	require.Equal(t, 3, m.Threads())
	_, err := m.Run(zeros(1, 3, 20, 20))
	require.ErrorContains(t, err, "more than the memory limit of 1000")

	t.Setenv("QAT_ISA", "mmx")
	_, err = infer.New(colours())
	require.ErrorContains(t, err, `QAT_ISA: "mmx" is not an instruction set`)
	require.Equal(t, "generic", model(t, colours(), infer.ISA("generic")).ISA())
	_, err = infer.New(colours(), infer.ISA("generic"), infer.Threads(1<<30))
	require.ErrorContains(t, err, "threads are more than the limit")
}

func TestBadInputIsExplained(t *testing.T) {
	m := model(t, colours())
	for want, x := range map[string]infer.Tensor{
		"channels-last":                      zeros(1, 8, 8, 3),
		"lack the batch axis":                zeros(3, 8, 8),
		"it takes 4 axes, not 2":             zeros(1, 12),
		"wants an input of shape (N, 3)":     zeros(1, 4, 2, 2),
		"shape [1 3 2 2] needs 12 values":    {Shape: []int{1, 3, 2, 2}, Floats: make([]float32, 11)},
		"its 12 values need a shape":         {Floats: make([]float32, 12)},
		"shape [0 3 2 2] has no elements":    zeros(0, 3, 2, 2),
		"put the values in Floats":           {Shape: []int{1, 3, 1, 1}, Uint8s: []uint8{1, 2, 3}},
		"the value at index 1 is NaN":        pixel(0, float32(math.NaN()), 0),
		"more than the limit of 2147483647 ": {Shape: []int{1 << 20, 3, 1 << 20, 1 << 20}},
	} {
		_, err := m.Run(x)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, `input "image"`)
	}
	x := pixel(1, 1, 1)
	require.ErrorContains(t, m.RunInto(t.Context(), &x, x), `output "scores" shares memory with input "image"`)
	require.ErrorContains(t, m.RunInto(t.Context(), nil, x), "the output is nil")
}

func TestChannelsLastIsRefusedEvenIfItWouldFit(t *testing.T) {
	g := &graph.Graph{Stage: graph.Converted}
	x := g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: []int{1, 3, 4, 5}}})
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(&graph.Node{Name: "flat", Op: graph.Flatten, Inputs: []*graph.Node{x}})}}
	_, err := model(t, g).Run(zeros(2, 4, 5, 3))
	require.ErrorContains(t, err, "looks channels-last")
}

// keyed reads "a" and "b", and writes their sum to "sum" and their difference to "a".
func keyed() *graph.Graph {
	g := &graph.Graph{Stage: graph.Converted}
	in := []*graph.Node{g.Add(&graph.Node{Name: "a", Op: graph.Input}), g.Add(&graph.Node{Name: "b", Op: graph.Input})}
	g.Outputs = []graph.Output{
		{Name: "a", Node: g.Add(&graph.Node{Name: "sub", Op: graph.Sub, Inputs: in})},
		{Name: "sum", Node: g.Add(&graph.Node{Name: "add", Op: graph.Add, Inputs: in})},
	}
	return g
}

func TestRunNamed(t *testing.T) {
	m := model(t, keyed())
	a := pixel(5, 6, 7)
	inputs := map[string]infer.Tensor{"a": a, "b": pixel(1, 2, 3), "other": {}}
	outputs, err := m.RunNamed(t.Context(), inputs)
	require.NoError(t, err)
	require.Equal(t, map[string]infer.Tensor{"a": pixel(4, 4, 4), "sum": pixel(6, 8, 10)}, outputs)

	require.NoError(t, m.RunNamedInto(t.Context(), inputs, inputs))
	require.Equal(t, map[string]infer.Tensor{"a": pixel(4, 4, 4), "b": pixel(1, 2, 3), "sum": pixel(6, 8, 10), "other": {}}, inputs)
	require.Equal(t, pixel(5, 6, 7), a)

	_, err = m.RunNamed(t.Context(), map[string]infer.Tensor{"a": a, "B": a})
	require.EqualError(t, err, `input "b" is missing: the model takes ["a" "b"], and was given ["B" "a"]`)
	_, err = m.Run(a)
	require.ErrorContains(t, err, "call RunNamed")
}

func TestWarmRunsAllocateNothing(t *testing.T) {
	single, several, x, y := model(t, colours()), model(t, keyed()), zeros(2, 3, 8, 8), infer.Tensor{}
	inputs, outputs := map[string]infer.Tensor{"a": x, "b": x}, map[string]infer.Tensor{}
	require.Zero(t, testing.AllocsPerRun(10, func() {
		require.NoError(t, single.RunInto(t.Context(), &y, x))
		require.NoError(t, several.RunNamedInto(t.Context(), outputs, inputs))
	}))
}

func TestCancelledContextStopsARun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, model(t, colours()).RunInto(ctx, new(infer.Tensor), zeros(64, 3, 2, 2)), context.Canceled)
}

func plain(c color.RGBA) image.Image {
	return image.NewPaletted(image.Rect(0, 0, 9, 5), color.Palette{c})
}

func TestClassifyAppliesSavedPreprocessing(t *testing.T) {
	g := colours()
	require.NoError(t, preprocess.Settings{Mean: []float32{0.5, 0, 1}, Deviation: []float32{2}}.Store(g))
	last := g.Add(&graph.Node{Name: "softmax", Op: graph.Softmax, Attrs: graph.Attrs{Axis: 1}, Inputs: []*graph.Node{g.Outputs[0].Node}})
	for _, out := range []*graph.Node{g.Outputs[0].Node, last} {
		g.Outputs[0].Node = out
		predictions, err := model(t, g).Classify(plain(color.RGBA{255, 255, 255, 255}))
		require.NoError(t, err)
		require.Len(t, predictions, 3)
		for rank, label := range []string{"green", "red", "blue"} { // the logits are 2, 1 and 0
			require.Equal(t, label, predictions[rank].Label)
			require.InDelta(t, math.Exp(float64(2-rank))/(1+math.E+math.E*math.E), predictions[rank].Probability, 1e-6)
		}
	}
}

func TestClassifyWithRawCodes(t *testing.T) {
	g, codes := &graph.Graph{Stage: graph.Converted}, &quant.Params{Scale: 1.0 / 255, Hi: 255}
	x := g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: []int{1, 3, 2, 2}, Signed: true}, Codes: codes})
	top := g.Add(&graph.Node{Name: "top", Op: graph.GlobalMaxPool, Inputs: []*graph.Node{x}, Codes: codes})
	g.Outputs = []graph.Output{{Name: "y", Node: top, Signed: true}}
	predictions, err := model(t, g).Classify(plain(color.RGBA{0, 255, 0, 255}))
	require.NoError(t, err)
	require.Equal(t, "1", predictions[0].Label)
	require.InDelta(t, math.E/(math.E+2), predictions[0].Probability, 1e-6)

	preprocess.SetClasses(g, []string{"one", "two"})
	_, err = model(t, g).Classify(plain(color.RGBA{}))
	require.ErrorContains(t, err, "gives 3 scores, but carries 2 class names")
	g.Outputs[0].Node = x
	_, err = model(t, g).Classify(plain(color.RGBA{}))
	require.ErrorContains(t, err, "not one score for each class")
	require.ErrorIs(t, err, infer.ErrNotClassifier)
}
