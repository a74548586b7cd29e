package convert_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/testkit"
)

// classifier has a residual block, squeeze-and-excite, a lone batch norm and a concatenation.
func classifier() (*graph.Graph, convert.Input) {
	b := newBuilder()
	stem := b.relu(b.norm(b.conv(b.input(), b.weights(8, 3, 3, 3)), 8))
	sum := b.relu(b.op(graph.Add, b.norm(b.conv(stem, b.weights(8, 8, 3, 3)), 8), stem))
	gate := b.op(graph.Sigmoid, b.conv(b.op(graph.GlobalAvgPool, sum), b.weights(8, 8, 1, 1)))
	joined := b.node(graph.Concat, graph.Attrs{Axis: 1}, b.op(graph.Mul, sum, gate), b.op(graph.PReLU, b.norm(stem, 8), b.param(b.noise(0.2, 0.1, 8))))
	features := b.node(graph.Dropout, graph.Attrs{Alpha: 0.5}, b.node(graph.Flatten, graph.Attrs{Axis: 1}, b.op(graph.GlobalMaxPool, joined)))
	hidden := b.relu(b.norm(b.linear(features, b.weights(12, 16)), 12))
	g := b.done(b.node(graph.LogSoftmax, graph.Attrs{Axis: 1}, b.linear(hidden, b.weights(5, 12), b.param(b.noise(0, 1, 5)))))
	return g, convert.Input{Shape: []int{4, 3, 6, 6}, Floats: b.noise(0, 1, 4*3*6*6)}
}

var perTensor = prepare.Config{Activations: prepare.Quantizer{PerChannel: new(false)}}

func TestWholeModelBecomesIntegers(t *testing.T) {
	g, x := classifier()
	q := converted(t, calibrated(t, g, perTensor, x), convert.Options{DType: graph.I8})
	assert.Equal(t, strings.Fields(`quantize conv* conv* add* global_avg_pool* conv* lookup* mul* affine* prelu* concat*
		global_max_pool* flatten* linear* linear* log_softmax`), kinds(q))
	assert.Greater(t, decibels(run(t, g, x), run(t, q, x)), 35.0)
	assert.Equal(t, graph.I8, q.Find("conv.weight").Value.DType)
	assert.Equal(t, graph.I32, q.Find("conv@3.bias").Value.DType, "a bias is made where there was none")
	assert.Equal(t, q, converted(t, q, convert.Options{}), "converting again changes nothing")
}

func TestLayersLeftInFloatTakeTheChosenType(t *testing.T) {
	g, x := classifier()
	config := prepare.Config{Layers: []prepare.Rule{{Name: "conv@2", Float: new(true)}, {Type: "linear", Float: new(true)}}}
	q := converted(t, calibrated(t, g, config, x), convert.Options{DType: graph.BF16})
	assert.Equal(t, graph.BF16, q.Find("conv@2.weight").Value.DType)
	assert.Equal(t, graph.F32, q.Find("conv@2.bias").Value.DType)
	assert.Equal(t, graph.I8, q.Find("conv.weight").Value.DType)
	assert.Equal(t, graph.Dequantize, q.Find("conv@2").Inputs[0].Op)
	assert.Greater(t, decibels(run(t, g, x), run(t, q, x)), 35.0)
}

func TestFewerBitsNarrowTheCodes(t *testing.T) {
	g, x := classifier()
	for bits := 2; bits < 8; bits++ {
		width := prepare.Quantizer{Bits: bits}
		q := converted(t, calibrated(t, g, prepare.Config{Weights: width, Activations: prepare.Quantizer{Bits: bits, PerChannel: new(false)}}, x), convert.Options{})
		codes := q.Find("conv@2.weight").Value.Int8s
		assert.EqualValues(t, 1<<(bits-1)-1, slices.Max(codes))
		assert.EqualValues(t, -1<<(bits-1), slices.Min(codes), "a learned scale uses every code")
		assert.EqualValues(t, 1<<bits-1, q.Find("conv@2").Inputs[0].Codes.Hi)
		for _, carried := range append(q.Find("add").Inputs, q.Find("add")) {
			assert.EqualValues(t, 255, carried.Codes.Hi, "the residual path stays wide")
		}
		assert.Greater(t, decibels(run(t, g, x), run(t, q, x)), float64(3*bits))
	}
}

