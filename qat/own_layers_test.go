package qat_test

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
	"github.com/qatkit/qatkit/train"
)

// ownLayer is a module of a user's own, with a parameter of (4, 6).
type ownLayer struct {
	W           *nn.Parameter
	First, Last *nn.Layer
	forward     func(m *ownLayer, x *nn.Value) *nn.Value
}

func (m *ownLayer) Forward(x *nn.Value) *nn.Value { return m.forward(m, x) }

func newOwnLayer(t *testing.T, forward func(m *ownLayer, x *nn.Value) *nn.Value) *ownLayer {
	m := &ownLayer{nn.Linear(6, 4).Weight, nn.Linear(4, 4), nn.Linear(6, 2), forward}
	require.NoError(t, nn.Initialize(m, 1))
	return m
}

func sines(shape ...int) *tensor.Dense {
	values := make([]float32, graph.Elements(shape))
	for i := range values {
		values[i] = float32(math.Sin(float64(i * i)))
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

func runOwn(t *testing.T, m *qat.Model, x *tensor.Dense) []float32 {
	y, err := m.Run(t.Context(), x)
	require.NoError(t, err)
	return y.Float32s()
}

func requireExports(t *testing.T, m *qat.Model, x *tensor.Dense) {
	path := filepath.Join(t.TempDir(), "model.onnx")
	require.NoError(t, m.Export(path))
	back, err := qat.Load(path)
	require.NoError(t, err)
	testkit.Close(t, runOwn(t, m, x), runOwn(t, back, x), 1e-5)
}

// ship takes a module through every stage, each of which must agree with the one before. It gives the converted model.
func ship(t *testing.T, m *ownLayer, x *tensor.Dense, within float64) *qat.Model {
	eager, err := nn.Run(m, x)
	require.NoError(t, err)
	set, err := data.FromTensors(x, eager[0])
	require.NoError(t, err)
	float, err := qat.Trace(m, nn.Input("x", x.Shape()...))
	require.NoError(t, err)
	testkit.Close(t, eager[0].Float32s(), runOwn(t, float, x), 1e-5)
	requireExports(t, float, x)

	prepared, err := qat.Prepare(float)
	require.NoError(t, err)
	require.NoError(t, qat.Calibrate(t.Context(), prepared, set, qat.Promote(false)))
	require.NoError(t, qat.Train(t.Context(), prepared, set, qat.Epochs(2), qat.Loss(train.MeanSquaredError()), qat.KeepLast()))
	converted, err := qat.Convert(prepared)
	require.NoError(t, err)
	served, err := converted.Compile()
	require.NoError(t, err)
	y, err := served.Run(infer.Tensor{Shape: x.Shape(), Floats: x.Float32s()})
	require.NoError(t, err)
	require.Equal(t, runOwn(t, prepared, x), y.Floats)
	testkit.Close(t, eager[0].Float32s(), y.Floats, within)
	requireExports(t, converted, x)

	require.NoError(t, qat.Train(t.Context(), float, set, qat.Epochs(1), qat.Loss(train.MeanSquaredError()), qat.KeepLast()))
	return converted
}

func TestAProductWithAParameterIsAQuantizedLayer(t *testing.T) {
	right := func(m *ownLayer, x *nn.Value) *nn.Value { return x.MatMul(m.W.Value()) }
	for name, c := range map[string]struct {
		forward   func(m *ownLayer, x *nn.Value) *nn.Value
		shape     []int
		quantized int
	}{
		"between layers": {func(m *ownLayer, x *nn.Value) *nn.Value { return right(m, x.Apply(m.First)).ReLU().Apply(m.Last) }, []int{32, 4}, 3},
		"also an addend": {func(m *ownLayer, x *nn.Value) *nn.Value { return right(m, x).Add(m.W.Value()) }, []int{32, 4, 4}, 1},
		"four axes":      {right, []int{32, 2, 3, 4}, 1},
		"transposed":     {func(m *ownLayer, x *nn.Value) *nn.Value { return x.MatMul(m.W.Value().Transpose(1, 0)) }, []int{32, 3, 6}, 1},
		"on the left":    {func(m *ownLayer, x *nn.Value) *nn.Value { return m.W.Value().MatMul(x) }, []int{32, 2, 6, 3}, 1},
		"both":           {func(m *ownLayer, x *nn.Value) *nn.Value { return m.W.Value().Transpose(1, 0).MatMul(right(m, x)) }, []int{32, 4, 4}, 2},
		"tied, turned":   {func(m *ownLayer, x *nn.Value) *nn.Value { return x.Apply(m.Last).MatMul(m.Last.Weight.Value()) }, []int{32, 6}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			g := ship(t, newOwnLayer(t, c.forward), sines(c.shape...), 0.03).Graph()
			assert.Len(t, slices.DeleteFunc(slices.Clone(g.Nodes), func(n *graph.Node) bool { return !lowering.Quantized(n) }), c.quantized)
		})
	}
}

func TestAProductOfUnknownRankStillTakesAnyRank(t *testing.T) {
	m, err := qat.Trace(nn.Sequential(nn.Embedding(2, 4), newOwnLayer(t, func(m *ownLayer, x *nn.Value) *nn.Value {
		return x.ReLU().MatMul(m.W.Value())
	})))
	require.NoError(t, err)
	assert.Len(t, runOwn(t, m, tensor.New(tensor.WithShape(3), tensor.WithBacking([]float32{0, 1, 0}))), 3*6)
}

// straightThrough rounds to sixteenths, with the gradient 1.
func straightThrough(v *nn.Value, round func(*nn.Value) *nn.Value) *nn.Value {
	step := nn.Scalar(1.0 / 16)
	return v.Add(round(v.Div(step)).Mul(step).Sub(v).Detach())
}

func TestAStraightThroughQuantizerShips(t *testing.T) {
	ship(t, newOwnLayer(t, func(m *ownLayer, x *nn.Value) *nn.Value {
		return straightThrough(x.Apply(m.First), (*nn.Value).Floor).MatMul(straightThrough(m.W.Value(), (*nn.Value).Round)).Apply(m.Last)
	}), sines(32, 4), 0.04)
}

func TestRoundAndFloor(t *testing.T) {
	x := nn.FromTensor(tensor.New(tensor.WithBacking([]float32{-0.75, 1.5, 2.5})))
	y, err := nn.Concat(0, x.Round(), x.Floor(), x.Detach()).Tensor()
	require.NoError(t, err)
	assert.Equal(t, []float32{-1, 2, 2, -1, 1, 2, -0.75, 1.5, 2.5}, y.Float32s())
}

func TestWeightsLearnThroughARoundingOnlyWithDetach(t *testing.T) {
	x := sines(64, 4)
	target, err := nn.FromTensor(x).MatMul(nn.Constant(sines(4, 6)).Round()).Tensor()
	require.NoError(t, err)
	set, err := data.FromTensors(x, target)
	require.NoError(t, err)
	learned := func(weights func(w *nn.Value) *nn.Value) []float32 {
		m := newOwnLayer(t, func(m *ownLayer, x *nn.Value) *nn.Value { return x.Apply(m.First).MatMul(weights(m.W.Value())) })
		require.NoError(t, qat.Train(t.Context(), m, set, qat.Epochs(5), qat.Rate(0.01), qat.Optimizer(train.SGD(0)), qat.Loss(train.MeanSquaredError()), qat.KeepLast()))
		return m.W.Tensor().Float32s()
	}
	start := newOwnLayer(t, nil).W.Tensor().Float32s()
	assert.Equal(t, start, learned((*nn.Value).Detach))
	assert.Equal(t, start, learned((*nn.Value).Round))
	assert.NotEqual(t, start, learned(func(w *nn.Value) *nn.Value { return straightThrough(w, (*nn.Value).Round) }))
}
