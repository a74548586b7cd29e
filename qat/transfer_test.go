package qat_test

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
	"github.com/qatkit/qatkit/train"
)

func outputOf(t *testing.T, m *qat.Model, x *tensor.Dense) []float32 {
	return must(m.Run(t.Context(), x)).Float32s()
}

// moved names the parameters that differ between two forms of a model.
func moved(before, after *graph.Graph) (names []string) {
	for _, n := range before.Nodes {
		if n.Op == graph.Param && !slices.Equal(n.Value.Floats, after.Find(n.Name).Value.Floats) {
			names = append(names, n.Name)
		}
	}
	return names
}

func TestANewHeadKeepsTheClassesThatTheModelKnew(t *testing.T) {
	m := must(qat.Trace(nn.Sequential(barModule(), nn.BatchNorm1d(3), nn.Reshape(-1, 3)), nn.Input("x", 1, 1, 6, 6)))
	preprocess.SetClasses(m.Graph(), []string{"top", "middle", "bottom"})
	x := noise(1, 1, 1, 6, 6)
	changed := must(qat.ReplaceHead(m, "bottom", "none", "top", "all"))
	before, after := outputOf(t, m, x), outputOf(t, changed, x)
	require.Len(t, after, 4)
	testkit.Close(t, []float32{before[2], before[0]}, []float32{after[0], after[2]}, 1e-6)
	assert.Equal(t, []string{"bottom", "none", "top", "all"}, must(preprocess.Classes(changed.Graph())))

	_, err := qat.ReplaceHead(must(qat.Prepare(m)), "a", "b")
	assert.ErrorContains(t, err, "replace the head of the float model")
}

func TestFreezingHoldsForOneRunAndThroughAResume(t *testing.T) {
	trained := must(qat.Trace(barModule(), nn.Input("x", 1, 1, 6, 6)))
	require.NoError(t, qat.Train(t.Context(), trained, barSet(64), qat.Epochs(3), qat.Batch(16)))
	for _, start := range []*graph.Graph{trained.Graph(), must(qat.Prepare(trained)).Graph()} {
		if start.Stage == graph.Prepared {
			require.NoError(t, qat.Calibrate(t.Context(), start, barSet(64)))
		}
		for _, freezing := range []qat.Option{qat.TrainOnly(train.Head), qat.Freeze("0", "1"), qat.TrainOnly("5.*")} {
			run := func(ctx context.Context, path string, more ...qat.Option) (*graph.Graph, error) {
				g := start.Clone()
				return g, qat.Train(ctx, g, barSet(64), append(more, freezing, qat.Epochs(2), qat.Batch(16), qat.Checkpoint(path), qat.Resume())...)
			}
			whole := must(run(t.Context(), filepath.Join(t.TempDir(), "whole")))
			require.Equal(t, []string{"5.bias", "5.weight"}, slices.Sorted(slices.Values(moved(start, whole))))
			assert.True(t, whole.Find("0.weight").Trainable)

			ctx, cancel := context.WithCancel(t.Context())
			path := filepath.Join(t.TempDir(), "stopped")
			stopped, err := run(ctx, path, qat.Callback(func(train.Progress) { cancel() }))
			require.ErrorIs(t, err, context.Canceled)
			assert.True(t, stopped.Find("0.weight").Trainable)
			for range 2 { // the second finds the run complete
				assert.Empty(t, moved(whole, must(run(t.Context(), path))))
			}
		}
	}
	var result train.Result
	require.NoError(t, qat.Train(t.Context(), must(qat.ReplaceHead(trained, "a", "b", "c")), barSet(64), qat.TrainOnly(train.Head), qat.History(&result)))
	assert.Greater(t, result.Recipe.Rate, train.DefaultRate)
	assert.ErrorContains(t, qat.Train(t.Context(), trained, barSet(64), qat.Freeze("backbone")), `"backbone" names no trainable layer`)
	assert.ErrorContains(t, qat.Train(t.Context(), trained, barSet(64), qat.Freeze("*")), "nothing would train")
}

