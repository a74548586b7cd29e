package onnx

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/importer"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// draft is a file in the making, with the input x. A size of 0 is dynamic.
type draft struct {
	wire.Draft
	opset int64
}

func newDraft(e wire.Element, shape ...int) *draft {
	dims := new(pb.Shape)
	for _, size := range shape {
		dims.Dims = append(dims.Dims, &pb.Dimension{Size: new(int64(size))})
	}
	x := &pb.Value{Name: new("x"), Type: &pb.Type{Tensor: &pb.TensorType{Element: new(int32(e)), Shape: dims}}}
	d := &draft{wire.NewDraft(), 17}
	d.Model.Inputs = []*pb.Value{x}
	return d
}

func (d *draft) op(op string, inputs ...string) string {
	return d.Emit(d.NodeNames.Claim(op), op, inputs)
}
func (d *draft) store(a *wire.Array) string { return d.Initializer("stored", a) }

func (d *draft) bytes(t *testing.T, output string) []byte {
	t.Helper()
	d.Model.Outputs = []*pb.Value{{Name: &output}}
	data, err := proto.Marshal(&pb.Model{IrVersion: new(int64(8)), Graph: d.Model, Opsets: []*pb.Opset{{Version: &d.opset}}})
	require.NoError(t, err)
	return data
}

func (d *draft) graph(t *testing.T, output string, opts ...Option) *graph.Graph {
	t.Helper()
	g, err := Decode(d.bytes(t, output), opts...)
	require.NoError(t, err)
	return g
}

func fixture(name string) string { return filepath.Join("testdata", name+".onnx") }

func TestFixturesAgreeWithONNXRuntime(t *testing.T) {
	for _, path := range glob(t, "testdata", "*", "*.onnx") {
		var opts []Option
		if strings.HasPrefix(stem(path), "fixed_") { // recorded at other sizes too
			opts = append(opts, FreeSizes())
		}
		t.Run(stem(path), func(t *testing.T) { requireAgreement(t, path, opts...) })
	}
}

// A wrong rounding rule would stay within one step too, but would miss by it far more often.
func TestSingleLayersRarelyMissByAStep(t *testing.T) {
	a := requireAgreement(t, fixture("quantized/integer_forms"))
	assert.Less(t, a.differ, a.values/200)
}

func TestPatternsBecomeOperations(t *testing.T) {
	const branches = "quantize conv* conv* lookup* lookup* mul* add* concat* avg_pool* global_avg_pool* flatten* " +
		"linear* linear* dequantize softmax quantize dequantize"
	for name, want := range map[string]string{
		"float/channels_last":              "transpose conv relu conv relu add concat global_avg_pool",
		"float/pytorch_gelus":              "gelu gelu_tanh",
		"float/pointwise":                  "silu hard_swish hard_swish hard_sigmoid tanh",
		"quantized/qdq_signed":             branches,
		"quantized/qlinear_signed":         branches,
		"quantized/qlinear_unsigned":       branches,
		"quantized/pytorch_converted":      "quantize conv* max_pool* conv* add* global_avg_pool* flatten* linear* dequantize",
		"quantized/pytorch_fake_quantized": "quantize conv* max_pool* conv* add* dequantize",
		"quantized/integer_forms": "conv* max_pool* dequantize conv* dequantize conv_transpose* dequantize affine* dequantize " +
			"affine* dequantize prelu* dequantize lookup* dequantize sub* dequantize mul* dequantize conv* concat* dequantize " +
			"pad* dequantize resize* dequantize quantize* dequantize dequantize conv_relu",
	} {
		assert.Contains(t, kinds(load(t, fixture(name))), want, name)
	}
	assert.NotContains(t, kinds(load(t, fixture("float/channels_last"))), "pad")
}

func TestUnsignedWeightsKeepTheirZeroPoints(t *testing.T) {
	weights := load(t, fixture("quantized/qlinear_unsigned")).Find("a").Inputs[graph.SlotWeight].Value
	assert.Equal(t, graph.I8, weights.DType)
	assert.Len(t, weights.Zeros, 3)
}

