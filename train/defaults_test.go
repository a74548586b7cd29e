package train_test

import (
	"context"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/train"
)

// pretrained gives a good model of bars. Its channels differ a hundredfold, as they do once batch norms are folded.
func pretrained(t *testing.T) *graph.Graph {
	const width = 8
	m := nn.Sequential(
		nn.Conv2d(1, width, 3, nn.Padding(1)), nn.ReLU(), nn.Conv2d(width, width, 3, nn.Padding(1)), nn.ReLU(),
		nn.Conv2d(width, width, 3), nn.ReLU(), nn.Flatten(), nn.Linear(width*4*4, 3),
	)
	require.NoError(t, nn.Initialize(m, 1))
	g := must(nn.Trace(m))
	must(trainer(g, train.Options{Rate: 0.01, Threads: 1}).Run(t.Context(), barSet(256, 0), train.Loop{Epochs: 5, Batch: 16}))
	gains := []float32{0.1, 10}
	for name, size := range map[string]int{"0.weight": 9, "0.bias": 1} {
		for i := range g.Find(name).Value.Floats {
			g.Find(name).Value.Floats[i] *= gains[i/size%2]
		}
	}
	for i := range g.Find("2.weight").Value.Floats {
		g.Find("2.weight").Value.Floats[i] /= gains[i/9%2]
	}
	return g
}

func unlabelled(count int) data.Set {
	x, _ := bars(count, 3)
	return must(data.FromTensors(x, nil))
}

func TestDefaultsImproveAModelThatTheirCeilingWouldRuin(t *testing.T) {
	float, held := pretrained(t), barSet(200, 5)
	for _, set := range []data.Set{barSet(160, 1), unlabelled(160)} {
		run := func(rate float64) (train.Result, train.Score) {
			options := train.Options{Rate: rate}
			if len(set.Fields()) == 1 {
				options.Distillation.Teacher = float
			}
			g := must(prepare.Graph(float, prepare.Config{Weights: prepare.Quantizer{Bits: 3}}))
			if rate == 0 { // a refitted start would leave so short a run nothing to gain
				batches := eval.Calibration(must(data.Match(set, g)), eval.Indices(set.Len()), 32)
				g = must(convert.Calibrate(t.Context(), g, batches, convert.Calibration{Rounding: convert.RoundNearest}))
			}
			tr := trainer(g, options)
			return must(tr.Run(t.Context(), set, train.Loop{Epochs: 3, Batch: 8})), must(trainer(tr.Graph(), train.Options{}).Evaluate(t.Context(), held, 50))
		}
		result, score := run(0)
		require.True(t, result.Recipe.Found)
		require.Less(t, result.End.Loss, result.Start.Loss)
		require.False(t, result.Worse)
		require.Greater(t, score.Accuracy, 0.97)

		result, _ = run(0.1)
		require.Equal(t, []any{0.1, false, 0.0}, []any{result.Recipe.Rate, result.Recipe.Found, result.Recipe.Warmup})
		require.True(t, result.KeptStart)
	}
}

func TestTheTrialLowersTheRateOfASensitiveModel(t *testing.T) {
	float := pretrained(t)
	tr := trainer(must(prepare.Graph(float, prepare.Config{})), train.Options{Distillation: train.Distillation{Teacher: float}})
	ceiling := tr.Rate()
	recipe := must(tr.Run(t.Context(), unlabelled(64), train.Loop{Batch: 8})).Recipe
	require.Less(t, recipe.Rate, ceiling/4)
	require.Equal(t, map[string]string{"y": "relative squared error against the teacher"}, recipe.Losses)
	require.Equal(t, []string{"7", "4", "2"}, recipe.Hints)
}

func TestOnlyAFoundRateMovesEachChannelByAShareOfItself(t *testing.T) {
	float := pretrained(t)
	for rate, want := range map[float64]float64{0: 100, 1e-3: 1} {
		g := float.Clone()
		must(trainer(g, train.Options{Rate: rate, Force: true}).Run(t.Context(), contrarySet(), train.Loop{KeepLast: true}))
		var most [2]float64
		for i, w := range g.Find("0.weight").Value.Floats {
			most[i/9%2] = max(most[i/9%2], math.Abs(float64(w-float.Find("0.weight").Value.Floats[i])))
		}
		require.InEpsilon(t, want, most[1]/most[0], 0.7)
	}
}

func TestAnotherNetworkTeachesOnlyItsOutputs(t *testing.T) {
	student := must(prepare.Graph(pretrained(t), prepare.Config{}))
	tr := trainer(student, train.Options{Distillation: train.Distillation{Teacher: floatBars()}})
	require.Empty(t, must(tr.Run(t.Context(), unlabelled(8), train.Loop{Batch: 8})).Recipe.Hints)
}

