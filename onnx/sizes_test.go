package onnx

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/onnx/internal/exporter"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/testkit"
)

// Cases 47 to 54 and 60 are the models in testdata/sizes, which TestFixturesAgreeWithONNXRuntime runs.

const randomNetworks = 84

func sizedScript(t *testing.T, args ...string) {
	t.Helper()
	args = append([]string{"-B", filepath.Join("testdata", "sized.py")}, args...)
	output, err := exec.CommandContext(t.Context(), testkit.Setting(t, "QAT_PYTHON"), args...).CombinedOutput()
	require.NoError(t, err, "%s", output[max(len(output)-2000, 0):])
}

// Each network must agree as it is imported, take the same sizes once it is quantized, and agree again as we export it.
func TestRandomNetworksAtOddSizes(t *testing.T) {
	folder := t.TempDir()
	sizedScript(t, folder, strconv.Itoa(randomNetworks))
	paths := glob(t, folder, "*.onnx")
	again := func(path string) string { return strings.TrimSuffix(path, "onnx") + "again.onnx" }
	for _, path := range paths {
		t.Run(stem(path), func(t *testing.T) {
			g, runs := load(t, path), recordings(t, path)
			require.NoError(t, Save(again(path), g))
			requireAgreement(t, path)
			quantized := quantize(t, g, prepare.Config{}, runs[0].in)
			for _, recorded := range runs {
				requireRoundTrip(t, quantized, recorded.in)
			}
		})
	}
	sizedScript(t, append([]string{"--again"}, paths...)...)
	for _, path := range paths {
		t.Run(stem(path)+" exported", func(t *testing.T) {
			require.GreaterOrEqual(t, compare(t, load(t, path), recordings(t, again(path))).decibels, float64(floatDecibels))
		})
	}
}

func ramp(shape ...int) engine.Tensor {
	x := engine.Tensor{Shape: shape}
	for i := range graph.Elements(shape) {
		x.Floats = append(x.Floats, float32(i))
	}
	return x
}

func fits(g *graph.Graph, shape ...int) error {
	_, err := g.Fit(map[string][]int{"x": shape})
	return err
}

func TestSizesOfAnOddImage(t *testing.T) {
	for name, want := range map[string][]int{"pad_by_parity": {17, 23}, "pad_to_skip": {33, 45}, "resize_to_input": {33, 45}} {
		for _, y := range run(t, load(t, fixture("sizes/"+name)), tensors{"x": ramp(1, 4, 33, 45)}) {
			assert.Equal(t, want, y.Shape[2:], name)
		}
	}
}

func TestFreedSizesRefuseWhatCannotBeRight(t *testing.T) {
	d := newDraft(wire.F32, 1, 2, 4, 4)
	tokens := d.op("Reshape", "x", d.store(wire.IntVector(1, 2, 16)))
	require.NoError(t, fits(d.graph(t, tokens, FreeSizes()), 3, 2, 5, 7))
	g := d.graph(t, d.op("Reshape", d.op("Relu", tokens), d.store(wire.IntVector(1, 2, 4, 4))), FreeSizes())
	require.NoError(t, fits(g, 3, 2, 4, 4))
	require.ErrorContains(t, fits(g, 1, 2, 2, 8), `node "Reshape@2" has the shape [1 2 4 4] written into it`)

	d = newDraft(wire.F32, 1, 2, 4, 4)
	small := d.Emit("small", "MaxPool", []string{"x"}, wire.IntsAttribute("kernel_shape", []int{2, 2}))
	resized := func(sizes ...int) *graph.Graph {
		return d.graph(t, d.op("Resize", small, "", "", d.store(wire.IntVector(sizes...))), FreeSizes())
	}
	require.NoError(t, fits(resized(1, 2, 7, 7), 1, 2, 5, 6))
	require.ErrorContains(t, fits(resized(1, 2, 4, 4), 1, 2, 5, 6), "has the size [4 4] written into it")
}