func TestNodesAreNamedByModulePath(t *testing.T) {
	g := load(t, fixture("float/pytorch_sizes"))
	for name, op := range map[string]graph.Op{
		"layer1.0.0": graph.Conv, "layer1.0.0.weight": graph.Param, "layer1.0.1": graph.BatchNorm,
		"layer1.0.1.running_var": graph.Param, "layer1.0.2": graph.SiLU, "gate": graph.AddMM, "gate.weight": graph.Param, "mul": graph.Mul,
	} {
		require.NotNil(t, g.Find(name), name)
		assert.Equal(t, op, g.Find(name).Op, name)
	}
}

func TestEqualParametersTrainApartAndSharedOnesTogether(t *testing.T) {
	d := newDraft(wire.F32, 1, 1, 4)
	w := d.store(wire.ArrayOf(wire.F32, []int{2}, 1, 1, 1))
	g := d.graph(t, d.op("Conv", d.op("Conv", d.op("Conv", "x", w), w), d.op("Identity", w)))
	weight := func(layer string) *graph.Node { return g.Find(layer).Inputs[graph.SlotWeight] }
	assert.Same(t, weight("Conv"), weight("Conv@2"))
	assert.True(t, weight("Conv").Trainable && weight("Conv@3").Trainable)
	weight("Conv").Value.Floats[0] = 5
	assert.Equal(t, []float32{2}, weight("Conv@3").Value.Floats)

	g = load(t, fixture("float/pytorch_sizes"))
	assert.NotSame(t, &g.Find("norm.weight").Value.Floats[0], &g.Find("layer1.0.1.weight").Value.Floats[0])
	assert.True(t, g.Find("norm.weight").Trainable)
	assert.False(t, g.Find("norm.running_mean").Trainable)
}

func TestSignedInputWithoutZeroPoint(t *testing.T) {
	d := newDraft(wire.I8, 2)
	y := d.op("Reshape", d.op("DequantizeLinear", "x", d.store(wire.Scalar(wire.F32, 0.5))), d.store(wire.IntVector(1, 2)))
	got := run(t, d.graph(t, y), tensors{"x": {Shape: []int{2}, Int8s: []int8{-4, 4}}})[y]
	assert.Equal(t, []float32{-2, 2}, got.Floats)
	assert.Equal(t, []int{1, 2}, got.Shape)
}

func TestOperandsOfOldOpsetsBroadcastAlongAnAxis(t *testing.T) {
	d := newDraft(wire.F32, 1, 2, 2)
	d.opset = 6
	y := d.Emit("y", "Mul", []string{"x", d.store(wire.FloatVector(10, 100))}, wire.IntAttribute("broadcast", 1), wire.IntAttribute("axis", 1))
	got := run(t, d.graph(t, y), tensors{"x": {Shape: []int{1, 2, 2}, Floats: []float32{1, 2, 3, 4}}})[y]
	assert.Equal(t, []float32{10, 20, 300, 400}, got.Floats)
}

func TestSumsThatCouldOverflowStayInFloat(t *testing.T) {
	d := newDraft(wire.U8, 1, 1)
	one := d.store(wire.Scalar(wire.F32, 1))
	weight, bias := d.store(wire.ArrayOf(wire.I8, []int{127}, 1, 1)), d.store(wire.ArrayOf(wire.I32, []int{1<<31 - 2}, 1))
	y := d.op("Gemm", d.op("DequantizeLinear", "x", one), d.op("DequantizeLinear", weight, one), d.op("DequantizeLinear", bias, one))
	got := run(t, d.graph(t, y), tensors{"x": {Shape: []int{1, 1}, Uint8s: []uint8{255}}})[y]
	assert.InEpsilon(t, float64(1<<31+255*127), got.Floats[0], 1e-6)
}

