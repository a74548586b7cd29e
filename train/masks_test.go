package train_test

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/train"
)

// encoderReference is what testdata/encoders.py records of a model.
type encoderReference struct {
	Loss, Norm float64
	Table      []float32
}

var minusInfinity = float32(math.Inf(-1))

// paddedTokens gives the batch of that script, in which 0 is padding.
func paddedTokens() *tensor.Dense { return dense([]int{3, 1, 4, 2, 5, 2, 0, 0, 1, 5, 3, 0}, 3, 4) }

// eachEncoder runs a test on every model of that script.
func eachEncoder(t *testing.T, test func(t *testing.T, g *graph.Graph, want encoderReference)) {
	var references map[string]encoderReference
	readJSON(t, "encoders.json", &references)
	require.NotEmpty(t, references)
	for name, want := range references {
		t.Run(name, func(t *testing.T) {
			g := must(onnx.Decode(must(os.ReadFile(filepath.Join("testdata", "encoders", name+".onnx")))))
			require.True(t, slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool {
				return n.Op == graph.Param && slices.Contains(n.Value.Floats, minusInfinity)
			}), "it has no mask")
			test(t, g, want)
		})
	}
}

func firstOf(g *graph.Graph, op graph.Op) *graph.Node {
	return g.Nodes[slices.IndexFunc(g.Nodes, func(n *graph.Node) bool { return n.Op == op })]
}

func tableOf(g *graph.Graph) *graph.Node {
	if g.Stage == graph.Float {
		return firstOf(g, graph.Take).Inputs[0]
	}
	table, _ := lowering.Weights(firstOf(g, graph.Embedding))
	return table
}

func calibratedEncoder(t *testing.T, g *graph.Graph) *graph.Graph {
	prepared := must(qat.Prepare(g))
	require.NoError(t, qat.Calibrate(t.Context(), prepared, must(data.FromTensors(paddedTokens(), nil)), qat.Promote(false)))
	return prepared.Graph()
}

func TestMaskedEncodersHavePyTorchsGradients(t *testing.T) {
	eachEncoder(t, func(t *testing.T, float *graph.Graph, want encoderReference) {
		for g, share := range map[*graph.Graph]float64{float: 1e-4, calibratedEncoder(t, float): 0.05} {
			tr := trainer(g, train.Options{Rate: 1e-3})
			require.InEpsilon(t, want.Loss, must(tr.Backward(train.Only(paddedTokens()), train.Only(waveTensor(1, 3, 2)))), share, g.Stage)
			requireClose(t, want.Table, must(tr.Gradient(tableOf(g).Name)).Float32s(), share, string(g.Stage))
			norm := 0.0
			for _, n := range g.Nodes {
				if n.Trainable {
					for _, gradient := range must(tr.Gradient(n.Name)).Float32s() {
						norm = math.Hypot(norm, float64(gradient))
					}
				}
			}
			require.InEpsilon(t, want.Norm, norm, share, g.Stage)
		}
	})
}

func TestMaskedEncodersTrainSaveAndConvert(t *testing.T) {
	x, target := train.Only(paddedTokens()), train.Only(waveTensor(1, 3, 2))
	eachEncoder(t, func(t *testing.T, float *graph.Graph, want encoderReference) {
		for _, g := range []*graph.Graph{calibratedEncoder(t, float), float} {
			options, path := train.Options{Rate: 0.01}, filepath.Join(t.TempDir(), "checkpoint")
			tr := trainer(g, options)
			for range 20 {
				must(tr.Step(x, target))
			}
			require.NoError(t, tr.Save(path))
			loaded := must(train.Load(path, options))
			require.Less(t, must(tr.Step(x, target)), 0.8*want.Loss)
			must(loaded.Step(x, target))
			require.Equal(t, state(tr), state(loaded))

			converted := must(qat.Convert(must(modelfile.Decode(state(tr)))))
			require.NoError(t, converted.Save(path))
			share := map[graph.Stage]float64{graph.Float: 1e-5, graph.Prepared: 0}[g.Stage]
			served := must(must(qat.Load(path)).Run(t.Context(), paddedTokens()))
			requireClose(t, must(tr.Forward(x)).Only().Float32s(), served.Float32s(), share, string(g.Stage))
		}
	})
}

func TestARunOfAMaskedEncoderResumes(t *testing.T) {
	set, options := must(data.FromTensors(paddedTokens(), waveTensor(1, 3, 2))), train.Options{Rate: 0.01}
	eachEncoder(t, func(t *testing.T, float *graph.Graph, _ encoderReference) {
		g, loop := calibratedEncoder(t, float), train.Loop{Epochs: 4, Batch: 3}
		unbroken := trainer(g.Clone(), options)
		must(unbroken.Run(t.Context(), set, loop))

		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		loop.Checkpoint, loop.Progress = filepath.Join(t.TempDir(), "checkpoint"), func(train.Progress) { stop() }
		_, err := trainer(g.Clone(), options).Run(ctx, set, loop)
		require.ErrorIs(t, err, context.Canceled)
		require.FileExists(t, loop.Checkpoint)
		resumed := trainer(g.Clone(), options)
		loop.Resume, loop.Progress = true, nil
		must(resumed.Run(t.Context(), set, loop))
		require.Equal(t, state(unbroken), state(resumed))
	})
}