func TestASizeThatMustBeAConstantAsksForAShape(t *testing.T) {
	d := newDraft(wire.F32, 1, 0)
	steps := d.op("Div", d.op("Slice", d.op("Shape", "x"), d.store(wire.IntVector(1)), d.store(wire.IntVector(2))), d.store(wire.IntVector(2)))
	y := d.op("Slice", "x", d.store(wire.IntVector(0)), d.store(wire.IntVector(99)), d.store(wire.IntVector(1)), steps)
	_, err := Decode(d.bytes(t, y))
	require.ErrorContains(t, err, "--onnx-shape NAME=SHAPE")
	g := d.graph(t, y, InputShape("x", 1, 6))
	assert.Equal(t, []float32{0, 3, 6, 9}, run(t, g, tensors{"x": ramp(2, 6)})[y].Floats)
	require.ErrorContains(t, fits(g, 1, 8), `axis 1 of input "x", which must stay 6`)
	_, err = Decode(d.bytes(t, y), InputShape("x", 1, 6), InputShape("image", 1))
	require.ErrorContains(t, err, `"image", which is not an input`)
}

func TestAStateHasItsSamplesOnAnotherAxis(t *testing.T) {
	d := newDraft(wire.F32, 1, 2)
	d.Model.Inputs = append(d.Model.Inputs, newDraft(wire.F32, 3, 1, 2).Model.Inputs[0])
	d.Model.Inputs[1].Name = new("state")
	y := d.op("Add", d.op("Softmax", "state"), "x")
	g := d.graph(t, y)
	require.Equal(t, 1, g.Find("state").Axis)
	got := run(t, g, tensors{"x": ramp(2, 2), "state": {Shape: []int{3, 2, 2}, Floats: make([]float32, 12)}})[y]
	assert.Equal(t, engine.Tensor{Shape: []int{3, 2, 2}, Floats: slices.Repeat([]float32{0.5, 1.5, 2.5, 3.5}, 3)}, got)
}

func TestARatePicksItsBranchAtImport(t *testing.T) {
	d := newDraft(wire.F32, 1, 2)
	d.Model.Inputs = append(d.Model.Inputs, newDraft(wire.I64).Model.Inputs[0])
	d.Model.Inputs[1].Name = new("rate")
	branch := func(name, op string) *pb.Attribute {
		body := &pb.Node{Op: &op, Inputs: []string{"x"}, Outputs: []string{"inner"}}
		return &pb.Attribute{Name: &name, Graph: &pb.Graph{Nodes: []*pb.Node{body}, Outputs: []*pb.Value{{Name: new("inner")}}}}
	}
	y := d.Emit("y", "If", []string{d.op("Equal", "rate", d.store(wire.Scalar(wire.I64, 16000)))}, branch("then_branch", "Neg"), branch("else_branch", "Abs"))
	assert.Equal(t, []float32{0, 1}, run(t, d.graph(t, y, InputValue("rate", 8000)), tensors{"x": ramp(1, 2)})[y].Floats)

	g, err := convert.Graph(d.graph(t, y), convert.Options{})
	require.NoError(t, err)
	m, err := infer.New(g)
	require.NoError(t, err)
	got, err := m.RunNamed(t.Context(), map[string]infer.Tensor{"x": infer.Tensor(ramp(1, 2)), "rate": {Floats: []float32{16000}}})
	require.NoError(t, err)
	assert.Equal(t, []float32{0, -1}, got[y].Floats)
	_, err = m.RunNamed(t.Context(), map[string]infer.Tensor{"x": infer.Tensor(ramp(1, 2)), "rate": {Floats: []float32{8000}}})
	require.ErrorContains(t, err, "--onnx-value rate=8000")
}