func TestADistillationResumesToTheSameBytes(t *testing.T) {
	float, whole, broken := pretrained(t), filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	run := func(ctx context.Context, path string, progress func(train.Progress)) error {
		g := must(prepare.Graph(float, prepare.Config{Weights: prepare.Quantizer{Bits: 3}}))
		tr := trainer(g, train.Options{Distillation: train.Distillation{Teacher: float}})
		loop := train.Loop{Epochs: 2, Batch: 8, Validation: unlabelled(8), KeepBest: true, Checkpoint: path, Resume: true, Progress: progress}
		_, err := tr.Run(ctx, unlabelled(24), loop)
		return err
	}
	require.NoError(t, run(t.Context(), whole, nil))
	for err := context.Canceled; err != nil; {
		require.ErrorIs(t, err, context.Canceled)
		ctx, cancel := context.WithCancel(t.Context())
		err = run(ctx, broken, func(train.Progress) { cancel() })
	}
	require.Equal(t, must(os.ReadFile(whole)), must(os.ReadFile(broken)))
}

func trainedBars(t *testing.T) *graph.Graph {
	g := floatBars()
	must(trainer(g, train.Options{Rate: 0.03, Threads: 1}).Run(t.Context(), barSet(256, 0), train.Loop{Epochs: 2, Batch: 16}))
	return g
}

func TestTrainedNormsStandStillInSmallBatches(t *testing.T) {
	float := trainedBars(t)
	for batch, still := range map[int]bool{1: true, 16: false} {
		for _, g := range []*graph.Graph{float.Clone(), must(prepare.Graph(float, prepare.Config{}))} {
			must(trainer(g, train.Options{}).Run(t.Context(), barSet(64, 1), train.Loop{Batch: batch, KeepLast: true}))
			require.Equal(t, still, slices.Equal(float.Find("1.running_mean").Value.Floats, g.Find("1.running_mean").Value.Floats))
			requireFrozen(t, g, g.Stage == graph.Prepared)
		}
	}
}

func TestKeepBestCountsTheStartEvenIfCancelled(t *testing.T) {
	float, held := trainedBars(t), barSet(60, 5)
	for _, cancelAt := range []int{0, 7} {
		ctx, cancel := context.WithCancel(t.Context())
		path := filepath.Join(t.TempDir(), "model")
		tr := trainer(must(prepare.Graph(float, prepare.Config{})), train.Options{Rate: 0.1, Force: true})
		result, err := tr.Run(ctx, contrarySet(), train.Loop{
			Epochs: 9, Batch: 6, Validation: held, Patience: 2, Checkpoint: path, Progress: func(p train.Progress) {
				if p.Step == cancelAt {
					cancel()
				}
			},
		})
		if cancel(); cancelAt == 0 {
			require.NoError(t, err)
			require.Len(t, result.Scores, 2, "the patience ran out")
			require.Equal(t, result.Start, result.End)
		} else {
			require.ErrorIs(t, err, context.Canceled)
			require.NotEqual(t, *result.Start, must(must(train.Load(path, train.Options{})).Evaluate(t.Context(), held, 6)), "Load goes on from the last step")
		}
		require.True(t, result.KeptStart)
		require.Greater(t, result.Start.Accuracy, 0.95)
		for _, g := range []*graph.Graph{tr.Graph(), must(modelfile.Load(path))} {
			require.Equal(t, *result.Start, must(trainer(g, train.Options{}).Evaluate(t.Context(), held, 6)))
		}
	}
}

func TestTheMetricChoosesTheBest(t *testing.T) {
	// A third of the labels are wrong, so the loss rises again as the model grows sure of itself.
	x, y := bars(100, 5)
	for i := range 35 {
		y.Ints()[i] = (y.Ints()[i] + 1) % 3
	}
	run := func(metric train.Metric) train.Result {
		loop := train.Loop{Epochs: 12, Batch: 16, Validation: must(data.FromTensors(x, y)), KeepBest: true, Metric: metric}
		return must(trainer(floatBars(), train.Options{Rate: 0.02, Threads: 1}).Run(t.Context(), barSet(48, 0), loop))
	}
	accurate, calibrated := run(train.ByAccuracy), run(train.ByLoss)
	for _, score := range accurate.Scores {
		require.GreaterOrEqual(t, accurate.End.Accuracy, score.Accuracy)
		require.LessOrEqual(t, calibrated.End.Loss, score.Loss)
	}
	require.NotEqual(t, accurate.Best, calibrated.Best)
}

func TestOneHotLabelsTrainAsIntegerOnes(t *testing.T) {
	x, y := bars(32, 0)
	floats, integers := make([]float32, 32*3), make([]int, 32*3)
	for i, label := range y.Ints() {
		floats[3*i+label], integers[3*i+label] = 1, 1
	}
	run := func(set data.Set, loss train.Loss) []byte {
		tr := trainer(floatBars(), train.Options{Loss: loss})
		must(tr.Run(t.Context(), set, train.Loop{Batch: 8, Validation: set}))
		return state(tr)
	}
	want := run(barSet(32, 0), train.Loss{})
	for _, backing := range []any{floats, integers} {
		require.Equal(t, want, run(must(data.FromTensors(x, dense(backing, 32, 3))), train.Loss{}))
	}
	require.NotEqual(t, want, run(must(data.FromTensors(x, dense(floats, 32, 3))), train.MeanSquaredError()))
}