type withBackbone struct {
	Backbone *nn.Imported
	Head     *nn.Layer
	ahead    nn.Func
}

func (m *withBackbone) Forward(x *nn.Value) *nn.Value { return x.Apply(m.ahead, m.Backbone, m.Head) }

func TestAnImportedModelIsAPartOfAModule(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bars.onnx")
	require.NoError(t, must(qat.Trace(barModule(), nn.Input("x", 1, 1, 6, 6))).Export(path))
	backbone, x := must(qat.Load(path)), noise(1, 5, 1, 6, 6)
	m := initialized(&withBackbone{nn.Import(backbone), nn.Linear(3, 3), func(x *nn.Value) *nn.Value { return x }})
	want := must(nn.Run(m.Head, must(backbone.Run(t.Context(), x))))[0].Float32s()
	testkit.Close(t, want, must(nn.Run(m, x))[0].Float32s(), 1e-5)
	testkit.Close(t, want, outputOf(t, must(qat.Trace(m)), x), 1e-5)

	require.NoError(t, nn.Freeze(m.Backbone))
	before := must(qat.Trace(m)).Graph().Clone()
	require.NoError(t, qat.Train(t.Context(), m, barSet(64), qat.Batch(16)))
	assert.ElementsMatch(t, []string{"head.weight", "head.bias"}, moved(before, must(qat.Trace(m)).Graph()))
	prepared := must(qat.Prepare(m))
	require.NoError(t, qat.Calibrate(t.Context(), prepared, barSet(64)))
	assert.True(t, strings.Contains(must(qat.Convert(prepared)).String(), "backbone."))
}

func TestAnImportedModelThatComputesWithItsSizes(t *testing.T) {
	g := &graph.Graph{Stage: graph.Float}
	x := g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: []int{1, 1, 2, 3}}})
	rows := g.Add(&graph.Node{Name: "rows", Op: graph.Reshape, Inputs: []*graph.Node{x}, Attrs: graph.Attrs{Dims: []int{1, 3, 2}, Sizes: []string{"x0.0", "x0.3", "x0.2"}}})
	g.Outputs = []graph.Output{{Name: "y", Node: rows}}
	direct, behind := must(qat.Trace(nn.Import(g))), must(qat.Trace(nn.Sequential(nn.MaxPool2d(2), nn.Import(g))))
	assert.Equal(t, tensor.Shape{2, 5, 4}, must(direct.Run(t.Context(), noise(1, 2, 1, 4, 5))).Shape())
	assert.Equal(t, tensor.Shape{2, 3, 2}, must(behind.Run(t.Context(), noise(1, 2, 1, 4, 6))).Shape())
	_, err := behind.Run(t.Context(), noise(1, 2, 1, 8, 6))
	assert.Error(t, err)
}

func TestBalancedWeightsAreInInverseProportion(t *testing.T) {
	set := must(data.FromTensors(noise(1, 8, 2), dense([]int{0, 0, 0, 0, 0, 0, 1, 1}, 8)))
	for outputs, want := range map[int]string{2: "cross-entropy with the class weights [0.6667 2]", 1: "binary cross-entropy with the class weights [3]"} {
		var result train.Result
		require.NoError(t, qat.Train(t.Context(), nn.Linear(2, outputs), set, qat.Loss(train.Loss{}.Balanced()), qat.History(&result)))
		assert.Equal(t, want, result.Recipe.Losses["y"])
	}
	assert.ErrorContains(t, qat.Train(t.Context(), nn.Linear(2, 2), set, qat.Loss(train.Loss{}.Weighted(1, 2, 3))), "3 class weights for 2 classes")
	assert.ErrorContains(t, qat.Train(t.Context(), nn.Linear(2, 2), set, qat.Loss(train.Dice().Smoothed(0.1))), "need a cross-entropy")
}

