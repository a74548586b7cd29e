package qat_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit/reference"
	"github.com/qatkit/qatkit/train"
)

func tokenIDs(seed uint64, vocabulary int, shape ...int) *tensor.Dense {
	random, ids := rand.New(rand.NewPCG(seed, 0)), make([]float32, graph.Elements(shape))
	for i := range ids {
		ids[i] = float32(random.IntN(vocabulary))
	}
	return dense(ids, shape...)
}

// languageModel scores every token as the one after three others.
func languageModel(vocabulary, width int, tied bool) nn.Module {
	table, head := nn.Embedding(vocabulary, width, nn.PaddingIndex(0)), nn.Linear(width, vocabulary)
	if tied {
		head.Weight = table.Weight
	}
	return initialized(nn.Sequential(nn.Named("table", table), nn.Flatten(), nn.Linear(3*width, width), nn.Tanh(), nn.Named("head", head)))
}

// copying asks for the first token again.
func copying(count, vocabulary int) data.Set {
	x, y := tokenIDs(1, vocabulary, count, 3), make([]int, count)
	for i := range y {
		y[i] = int(x.Float32s()[3*i])
	}
	return must(data.FromTensors(x, dense(y, count)))
}

func unlabelled(count, vocabulary int) data.Set {
	return must(data.FromTensors(tokenIDs(1, vocabulary, count, 3), nil))
}

func tables(m *qat.Model, rows int) (found []*graph.Tensor) {
	for _, n := range m.Graph().Nodes {
		if n.Value != nil && len(n.Value.Shape) == 2 && n.Value.Shape[0] == rows {
			found = append(found, n.Value)
		}
	}
	return found
}

func TestEmbeddingsKeepTheirBits(t *testing.T) {
	set, unseen := copying(64, 40), tokenIDs(2, 40, 9, 3)
	for name, options := range map[string][]qat.Option{
		"8 bits": nil, "3 bits": {qat.Config(prepare.Config{EdgeBits: 3}), qat.WeightBits(3)}, "a size": {qat.MaxSize(1900)}, "powers of two": {qat.Target(prepare.PowerOfTwo)},
		"one scale": {qat.Config(prepare.Config{Weights: prepare.Quantizer{PerChannel: new(false)}})},
	} {
		for _, tied := range []bool{false, true} {
			m := must(qat.Prepare(languageModel(40, 12, tied), options...))
			require.NoError(t, qat.Calibrate(t.Context(), m, unlabelled(64, 40), qat.Promote(false)), name)
			require.NoError(t, qat.Train(t.Context(), m, set, qat.KeepLast(), qat.Batch(16), qat.Rate(0.01)), name)
			converted := must(qat.Convert(m, qat.Force()))
			require.Len(t, tables(converted, 40), map[bool]int{false: 2, true: 1}[tied], name)
			for _, table := range tables(converted, 40) {
				require.Equal(t, graph.I8, table.DType, name)
			}
			want := bits(must(must(train.New(m.Graph(), train.Options{})).Forward(train.Only(unseen))).Only().Float32s())
			plain := must(reference.Run(converted.Graph(), map[string]reference.Value{"x": reference.Of(unseen.Float32s(), 9, 3)}))
			assert.Equal(t, want, bits(plain[converted.Graph().Outputs[0].Name].Floats()), name)
			for _, served := range []*infer.Model{must(infer.FromBytes(file(converted))), must(infer.New(must(onnx.Decode(must(onnx.Encode(converted.Graph()))))))} {
				assert.Equal(t, want, bits(must(served.Run(infer.Tensor{Shape: []int{9, 3}, Floats: unseen.Float32s()})).Floats), name)
			}
		}
	}
}

// The gradient of a table is that of the float model, since rounding passes it straight through.
func TestATableGetsTheGradientsOfItsLookups(t *testing.T) {
	for _, shape := range [][]int{{7}, {3, 4}, {2, 3, 4}} {
		module := initialized(nn.Sequential(nn.Embedding(6, 5, nn.PaddingIndex(2))))
		x, y := tokenIDs(1, 6, shape...), noise(2, append(shape, 5)...)
		var outputs, gradients [][]float32
		for _, g := range []*graph.Graph{must(nn.Trace(module)), must(qat.Prepare(module)).Graph()} {
			trainer := must(train.New(g, train.Options{Loss: train.MeanSquaredError()}))
			must(trainer.Backward(train.Only(x), train.Only(y)))
			outputs, gradients = append(outputs, trainer.Outputs().Only().Float32s()), append(gradients, must(trainer.Gradient("0.weight")).Float32s())
		}
		assert.InDelta(t, 48, decibels(outputs[0], outputs[1]), 8, shape)
		assert.Greater(t, decibels(gradients[0], gradients[1]), 40.0, shape)
		assert.Equal(t, make([]float32, 5), gradients[1][10:15], "the padding row")
	}
}

