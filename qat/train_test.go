package qat_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/train"
)

func TestTrainGivesItsHistoryAndCallsBack(t *testing.T) {
	var history train.Result
	var log strings.Builder
	calls := 0
	require.NoError(t, qat.Train(t.Context(), barModule(), barSet(32), qat.Epochs(3), qat.Batch(16), qat.Validation(barSet(9)), qat.Metric(train.ByLoss),
		qat.Patience(3), qat.Rate(0.03), qat.History(&history), qat.Callback(func(train.Progress) { calls++ }), qat.Progress(&log)))
	require.Equal(t, 6+3, calls)
	require.Len(t, history.Losses, 3)
	require.Less(t, history.End.Loss, history.Start.Loss)
	require.Regexp(t, `(?s)^loss: cross-entropy for "y"\nrate: 0.03\nfreezing: none\n.*the start has loss`, log.String())
}

func TestCallsThatWouldDoNothingSaySo(t *testing.T) {
	require.ErrorContains(t, qat.Train(t.Context(), barModule(), barSet(8), qat.Epochs(0)), "qat.Epochs(0)")

	path := filepath.Join(t.TempDir(), "model.onnx")
	require.NoError(t, must(qat.Trace(barModule(), nn.Input("x", 1, 1, 6, 6))).Export(path))
	imported := must(qat.Load(path))
	require.NoError(t, nn.Freeze(imported))
	require.ErrorContains(t, qat.Train(t.Context(), imported, barSet(8)), "no trainable parameter")

	require.Error(t, (&graph.Observer{Bits: 8}).Params().Validate())
}

type namedSet struct{ data.Set }

func (s namedSet) Fields() []data.Field {
	x, y := s.Set.Fields()[0], s.Set.Fields()[1]
	y.Classes = []string{"top", "middle", "bottom"}
	return []data.Field{x, y}
}

func TestAModuleKeepsTheClassesAndTheShapeOfItsData(t *testing.T) {
	body := barModule()
	require.NoError(t, qat.Train(t.Context(), body, namedSet{barSet(8)}))
	g := must(qat.Convert(body)).Graph()
	require.Equal(t, []string{"top", "middle", "bottom"}, must(preprocess.Classes(g)))
	require.Equal(t, []int{1, 1, 6, 6}, g.Inputs()[0].Dims)
	require.Empty(t, must(qat.Trace(nn.Sequential(body, nn.Linear(3, 2)))).Graph().Meta, "a new head has other classes")
}

type layerScale struct {
	First, Last  nn.Module
	Gamma, Boxes *nn.Parameter
}

func (m *layerScale) Forward(x *nn.Value) *nn.Value {
	x = x.Apply(m.First, nn.Tanh()).Mul(m.Gamma.Value())
	return x.Apply(m.Last, nn.Sigmoid()).Mul(m.Boxes.Value())
}

func TestALayerScaleOfAnONNXFileTrainsUnderItsName(t *testing.T) {
	module := initialized(&layerScale{nn.Conv2d(1, 4, 3), nn.Conv2d(4, 2, 4), nn.NewParameter(noise(1, 4, 1, 1)), nn.NewParameter(noise(2, 2, 1, 1))})
	path := filepath.Join(t.TempDir(), "model.onnx")
	require.NoError(t, must(qat.Trace(module, nn.Input("x", 1, 1, 6, 6))).Export(path))
	m := must(qat.Prepare(must(qat.Load(path))))
	require.NoError(t, qat.Train(t.Context(), m, must(data.FromTensors(noise(3, 8, 1, 6, 6), noise(4, 8, 2, 1, 1)))))
	require.NotEqual(t, module.Gamma.Tensor().Float32s(), m.Graph().Find("gamma").Value.Floats)
	require.Equal(t, module.Boxes.Tensor().Float32s(), m.Graph().Outputs[0].Node.Inputs[1].Value.Floats, "what decodes an output stays")
}