// pooling weighs the positions of a sequence by the scores of a layer, to which it adds a mask that is an input.
type pooling struct{ Score, Head nn.Module }

func (m *pooling) Forward(x, mask *nn.Value) *nn.Value {
	return x.Mul(x.Apply(m.Score).Add(mask).Apply(nn.Softmax(-1))).Sum(false, 2).Apply(m.Head)
}

func TestAMaskThatIsAnInputHidesItsPositions(t *testing.T) {
	module := &pooling{nn.Conv1d(3, 1, 1), nn.Linear(3, 2)}
	require.NoError(t, nn.Initialize(module, 1))
	float := must(nn.Trace(module, nn.Input("x", 2, 3, 4), nn.Input("mask", 2, 1, 4)))
	x, mask := waveTensor(0, 2, 3, 4), dense([]float32{0, 0, 0, minusInfinity, 0, 0, 0, minusInfinity}, 2, 1, 4)
	var short []float32
	for row := range slices.Chunk(x.Float32s(), 4) {
		row[3] /= 8 // so that it widens no range
		short = append(short, row[:3]...)
	}
	gradient := func(g *graph.Graph, x, mask *tensor.Dense) []float32 {
		tr := trainer(g, train.Options{Rate: 0.01})
		must(tr.Backward(train.Tensors{"x": x, "mask": mask}, train.Only(waveTensor(1, 2, 2))))
		return must(tr.Gradient("score.weight")).Float32s()
	}
	for _, g := range []*graph.Graph{float, must(qat.Prepare(float)).Graph()} {
		want := gradient(g.Clone(), dense(short, 2, 3, 3), dense(make([]float32, 6), 2, 1, 3))
		requireClose(t, want, gradient(g.Clone(), x, mask), 1e-5, string(g.Stage))
	}
}

func TestAMaskIsNotBlamedForAnotherFault(t *testing.T) {
	x, nan := train.Only(paddedTokens()), float32(math.NaN())
	eachEncoder(t, func(t *testing.T, float *graph.Graph, _ encoderReference) {
		_, err := trainer(float, train.Options{Rate: 0.01}).Backward(x, train.Only(dense([]float32{0, 0, 0, 0, 0, nan}, 3, 2)))
		require.ErrorContains(t, err, "in the loss or the target")

		g := float.Clone()
		root := then(then(then(g, graph.Mul, graph.Attrs{}, param(g, "gain", []float32{0}, 1)), graph.Log, graph.Attrs{}), graph.Sqrt, graph.Attrs{})
		_, err = trainer(root, train.Options{Rate: 0.01}).Backward(x, train.Only(waveTensor(1, 3, 2)))
		require.ErrorContains(t, err, `the first bad layer is node "log"`)
	})
}

func TestTheCauseOfANaNInAMaskedSoftmaxIsNamed(t *testing.T) {
	for blamed, c := range map[string]struct{ scores, mask []float32 }{
		"exp":     {[]float32{100, 0}, []float32{0, minusInfinity}},
		"softmax": {[]float32{0, 0}, []float32{minusInfinity, minusInfinity}},
	} {
		g := &graph.Graph{Stage: graph.Float}
		mask := g.Add(&graph.Node{Name: "mask", Op: graph.Param, Value: graph.Floats(c.mask, 1, 2)})
		scores := g.Add(&graph.Node{Name: "exp", Op: graph.Exp, Inputs: []*graph.Node{param(g, "w", c.scores, 1, 2)}})
		g.Outputs = []graph.Output{{Name: "y", Node: mask}}
		then(then(g, graph.Add, graph.Attrs{}, scores), graph.Softmax, graph.Attrs{Axis: 1})
		_, err := trainer(g, train.Options{Loss: train.MeanAbsoluteError(), Rate: 0.01}).Backward(nil, train.Only(waveTensor(1, 1, 2)))
		require.ErrorContains(t, err, `the first bad layer is node "`+blamed+`"`)
	}
}

func TestARuinedWeightOrStatisticIsNotSaved(t *testing.T) {
	for _, name := range []string{"0.bias", "1.running_mean", "1.running_var"} {
		g := floatBars()
		g.Find(name).Value.Floats[0] = minusInfinity
		err := trainer(g, train.Options{Rate: 0.01}).Save(filepath.Join(t.TempDir(), "checkpoint"))
		require.ErrorIs(t, err, train.ErrNotFinite)
		require.ErrorContains(t, err, name)
	}
}