func TestFloatFoldsWhatItCan(t *testing.T) {
	g, x := classifier()
	assert.Equal(t, strings.Fields(`conv_relu conv add_relu global_avg_pool conv sigmoid mul affine prelu concat
		global_max_pool flatten linear_relu linear log_softmax`), kinds(converted(t, g, convert.Options{})))
	for dtype, dropped := range map[graph.DType]uint32{graph.BF16: 1<<16 - 1, graph.F16: 1<<13 - 1} {
		narrow := converted(t, g, convert.Options{DType: dtype})
		for _, n := range narrow.Nodes {
			if n.Op.Weighted() {
				w := n.Inputs[graph.SlotWeight].Value
				assert.Equal(t, dtype, w.DType)
				assert.False(t, slices.ContainsFunc(w.Floats, func(w float32) bool { return math.Float32bits(w)&dropped != 0 }))
			}
		}
		assert.Equal(t, graph.F32, narrow.Find("batch_norm@3.weight").Value.DType)
		assert.Greater(t, decibels(run(t, g, x), run(t, narrow, x)), 40.0)
	}
}

func TestBatchNormFollowsItsFormula(t *testing.T) {
	for _, folded := range []bool{true, false} {
		b := newBuilder()
		x := b.input()
		y := b.conv(x, b.param([]float32{2}, 1, 1, 1), b.param([]float32{1}))
		if !folded {
			y = b.op(graph.Sub, y, b.param([]float32{0}))
		}
		scalar := func(v float32) *graph.Node { return b.param([]float32{v}) }
		g := b.done(b.node(graph.BatchNorm, graph.Attrs{Epsilon: 1}, y, nil, nil, scalar(-6), scalar(10), scalar(5), scalar(3)))
		in, want := line(0, 1, 4), []float32{22, 16, -2} // (2x + 1 − 5)/√(3 + 1) · −6 + 10
		assert.Equal(t, want, run(t, g, in))
		testkit.Close(t, want, run(t, calibrated(t, g, prepare.Config{}, in), in), 0.15)
	}
}

func TestTablesFollowTheirFunctions(t *testing.T) {
	x := line(newBuilder().noise(0, 4, 500)...)
	for _, op := range []graph.Op{graph.LeakyReLU, graph.HardSigmoid, graph.HardSwish, graph.Sigmoid, graph.SiLU, graph.Tanh, graph.Exp} {
		b := newBuilder()
		g := b.done(b.copied(b.node(op, graph.Attrs{Alpha: 0.2, Beta: 0.5}, b.input())))
		q := converted(t, calibrated(t, g, perTensor, x), convert.Options{})
		require.Equal(t, []string{"quantize", "lookup*", "conv*"}, kinds(q))
		lookup, onGrid := q.Find(string(op)), line(slices.Clone(x.Floats)...)
		for i, v := range x.Floats {
			onGrid.Floats[i] = lookup.Inputs[0].Codes.Dequantize(lookup.Inputs[0].Codes.Quantize(v))
		}
		want := run(t, g, onGrid)
		for i, v := range want {
			want[i] = min(max(v, lookup.Codes.Dequantize(0)), lookup.Codes.Dequantize(255))
		}
		testkit.Close(t, want, run(t, q, x), 0.501*float64(lookup.Codes.Scale), op)
	}
}

func TestConstantsAreFolded(t *testing.T) {
	b := newBuilder()
	w := b.node(graph.Reshape, graph.Attrs{Dims: []int{1, 1, 2}}, b.op(graph.Mul, b.param([]float32{1, 5}), b.param([]float32{2}, []int{}...)))
	c := b.node(graph.Conv, graph.Attrs{Window: &graph.Window{Size: []int{2}}, Groups: 1}, b.input(), w)
	g := b.done(b.op(graph.Add, c, b.relu(b.param([]float32{-1, 1}))))
	assert.Equal(t, []string{"conv", "add"}, kinds(converted(t, g, convert.Options{})))
	assert.Equal(t, []float32{22, 35}, run(t, g, line(1, 2, 3)))
}