func TestCuts(t *testing.T) {
	d := newDraft(wire.F32, 0, 2)
	matrix := d.store(wire.ArrayOf(wire.F32, []int{1, 2, 3, 4}, 2, 2))
	first := d.op("MatMul", "x", matrix)
	second := d.op("MatMul", first, matrix)
	file := d.bytes(t, d.op("Relu", d.op("Det", second)))
	_, err := Decode(file)
	require.ErrorContains(t, err, "--outputs 'MatMul@2'")

	g, err := Decode(file, Inputs(first), Outputs(second))
	require.NoError(t, err)
	assert.Equal(t, []float32{3, 4, 11, 16}, run(t, g, tensors{first: ramp(2, 2)})[second].Floats)
	_, err = Decode(file, Outputs("logits"))
	require.ErrorContains(t, err, `no tensor "logits"`)
	_, err = Decode(file, Inputs(second), Outputs(first))
	require.ErrorContains(t, err, "no output depends on")
	_, err = Decode(file, Inputs("Det"))
	require.ErrorContains(t, err, "--onnx-shape")

	d = newDraft(wire.F32, 0, 2)
	_, err = Decode(d.bytes(t, d.op("MatMul", d.op("Det", "x"), d.store(wire.FloatVector(1, 2)))))
	require.ErrorContains(t, err, "--inputs 'Det'")
}

func TestBatchNormInTrainingModeIsRefused(t *testing.T) {
	d := newDraft(wire.F32, 1, 1, 2)
	d.opset = 11
	one := d.store(wire.FloatVector(1))
	y := d.op("BatchNormalization", "x", one, one, one, one)
	d.Model.Nodes[0].Outputs = append(d.Model.Nodes[0].Outputs, "mean", "var", "saved_mean", "saved_var")
	_, err := Decode(d.bytes(t, y))
	require.ErrorContains(t, err, "training mode")
}

func TestAModelThatTakesPixelsIsQuantized(t *testing.T) {
	d := newDraft(wire.U8, 1, 2, 2, 1)
	x := d.Emit("first", "Transpose", []string{d.Emit("cast", "Cast", []string{"x"}, wire.IntAttribute("to", 1))}, wire.IntsAttribute("perm", []int{0, 3, 1, 2}))
	y := d.op("Conv", d.op("Div", x, d.store(wire.Scalar(wire.F32, 255))), d.store(wire.ArrayOf(wire.F32, []int{2}, 1, 1, 1, 1)))
	g := quantize(t, d.graph(t, y), prepare.Config{}, tensors{"x": {Shape: []int{1, 2, 2, 1}, Floats: []float32{0, 51, 102, 255}}})
	requireIntegerLayers(t, g)
	testkit.Close(t, []float32{0, 0.4, 0.8, 2}, run(t, g, tensors{"x": {Shape: []int{1, 2, 2, 1}, Uint8s: []uint8{0, 51, 102, 255}}})[y].Floats, 0.01)
}

func TestCodesPassThroughTwoTransposes(t *testing.T) {
	d, order := newDraft(wire.U8, 1, 1, 2, 2), wire.IntsAttribute("perm", []int{0, 2, 3, 1})
	y := d.op("DequantizeLinear", d.Emit("b", "Transpose", []string{d.Emit("a", "Transpose", []string{"x"}, order)}, order), d.store(wire.Scalar(wire.F32, 2)))
	assert.Equal(t, []float32{2, 6, 4, 8}, run(t, d.graph(t, y), tensors{"x": {Shape: []int{1, 1, 2, 2}, Uint8s: []uint8{1, 2, 3, 4}}})[y].Floats)
}

func TestFloat64ConstantsKeepTheirBits(t *testing.T) {
	d := newDraft(wire.F32, 1, 1)
	count := d.op("Floor", d.op("Mul", d.store(wire.Scalar(wire.F64, 100)), d.store(wire.Scalar(wire.F64, 0.29))))
	y := d.op("Add", "x", d.Emit("cast", "Cast", []string{count}, wire.IntAttribute("to", 1)))
	assert.Equal(t, []float32{28}, run(t, d.graph(t, y), tensors{"x": ramp(1, 1)})[y].Floats)
}