func TestAllUnsupportedOperatorsAreListed(t *testing.T) {
	d := newDraft(wire.F32, 1, 2)
	d.op("ReduceProd", d.store(wire.FloatVector(4))) // supported, being constant
	y := d.op("Mine", d.op("Det", d.op("ReduceProd", d.op("Relu", d.op("Det", "x")))))
	d.Model.Nodes[len(d.Model.Nodes)-1].Domain = new("org.example")
	_, err := Decode(d.bytes(t, y))
	unsupported, ok := errors.AsType[*UnsupportedError](err)
	require.True(t, ok, err)
	assert.Equal(t, map[string][]string{"Det": {"Det", "Det@2"}, "ReduceProd": {"ReduceProd@2"}, "org.example.Mine": {"Mine"}}, unsupported.Nodes)
	require.ErrorContains(t, err, "Det in Det, Det@2")
}

func TestTensorsInEveryEncoding(t *testing.T) {
	for _, c := range []struct {
		element wire.Element
		tensor  *pb.Tensor
	}{
		{wire.F32, &pb.Tensor{Floats: []float32{-2, 3}}},
		{wire.F64, &pb.Tensor{Doubles: []float64{-2, 3}}},
		{wire.F16, &pb.Tensor{Int32S: []int32{0xc000, 0x4200}}},
		{wire.BF16, &pb.Tensor{Raw: []byte{0, 0xc0, 0x40, 0x40}}},
		{wire.I4, &pb.Tensor{Raw: []byte{0x3e}}},
		{wire.I8, &pb.Tensor{Int32S: []int32{-2, 3}}},
		{wire.I16, &pb.Tensor{Int32S: []int32{-2, 3}}},
		{wire.I32, &pb.Tensor{Int32S: []int32{-2, 3}}},
		{wire.I64, &pb.Tensor{Int64S: []int64{-2, 3}}},
	} {
		c.tensor.Element, c.tensor.Dims = new(int32(c.element)), []int64{2}
		a, err := importer.Tensor(c.tensor)
		require.NoError(t, err, c.element)
		assert.Equal(t, []float32{-2, 3}, a.Floats(), c.element)
	}
}

func TestExternalDataComesOnlyFromBesideTheModel(t *testing.T) {
	outer := t.TempDir()
	folder, content := filepath.Join(outer, "model"), wire.FloatVector(9, 2, 3).Data
	require.NoError(t, os.Mkdir(folder, 0o700))
	for _, path := range []string{filepath.Join(folder, "weights"), filepath.Join(outer, "other")} {
		require.NoError(t, os.WriteFile(path, content, 0o600))
	}
	path := filepath.Join(folder, "model.onnx")
	loadFrom := func(location string, offset int) (*graph.Graph, error) {
		d := newDraft(wire.F32, 1, 2)
		y := d.op("Mul", "x", d.store(wire.FloatVector(0, 0)))
		stored := d.Model.Initializers[0]
		stored.Raw, stored.Location = nil, new(int32(1))
		stored.External = []*pb.Entry{{Key: new("location"), Value: &location}, {Key: new("offset"), Value: new(strconv.Itoa(offset))}}
		_, err := Decode(d.bytes(t, y))
		require.ErrorContains(t, err, "load the model from its path")
		require.NoError(t, os.WriteFile(path, d.bytes(t, y), 0o600))
		return Load(path)
	}

	g, err := loadFrom("weights", 4)
	require.NoError(t, err)
	assert.Equal(t, []float32{2, 3}, g.Outputs[0].Node.Inputs[1].Value.Floats)
	_, err = loadFrom("weights", 8)
	require.ErrorContains(t, err, "it needs 8 bytes")

	elsewhere := []string{"../other", filepath.Join(outer, "other"), "missing"}
	if os.Symlink(filepath.Join(outer, "other"), filepath.Join(folder, "link")) == nil {
		elsewhere = append(elsewhere, "link")
	}
	for _, location := range elsewhere {
		_, err = loadFrom(location, 0)
		require.ErrorContains(t, err, "must be in the model's folder", location)
	}
}