type channelsLast struct{ Body nn.Module }

func (m *channelsLast) Forward(x *nn.Value) *nn.Value {
	return m.Body.Forward(x.Transpose(0, 3, 1, 2))
}

func TestAugmentationMovesThePixelsOfAChannelsLastModel(t *testing.T) {
	const samples, colours, pixels = 8, 3, 4 * 5
	planar, interleaved := wave([]int{samples, colours, pixels}, 1, 1), make([]float32, samples*colours*pixels)
	for i, v := range planar {
		interleaved[(i/pixels/colours*pixels+i%pixels)*colours+i/pixels%colours] = v
	}
	losses := func(wrap func(nn.Module) any, x []float32, shape ...int) []float64 {
		body := nn.Sequential(nn.Conv2d(colours, 2, 3), nn.Flatten(), nn.Linear(12, 1))
		require.NoError(t, nn.Initialize(body, 1))
		set := must(data.FromTensors(dense(x, shape...), waveTensor(2, samples, 1)))
		loop := train.Loop{Epochs: 3, Batch: 4, Augmentation: train.Augmentation{Crop: 1, Flip: true}}
		return must(trainer(must(nn.Trace(wrap(body))), train.Options{Rate: 0.01}).Run(t.Context(), set, loop)).Losses
	}
	require.Equal(t, losses(func(m nn.Module) any { return m }, planar, samples, colours, 4, 5),
		losses(func(m nn.Module) any { return &channelsLast{m} }, interleaved, samples, 4, 5, colours))
}

func TestAModelOfOneSampleTakesABatchInParts(t *testing.T) {
	weights := func(rows int) ([]float32, *train.Recipe) {
		g := must(nn.Trace(must(nn.Linear(36, 3), nil), nn.Input("x", 1, 36)))
		x := g.Inputs()[0]
		reshape := &graph.Node{Name: "flat", Op: graph.Reshape, Attrs: graph.Attrs{Dims: []int{rows, 36}}, Inputs: []*graph.Node{x}}
		x.Dims, g.Outputs[0].Node.Inputs[0], g.Nodes = []int{1, 1, 6, 6}, reshape, slices.Insert(g.Nodes, 1, reshape)
		copy(g.Find("weight").Value.Floats, wave([]int{3, 36}, 1, 0.1))
		clear(g.Find("bias").Value.Floats)
		recipe := must(trainer(g, train.Options{Rate: 0.01}).Run(t.Context(), barSet(16, 0), train.Loop{Batch: 8})).Recipe
		return g.Find("weight").Value.Floats, recipe
	}
	want, _ := weights(-1)
	got, recipe := weights(1)
	require.Equal(t, []int{1, 8}, []int{recipe.Batch, recipe.Accumulate})
	requireClose(t, want, got, 1e-4, "the weights")
}

func TestRelativeErrorGivesEveryPartOfAnOutputItsSay(t *testing.T) {
	const anchors = 64
	random := rand.New(rand.NewPCG(1, 2))
	want, got := make([]float32, 2*anchors), make([]float32, 2*anchors)
	for i := range want {
		size := []float32{300, 1}[i%2] // a box in pixels, and a score
		want[i] = size * float32(1-i/2%2*2)
		got[i] = want[i] + size*float32(1-random.IntN(2)*2)/10
	}
	teacher := must(convert.Graph(bare(want, 1, anchors, 2), convert.Options{}))
	tr := trainer(bare(got, 1, anchors, 2), train.Options{Distillation: train.Distillation{Teacher: teacher}})
	loss := must(tr.Backward(nil, nil))
	require.InEpsilon(t, 0.00995033, loss, 1e-4) // log 1.01
	for i, slope := range must(tr.Gradient("w")).Float32s() {
		require.InEpsilon(t, 0.1*0.1/1.01/anchors, slope*(got[i]-want[i]), 1e-3)
	}
}

func TestASmallSetWithoutLabelsGetsSmallerBatches(t *testing.T) {
	float := pretrained(t)
	batchOf := func(set data.Set, batch int) int {
		tr := trainer(float.Clone(), train.Options{Rate: 1e-5, Distillation: train.Distillation{Teacher: float}})
		return must(tr.Run(t.Context(), set, train.Loop{Batch: batch, KeepLast: true})).Recipe.Batch
	}
	for samples, want := range map[int]int{20: 8, 255: 8, 256: 16, 1023: 32, 1024: 64} {
		require.Equal(t, want, batchOf(unlabelled(samples), 0), samples)
	}
	require.Equal(t, 64, batchOf(barSet(100, 0), 0))
	require.Equal(t, 50, batchOf(unlabelled(100), 50))
}
