package graph_test

import (
	"cmp"
	"encoding/json"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/testkit"
	"github.com/qatkit/qatkit/testkit/kerneltest"
	"github.com/qatkit/qatkit/testkit/reference"
)

// example is one node, and what PyTorch made of it in testdata/operations.py.
type example struct {
	Name                  string
	Op                    graph.Op
	Attrs                 graph.Attrs
	Shapes                [][]int
	Y                     []float32
	Gradients, Statistics [][]float32
}

// parts lists what every operation must have.
var parts = []struct {
	name string
	test func(example, *testing.T)
}{
	{"float gradients as in PyTorch", example.matchesPyTorch},
	{"float gradients as finite differences", example.matchesDifferences},
	{"quantized gradients", example.matchesFakeQuantization},
	{"engine and reference", example.runs},
	{"file and ONNX", example.travels},
}

// plumbing has no examples of its own, since the others cannot do without it. Sizes and integers have tests in package onnx,
// and Detach, which no finite difference agrees with, and Embedding, which has no float form, in package qat.
var plumbing = []graph.Op{
	graph.Input, graph.Param, graph.Size, graph.Observe, graph.Quantize, graph.Dequantize, graph.Lookup, graph.Detach, graph.Embedding,
	graph.Cast, graph.BitwiseAnd, graph.BitwiseOr, graph.BitwiseXor, graph.ShiftLeft, graph.ShiftRight,
}