func TestConstantOperandsBecomeCodes(t *testing.T) {
	b := newBuilder()
	centered := b.op(graph.Sub, b.input(), b.param([]float32{2}))
	c := b.conv(centered, b.param(ones(1), 1, 1, 1))
	g := b.done(b.copied(b.op(graph.Div, b.op(graph.Add, c, b.op(graph.Tanh, b.param([]float32{0, 20, -20}))), b.param([]float32{4}))))
	x := line(1, 2, 6)
	q := converted(t, calibrated(t, g, perTensor, x), convert.Options{})
	assert.Equal(t, []string{"sub", "quantize", "conv*", "add*", "mul*", "conv*"}, kinds(q))
	testkit.Close(t, []float32{-0.25, 0.25, 0.75}, run(t, q, x), 0.01)
}

func TestErrorsNameTheCauseAndTheRemedy(t *testing.T) {
	g, x := classifier()
	untracked, diverged, huge := g.Clone(), calibrated(t, g, prepare.Config{}, x), g.Clone()
	untracked.Find("batch_norm@3").Inputs = untracked.Find("batch_norm@3").Inputs[:graph.SlotMean]
	diverged.Find("param").Value.Floats[3] = float32(math.NaN())
	huge.Find("param").Value.Floats[3] = 1e9
	b := newBuilder()
	for message, c := range map[string]struct {
		g     *graph.Graph
		dtype graph.DType
	}{
		`tensor "input" has no scale.*calibrate or train`: {prepared(t, g, prepare.Config{}), ""},
		`is float.*calibrate or train`:                    {g, graph.I8},
		`"f64" is not one of int8, f32, bf16, f16`:        {g, "f64"},
		`"batch_norm@3".*no running statistics`:           {untracked, graph.F32},
		`"conv".*"param" hold NaN`:                        {diverged, ""},
		`"conv".*too large for f16.*bf16`:                 {huge, graph.F16},
		`"addmm".*cannot depend on an input`:              {b.done(b.op(graph.AddMM, b.input(), b.input())), ""},
	} {
		_, err := convert.Graph(c.g, convert.Options{DType: c.dtype})
		require.Error(t, err, message)
		assert.Regexp(t, message, err.Error())
	}
}

// BenchmarkLongGraph shows that the time per node to prepare, convert and load does not grow with the graph,
// even with a rule for each layer.
func BenchmarkLongGraph(b *testing.B) {
	for _, size := range []int{500, 5000} {
		model, config := newBuilder(), prepare.Config{Activations: fixed(-4, 4)}
		x := model.input()
		x.Dims = []int{1, 4, 8}
		for len(model.g.Nodes) < size {
			layer := model.conv(x, model.weights(4, 4, 3))
			x = model.relu(model.op(graph.Add, model.norm(layer, 4), x))
			config.Layers = append(config.Layers, prepare.Rule{Name: layer.Name, Weights: prepare.Quantizer{Bits: 8}})
		}
		g := model.done(x)
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				file, err := modelfile.Encode(converted(b, prepared(b, g, config), convert.Options{}))
				require.NoError(b, err)
				_, err = infer.FromBytes(file)
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/node")
		})
	}
}

func TestOnlyAViewSharesWeightsWithItsSource(t *testing.T) {
	b := newBuilder()
	weights := b.weights(2, 3, 3)
	float := b.done(b.conv(b.input(), weights))
	view, err := convert.View(float, convert.Options{})
	require.NoError(t, err)
	require.Same(t, &weights.Value.Floats[0], &view.Find(weights.Name).Value.Floats[0])
	require.NotSame(t, &weights.Value.Floats[0], &converted(t, float, convert.Options{}).Find(weights.Name).Value.Floats[0])
}