func TestDetailsMatchFiguresWorkedByHand(t *testing.T) {
	detail := func(y, target *tensor.Dense) eval.Detail {
		return must(qat.Evaluate(t.Context(), nn.Sequential(nn.Dropout(0)), must(data.FromTensors(y, target)))).Details[0]
	}
	// The predictions are 0, 0, 1 and 1.
	mask := detail(dense([]float32{1, 1, 0, 0, 0, 0, 1, 1, -1, -1, -1, -1}, 1, 3, 2, 2), dense([]int{0, 1, 1, train.Unlabeled}, 1, 2, 2))
	assert.Equal(t, [][]int{{1, 0, 0}, {1, 1, 0}, {0, 0, 0}}, mask.Confusion)
	assert.Equal(t, eval.ClassScore{Name: "1", Labels: 2, Predicted: 1, Correct: 1, Precision: 1, Recall: 0.5, F1: 2.0 / 3, IoU: 0.5}, mask.Classes[1])
	assert.Equal(t, eval.Detail{Name: "y", Classes: mask.Classes, Confusion: mask.Confusion, MeanF1: new(2.0 / 3), MeanIoU: new(0.5)}, mask)

	yesOrNo := detail(dense([]float32{2, -1, 0.1}, 3, 1), dense([]int{1, 0, 0}, 3))
	assert.Equal(t, [][]int{{1, 1}, {0, 1}}, yesOrNo.Confusion)
	assert.Nil(t, yesOrNo.MeanIoU)

	several := detail(dense([]float32{1, 1, -1, 1}, 2, 2), dense([]int{1, 1, 0, 0}, 2, 2))
	assert.Equal(t, []float64{1, 0.5}, []float64{several.Classes[0].Precision, several.Classes[1].Precision})
	assert.Nil(t, several.Confusion)

	picture := detail(dense([]float32{0.6, 0.4, 0.51, 0.51}, 2, 1, 1, 2), dense([]float32{0.5, 0.5, 0.5, 0.5}, 2, 1, 1, 2))
	assert.InDelta(t, (20+40)/2, *picture.PSNR, 1e-4)
	assert.InDelta(t, 0.055, *picture.MeanAbsoluteError, 1e-6)
	assert.Nil(t, picture.Classes)
	assert.Nil(t, detail(noise(1, 2, 3), noise(2, 2, 3)).PSNR)
}

func TestClassesOnTheLastAxisTrainAndScoreAsOnTheFirst(t *testing.T) {
	labels := make([]int, 4*2*5)
	for i := range labels {
		labels[i] = i * i % 7 % 3
	}
	set := must(data.FromTensors(noise(1, 4, 2, 2, 5), dense(labels, 4, 2, 5)))
	var results [2]train.Result
	var details [2]eval.Detail
	for i, order := range [][]int{{0, 1, 2, 3}, {0, 2, 3, 1}} {
		m := initialized(nn.Sequential(nn.Conv2d(2, 3, 1), nn.Transpose(order...)))
		require.NoError(t, qat.Train(t.Context(), m, set, qat.Epochs(3), qat.Rate(0.1), qat.Loss(train.Loss{}.Plus(train.Dice()).Balanced()), qat.History(&results[i])))
		details[i] = must(qat.Evaluate(t.Context(), m, set)).Details[0]
	}
	testkit.Close(t, results[0].Losses, results[1].Losses, 1e-6)
	assert.Equal(t, 40, results[1].End.Labels)
	assert.Equal(t, details[0], details[1])
}

func TestSoftTargetsOfACrossEntropyAreNoAnswersOfYesOrNo(t *testing.T) {
	var result train.Result
	set := must(data.FromTensors(noise(1, 2, 2), dense([]float32{0.5, 0.5, 0, 0, 0, 1}, 2, 3)))
	require.NoError(t, qat.Train(t.Context(), nn.Linear(2, 3), set, qat.Loss(train.CrossEntropy()), qat.History(&result)))
	assert.Zero(t, result.End.Labels)
}

func TestDiceTakesLabelsForAMapOnePixelWide(t *testing.T) {
	set := must(data.FromTensors(noise(1, 1, 2, 4, 1), dense([]int{0, 1, 2, 1}, 1, 4, 1)))
	assert.NoError(t, qat.Train(t.Context(), nn.Conv2d(2, 3, 1), set, qat.Loss(train.Dice())))
}