func TestATiedTableLearnsAndStaysOne(t *testing.T) { // case 110
	set, m := copying(512, 20), must(qat.Prepare(languageModel(20, 16, true)))
	require.NoError(t, qat.Train(t.Context(), m, set, qat.Epochs(20), qat.Rate(0.02), qat.KeepLast()))
	assert.Greater(t, must(qat.Evaluate(t.Context(), m, set)).Accuracy(), 0.9)
	assert.Len(t, tables(m, 20), 1)

	float := must(nn.Trace(languageModel(2000, 32, true)))
	float.Inputs()[0].Dims = []int{1, 3}
	exported := must(onnx.Encode(float))
	float.Find("head").Inputs[graph.SlotWeight].Inputs[0] = float.Add(&graph.Node{Name: "copy", Op: graph.Param, Value: float.Find("table.weight").Value})
	lowering.Sort(float)
	for _, content := range [][]byte{exported, must(onnx.Encode(float))} { // PyTorch exports both forms
		m = must(qat.Prepare(must(onnx.Decode(content))))
		require.NoError(t, qat.Calibrate(t.Context(), m, unlabelled(64, 2000)))
		assert.Len(t, tables(m, 2000), 1)
		assert.Less(t, len(file(must(qat.Convert(m)))), len(exported)*3/10)

		unrounded := must(lowering.Unround(m.Graph(), []string{"head"}))
		left := tables(must(qat.Convert(unrounded)), 2000)
		require.Len(t, left, 1)
		assert.Equal(t, graph.F32, left[0].DType)
	}
}

func TestARecommenderShrinksWithItsTable(t *testing.T) { // case 111
	module, set := initialized(nn.Sequential(nn.Embedding(3000, 64), nn.Flatten(), nn.Linear(128, 1))), must(data.FromTensors(tokenIDs(1, 3000, 256, 2), nil))
	whole := len(file(must(qat.Convert(module))))
	for _, c := range []struct {
		option         qat.Option
		smaller, least float64
	}{{qat.Option{}, 3.8, 35}, {qat.WeightBits(4), 8, 17}, {qat.MaxSize(int64(whole / 6)), 6.05, 24}, {qat.Config(prepare.Config{Layers: []prepare.Rule{{Type: "embedding", Float: new(true)}}}), 1, 35}} {
		m := must(qat.Prepare(module, c.option))
		require.NoError(t, qat.Calibrate(t.Context(), m, set))
		converted, unseen := must(qat.Convert(m)), tokenIDs(2, 3000, 256, 2)
		assert.InEpsilon(t, c.smaller, float64(whole)/float64(len(file(converted))), 0.04, len(file(converted)))
		assert.Greater(t, decibels(must(nn.Run(module, unseen))[0].Float32s(), must(converted.Run(t.Context(), unseen)).Float32s()), c.least)
	}
}

func TestASmallTableKeepsEightBits(t *testing.T) {
	for rows, width := range map[int]int{40: 8, 60: 4} {
		m := must(qat.Prepare(initialized(nn.Sequential(nn.Embedding(rows, 2), nn.Flatten(), nn.Linear(2, 640))), qat.WeightBits(4)))
		assert.Equal(t, width, m.Graph().Find("0.weight.observer").Observer.Bits)
	}
}

func TestASizeGivesFrequentTokensFinerSteps(t *testing.T) {
	ids := tokenIDs(1, 500, 128, 3)
	for i := 0; i < ids.Size(); i += 3 {
		ids.Float32s()[i] = 7
	}
	m := must(qat.Prepare(languageModel(500, 16, false), qat.MaxSize(12000)))
	require.NoError(t, qat.Calibrate(t.Context(), m, must(data.FromTensors(ids, nil))))
	scales := tables(must(qat.Convert(m, qat.Force())), 500)[0].Scales
	assert.Less(t, 3*scales[7], slices.Sorted(slices.Values(scales))[250])
}

func TestTheMultiplicationsOfARecurrentLayerCount(t *testing.T) { // case 113
	g := must(qat.Convert(initialized(nn.Sequential(nn.GRU(5, 8))))).Graph()
	var macs int64
	for _, l := range must(must(engine.New(g, engine.Options{})).Layers(map[string][]int{"x": {2, 10, 5}})) {
		macs += l.MACs
	}
	assert.EqualValues(t, 2*10*3*8*(5+8), macs)
}