func TestTransposedSamePaddingWithAKernelBelowTheStride(t *testing.T) {
	d := newDraft(wire.F32, 1, 1, 2)
	y := d.Emit("y", "ConvTranspose", []string{"x", d.store(wire.ArrayOf(wire.F32, []int{1, 2}, 1, 1, 2)), d.store(wire.FloatVector(5))},
		wire.IntsAttribute("strides", []int{3}), wire.TextAttribute("auto_pad", "SAME_UPPER"))
	g := d.graph(t, y, FreeSizes())
	assert.Equal(t, []float32{5, 5, 5, 6, 7, 5}, run(t, g, tensors{"x": ramp(1, 1, 2)})[y].Floats)
	requireRoundTrip(t, g, tensors{"x": ramp(1, 1, 3)})
}

// ONNX Runtime has no fast form of a table, and no integer kernels at the opset that ceil mode seems to need.
func TestExportsKeepToWhatONNXRuntimeIsFastAt(t *testing.T) {
	d := newDraft(wire.F32, 1, 1, 6)
	w := d.store(wire.ArrayOf(wire.F32, []int{2}, 1, 1, 1))
	y := d.Emit("pool", "MaxPool", []string{d.op("HardSigmoid", d.op("Conv", "x", w))},
		wire.IntsAttribute("kernel_shape", []int{3}), wire.IntsAttribute("strides", []int{2}), wire.IntAttribute("ceil_mode", 1))
	g := d.graph(t, d.op("Conv", d.Emit("mean", "AveragePool", []string{y}, wire.IntsAttribute("kernel_shape", []int{2})), w))
	g = quantize(t, g, prepare.Config{Activations: prepare.Quantizer{PerChannel: new(false)}}, randomFeeds(g))
	require.Contains(t, kinds(g), "lookup")
	model, err := exporter.Export(g)
	require.NoError(t, err)
	assert.Equal(t, int64(19), model.Opsets[0].GetVersion())
	for _, n := range model.Graph.Nodes {
		assert.NotEqual(t, "Gather", n.GetOp())
		assert.False(t, n.GetOp() == "AveragePool" && slices.ContainsFunc(n.Attributes, func(a *pb.Attribute) bool { return a.GetName() == "dilations" }))
	}
}

func TestWholeNumbersAreChecked(t *testing.T) {
	g, err := convert.Graph(load(t, fixture("sizes/tokens")), convert.Options{})
	require.NoError(t, err)
	m, err := infer.New(g)
	require.NoError(t, err)
	for token, cause := range map[float32]string{0.5: "whole numbers", 1 << 25: "whole numbers", 4: "the index 4 is outside its table of 4"} {
		_, err := m.RunNamed(t.Context(), map[string]infer.Tensor{"x": {Shape: []int{1, 1}, Floats: []float32{token}}})
		require.ErrorContains(t, err, cause)
	}
}

func TestEndlessFunctionsAndLoopsMeetALimit(t *testing.T) {
	call := &pb.Node{Op: new("Again"), Domain: new("own"), Inputs: []string{"x"}, Outputs: []string{"y"}}
	file, err := proto.Marshal(&pb.Model{
		Graph:     &pb.Graph{Nodes: []*pb.Node{call}},
		Functions: []*pb.Function{{Name: call.Op, Domain: call.Domain, Inputs: call.Inputs, Outputs: call.Outputs, Nodes: []*pb.Node{call}}},
	})
	require.NoError(t, err)
	_, err = Decode(file)
	require.ErrorContains(t, err, "limit of 32")

	d, names := newDraft(wire.F32, 1), []*pb.Value{{Name: new("i")}, {Name: new("more")}, {Name: new("v")}}
	_, err = Decode(d.bytes(t, d.Emit("y", "Loop", []string{"", "", "x"}, &pb.Attribute{Name: new("body"), Graph: &pb.Graph{Inputs: names, Outputs: names[1:]}})))
	require.ErrorContains(t, err, "limit of 1000000")
}