func TestConformance(t *testing.T) {
	var examples []example
	require.NoError(t, json.Unmarshal(must(os.ReadFile("testdata/operations.json")), &examples))
	for _, operation := range graph.Ops() {
		t.Run(string(operation), func(t *testing.T) {
			own := slices.DeleteFunc(slices.Clone(examples), func(e example) bool { return e.Op != operation })
			require.True(t, len(own) > 0 || slices.Contains(plumbing, operation), "add an example to testdata/operations.py")
			for _, e := range own {
				for _, part := range parts {
					t.Run(e.Name+"/"+part.name, func(t *testing.T) { part.test(e, t) })
				}
			}
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// wave is the function of that name in testdata/operations.py.
func wave(shape []int, phase int) []float32 {
	values := make([]float32, graph.Elements(shape))
	for i := range values {
		x := float64(i)
		values[i] = float32(math.Sin(0.37*x*x + 1.3*x + float64(phase) + 0.5))
	}
	return values
}

// requireClose allows an error of a share of the largest value wanted.
func requireClose(t *testing.T, want, got []float32, share float64, what string) {
	t.Helper()
	testkit.Close(t, want, got, share*float64(max(slices.Max(want), -slices.Min(want))), what)
}

// float makes every operand a parameter named by its slot, so that all have gradients to read.
func (e example) float() *graph.Graph { return typed(e.untyped()) }

func typed(g *graph.Graph) *graph.Graph { return must(g, g.InsertCasts()) }

func (e example) untyped() *graph.Graph {
	g, n := &graph.Graph{Stage: graph.Float}, &graph.Node{Name: "layer", Op: e.Op, Attrs: e.Attrs}
	for slot, shape := range e.Shapes {
		if n.Inputs = append(n.Inputs, nil); shape == nil {
			continue
		}
		values := wave(shape, slot)
		for i := range values {
			if slot == 0 {
				values[i] *= 4
			} else if slot == graph.SlotVariance || slices.Contains([]graph.Op{graph.Div, graph.Remainder, graph.FMod}, e.Op) {
				values[i] += 2
			}
			switch {
			case slot == 0 && slices.Contains([]graph.Op{graph.Sqrt, graph.Log, graph.Reciprocal, graph.Pow}, e.Op):
				values[i] += 5
			case slot == 1 && slices.Contains([]graph.Op{graph.Take, graph.GatherElements, graph.GatherND}, e.Op):
				values[i] *= 3
			case slot == 1 && e.Op == graph.GridSample:
				values[i] *= 1.4
			}
		}
		n.Inputs[slot] = g.Add(&graph.Node{Name: strconv.Itoa(slot), Op: graph.Param, Value: graph.Floats(values, shape...)})
		n.Inputs[slot].Trainable = slot < graph.SlotMean
	}
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(n)}}
	return g
}

// quantized puts learned quantizers around the layer, and on its weights. Each clamps some values.
func (e example) quantized() *graph.Graph {
	g := e.untyped()
	layer := g.Find("layer")
	g.Stage, g.Nodes = graph.Prepared, g.Nodes[:len(g.Nodes)-1]
	observe := func(n *graph.Node, values []float32, o *graph.Observer) *graph.Node {
		reach := cmp.Or(max(slices.Max(values), -slices.Min(values)), 1)
		o.Kind, o.Bits, o.Scales = observers.Learned, 5, []float32{reach * 0.0517}
		return g.Add(&graph.Node{Name: n.Name + ".observer", Op: graph.Observe, Inputs: []*graph.Node{n}, Observer: o})
	}
	for slot, in := range layer.Activations() {
		layer.Inputs[slot] = observe(in, in.Value.Floats, &graph.Observer{Zero: 14})
	}
	if w := layer.Input(graph.SlotWeight); e.Op == graph.AddMM {
		w.Value.Shape = []int{w.Value.Shape[1], w.Value.Shape[0]}
		observed := observe(w, w.Value.Floats, &graph.Observer{Weight: true})
		layer.Inputs[graph.SlotWeight] = g.Add(&graph.Node{Name: "t", Op: graph.Transpose, Inputs: []*graph.Node{observed}, Attrs: graph.Attrs{Dims: []int{1, 0}}})
	} else if e.Op.Weighted() {
		layer.Inputs[graph.SlotWeight] = observe(w, w.Value.Floats, &graph.Observer{Weight: true})
	}
	if o := g.Find("1.observer"); e.Op.Weighted() {
		o.Observer.PerChannel = true
		o.Observer.Scales = slices.Repeat(o.Observer.Scales, o.Inputs[0].Value.Shape[0])
		// What folds into the bias lies on its grid, so that rounding it changes nothing.
		step := layer.Inputs[graph.SlotX].Observer.Scales[0] * o.Observer.Scales[0]
		for slot, step := range map[int]float32{graph.SlotBias: step, graph.SlotMean: step, graph.SlotBeta: 100} {
			for i := 0; layer.Input(slot) != nil && i < len(o.Observer.Scales); i++ {
				values := layer.Inputs[slot].Value.Floats
				values[i] = step * float32(math.Round(float64(values[i]/step)))
			}
		}
	}
	g.Outputs[0].Node = observe(g.Add(layer), e.Y, &graph.Observer{Zero: 9})
	return typed(g)
}

// withInputs turns the parameters that the layer reads as activations into inputs, and gives their values.
func withInputs(g *graph.Graph) map[string]infer.Tensor {
	inputs := map[string]infer.Tensor{}
	for slot := range g.Find("layer").Activations() {
		n := g.Find(strconv.Itoa(slot))
		inputs[n.Name] = infer.Tensor{Shape: n.Value.Shape, Floats: n.Value.Floats}
		*n = graph.Node{Name: n.Name, Op: graph.Input, Attrs: graph.Attrs{Dims: n.Value.Shape}}
	}
	return inputs
}

func output(t *testing.T, g *graph.Graph, inputs map[string]infer.Tensor, options ...infer.Option) []float32 {
	t.Helper()
	g, err := convert.Graph(g, convert.Options{})
	require.NoError(t, err)
	m, err := infer.New(g, options...)
	require.NoError(t, err)
	return must(m.RunNamed(t.Context(), inputs))["y"].Floats
}

// runs holds the engine to the reference and to training: to rounding in float, and to the bit in integers.
func (e example) runs(t *testing.T) {
	for share, g := range map[float64]*graph.Graph{2e-6: e.float(), 0: e.quantized()} {
		observers.SetFrozen(g, true)
		layer := g.Find("layer")
		layer.Frozen = layer.Normalizes()
		trained := newTraining(t, g.Clone()).forward()
		inputs, values := withInputs(g), map[string]reference.Value{}
		for name, x := range inputs {
			values[name] = reference.Of(x.Floats, x.Shape...)
		}
		converted := must(convert.Graph(g, convert.Options{}))
		if share == 0 && layer.Traits().OnCodes != op.None && e.Op != graph.Dropout {
			require.True(t, converted.Find("layer").Type().IsCodes(), "it is left in float")
		}
		want, err := reference.Run(converted, values)
		require.NoError(t, err)
		requireClose(t, want["y"].Floats(), trained, share, "training")
		for _, isa := range kerneltest.ISAs(t) {
			requireClose(t, want["y"].Floats(), output(t, g, inputs, infer.ISA(isa.String())), share, isa.String())
		}
	}
}

// withoutCells keeps the h of an LSTM, since ONNX does not give its cell at every step.
func withoutCells(n *graph.Node) (*graph.Node, error) {
	if n.Op != graph.LSTM {
		return n, nil
	}
	h := graph.Span{Axis: 1, End: n.Inputs[graph.SlotRecurrentWeight].Value.Shape[1], Step: 1}
	return &graph.Node{Name: "h", Op: graph.Slice, Inputs: []*graph.Node{n}, Attrs: graph.Attrs{Spans: []graph.Span{h}}}, nil
}

// travels takes the layer through a model file at every stage, and through ONNX.
func (e example) travels(t *testing.T) {
	for share, g := range map[float64]*graph.Graph{2e-6: e.float(), 0: e.quantized()} {
		inputs := withInputs(g)
		require.NoError(t, g.Rewrite(withoutCells))
		converted := must(convert.Graph(g, convert.Options{}))
		want := output(t, g, inputs)
		for _, stage := range []*graph.Graph{g, converted} {
			require.Equal(t, want, output(t, must(modelfile.Decode(must(modelfile.Encode(stage)))), inputs), stage.Stage)
			if stage.Stage == graph.Prepared {
				continue
			}
			file, err := onnx.Encode(stage)
			require.NoError(t, err)
			back, err := onnx.Decode(file)
			require.NoError(t, err)
			requireClose(t, want, output(t, back, inputs), share, "ONNX")
		}
	}
}
