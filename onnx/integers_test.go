package onnx

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant/function"
	"github.com/qatkit/qatkit/testkit"
)

// requireExact holds every output to the integers that are stored in the model.
func requireExact(t *testing.T, g *graph.Graph, recorded recording) {
	t.Helper()
	exact := func(x engine.Tensor) (values []int64) {
		for _, v := range numbers(engine.Tensor{Uint8s: x.Uint8s, Int8s: x.Int8s}) {
			values = append(values, int64(v))
		}
		return append(values, x.Int64s...)
	}
	got := run(t, g, recorded.in)
	require.Len(t, got, len(recorded.out))
	for name, want := range recorded.out {
		require.NotEmpty(t, exact(want))
		assert.Equal(t, want.Shape, got[name].Shape, name)
		assert.Equal(t, exact(want), exact(got[name]), name)
	}
}

func exactModels(t *testing.T) []string { return glob(t, "testdata", "integers", "exact", "*.onnx") }

func TestIntegersAreExactInTheEngineTheFileAndExports(t *testing.T) {
	for _, path := range exactModels(t) {
		t.Run(stem(path), func(t *testing.T) {
			g, recorded := load(t, path), recordings(t, path)[0]
			requireExact(t, g, recorded)

			content, err := modelfile.Encode(g)
			require.NoError(t, err)
			saved, err := modelfile.Decode(content)
			require.NoError(t, err)
			requireExact(t, saved, recorded)
			requireExact(t, requireRoundTrip(t, g, recorded.in), recorded)
		})
	}
}

func TestExportedIntegersAreExactInONNXRuntime(t *testing.T) {
	testkit.Setting(t, "QAT_PYTHON")
	var paths []string
	for _, path := range exactModels(t) {
		if !strings.HasPrefix(stem(path), "uint64") { // for which it has few kernels
			paths = append(paths, filepath.Join(t.TempDir(), filepath.Base(path)))
			require.NoError(t, Save(paths[len(paths)-1], load(t, path)))
		}
	}
	for i, recorded := range record(t, true, paths...) {
		t.Run(stem(paths[i]), func(t *testing.T) { requireExact(t, load(t, paths[i]), recordings(t, recorded+".onnx")[0]) })
	}
}

func model(t *testing.T, g *graph.Graph) *infer.Model {
	t.Helper()
	g, err := convert.Graph(g, convert.Options{})
	require.NoError(t, err)
	m, err := infer.New(g)
	require.NoError(t, err)
	return m
}

func TestAnIntegerPortTakesEitherSliceAndGivesBoth(t *testing.T) {
	d := newDraft(wire.I32, 1, 2)
	m := model(t, d.graph(t, d.op("Add", "x", "x")))
	assert.Equal(t, graph.I32, m.Inputs()[0].Whole)
	shape := []int{1, 2}
	want := infer.Tensor{Shape: shape, Int64s: []int64{-6, 1<<25 - 2}, Floats: []float32{-6, 1<<25 - 2}}
	for _, x := range []infer.Tensor{{Shape: shape, Floats: []float32{-3, 1<<24 - 1}}, {Shape: shape, Int64s: []int64{-3, 1<<24 - 1}}} {
		y, err := m.Run(x)
		require.NoError(t, err)
		assert.Equal(t, want, y)
		assert.Zero(t, testing.AllocsPerRun(5, func() { _ = m.RunInto(context.Background(), &y, x) }))
	}
	y, err := m.Run(want)
	require.NoError(t, err)
	assert.Equal(t, []int64{-12, 1<<26 - 4}, y.Int64s)

	for cause, x := range map[string]infer.Tensor{
		"exact as floats only below": {Floats: []float32{0, 1<<24 + 1}},
		"index 1 is 0.5":             {Floats: []float32{0, 0.5}},
		"of type int32":              {Int64s: []int64{0, 1 << 31}},
		"differ at index 1":          {Int64s: []int64{0, 1}, Floats: []float32{0, 2}},
		"put the values in Int64s":   {Uint8s: []uint8{0, 1}},
	} {
		x.Shape = shape
		_, err := m.Run(x)
		assert.ErrorContains(t, err, cause)
	}
}

func TestAnIntegerDivisorOfZeroIsAnError(t *testing.T) {
	for _, operator := range []string{"Div", "Mod"} {
		d := newDraft(wire.I64, 1, 2)
		_, err := model(t, d.graph(t, d.op(operator, "x", "x"))).Run(infer.Tensor{Shape: []int{1, 2}, Int64s: []int64{4, 0}})
		assert.ErrorIs(t, err, function.ErrDivision)

		zero := d.store(wire.IntVector(0))
		_, err = Decode(d.bytes(t, d.op(operator, zero, zero)))
		assert.ErrorIs(t, err, function.ErrDivision)
	}
}

func TestAValueForAnInputWithADefaultIsUsedOrRefused(t *testing.T) {
	d := newDraft(wire.F32, 1, 2)
	shift := d.store(wire.ArrayOf(wire.F32, []float32{1, 1}, 1, 2))
	d.Model.Inputs = append(d.Model.Inputs, &pb.Value{Name: &shift, Type: d.Model.Inputs[0].Type})
	y := d.op("Add", "x", shift)
	x := infer.Tensor{Shape: []int{1, 2}, Floats: []float32{10, 20}}
	both := map[string]infer.Tensor{"x": x, shift: x}

	m := model(t, d.graph(t, y))
	got, err := m.RunNamed(t.Context(), map[string]infer.Tensor{"x": x, "other": x})
	require.NoError(t, err)
	assert.Equal(t, []float32{11, 21}, got[y].Floats)
	_, err = m.RunNamed(t.Context(), both)
	assert.ErrorContains(t, err, "--onnx-shape "+shift)

	got, err = model(t, d.graph(t, y, InputShape(shift, 1, 2))).RunNamed(t.Context(), both)
	require.NoError(t, err)
	assert.Equal(t, []float32{20, 40}, got[y].Floats)
}