func TestOnReadIsToldOfEachExternalFileAndCanRefuseIt(t *testing.T) {
	folder, d := t.TempDir(), newDraft(wire.F32, 1, 2)
	path, first, second := filepath.Join(folder, "model.onnx"), filepath.Join(folder, "first"), filepath.Join(folder, "second")
	times := func(x, file string) string {
		require.NoError(t, os.WriteFile(file, wire.FloatVector(2, 3).Data, 0o600))
		y := d.op("Mul", x, d.store(wire.FloatVector(0, 0)))
		stored := d.Model.Initializers[len(d.Model.Initializers)-1]
		stored.Raw, stored.Location, stored.External = nil, new(int32(1)), []*pb.Entry{{Key: new("location"), Value: new(filepath.Base(file))}}
		return y
	}
	middle := times("x", first)
	require.NoError(t, os.WriteFile(path, d.bytes(t, times(times(middle, second), second)), 0o600))
	// A cut reads the first file only to learn a shape.
	for _, cut := range []Option{Inputs(), Inputs(middle)} {
		var told []string
		load(t, path, cut, OnRead(func(file string) error { told = append(told, file); return nil }))
		assert.Equal(t, []string{first, second}, told)

		told = nil
		refusal := errors.New("it is the output")
		_, err := Load(path, cut, OnRead(func(file string) error { told = append(told, file); return refusal }))
		require.ErrorIs(t, err, refusal)
		assert.Equal(t, []string{first}, told)
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	whole, err := os.ReadFile(fixture("float/matrices"))
	require.NoError(t, err)
	drafted := func(build func(d *draft) string) []byte {
		d := newDraft(wire.F32, 1, 2)
		return d.bytes(t, build(d))
	}
	for _, c := range []struct {
		cause string
		data  []byte
	}{
		{"not an ONNX model", nil},
		{"not an ONNX model", []byte("<html>Not found</html>")},
		{"cut short", whole[:len(whole)/2]},
		{"protobuf fields", slices.Repeat([]byte{8<<3 | 2, 0}, 1<<21+1)},
		{"opset 5", drafted(func(d *draft) string { d.opset = 5; return "x" })},
		{`"z" is not defined`, drafted(func(d *draft) string { return d.op("Relu", "z") })},
		{"needs 2 inputs", drafted(func(d *draft) string { return d.op("Conv", "x") })},
		{"do not broadcast", drafted(func(d *draft) string { return d.op("Add", "x", d.store(wire.FloatVector(1, 2, 3))) })},
		{"needs 4000000000 bytes, but the file holds 4", drafted(func(d *draft) string {
			return d.op("Add", "x", d.store(wire.ArrayOf(wire.F32, []int{1}, 1e9)))
		})},
		{"limit of 2147483647 elements", drafted(func(d *draft) string { return d.op("ConstantOfShape", d.store(wire.IntVector(1<<30, 1<<30))) })},
		{"limit of 256 MiB", drafted(func(d *draft) string { return d.op("ConstantOfShape", d.store(wire.IntVector(1<<28))) })},
		{"do not divide axis 0", drafted(func(d *draft) string { return d.op("Split", "x", d.store(wire.IntVector(2))) })},
		{"evaluation mode", drafted(func(d *draft) string { return d.op("Dropout", "x", "", d.store(wire.Scalar(wire.U8, 1))) })},
		{"scale 0 is not", drafted(func(d *draft) string { return d.op("QuantizeLinear", "x", d.store(wire.Scalar(wire.F32, 0))) })},
		{"with a scale for each channel", drafted(func(d *draft) string { return d.op("QuantizeLinear", "x", d.store(wire.FloatVector(1, 2))) })},
	} {
		path := filepath.Join(t.TempDir(), "bad.onnx")
		require.NoError(t, os.WriteFile(path, c.data, 0o600))
		_, err := Load(path)
		require.ErrorContains(t, err, path)
		require.ErrorContains(t, err, c.cause)
	}
}
