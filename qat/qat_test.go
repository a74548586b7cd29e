package qat_test

import (
	"context"
	"maps"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/train"
)

func preparedBars() *qat.Model { return must(qat.Prepare(barModule())) }

func TestOnlyTrainAndCalibrateChangeTheirModel(t *testing.T) {
	module, set := barModule(), barSet(128)
	untrained := file(must(qat.Trace(module)))
	prepared := must(qat.Prepare(module))
	require.NoError(t, qat.Train(t.Context(), prepared, set))
	assert.Equal(t, untrained, file(must(qat.Trace(module))))

	trained := file(prepared)
	must(qat.Evaluate(t.Context(), prepared, set))
	must(qat.Convert(prepared))
	require.NoError(t, prepared.Export(filepath.Join(t.TempDir(), "model.onnx")))
	assert.Equal(t, trained, file(prepared))

	require.NoError(t, qat.Train(t.Context(), module, set))
	assert.NotEqual(t, untrained, file(must(qat.Trace(module))))
}

func TestLoadReadsBackWhatSaveAndExportWrote(t *testing.T) {
	float, prepared := must(qat.Trace(barModule(), nn.Input("x", 1, 1, 6, 6))), preparedBars()
	require.NoError(t, qat.Calibrate(t.Context(), prepared, barSet(30)))
	x, _ := bars(5, 6)
	for name, model := range map[string]*qat.Model{"float": float, "prepared": prepared, "converted": must(qat.Convert(prepared))} {
		want := bits(must(model.Run(t.Context(), x)).Float32s())
		for way, write := range map[string]func(string) error{"saved": model.Save, "exported": model.Export} {
			path := filepath.Join(t.TempDir(), "no extension")
			require.NoError(t, write(path), "%s, %s", name, way)
			assert.Equal(t, want, bits(must(must(qat.Load(path)).Run(t.Context(), x)).Float32s()), "%s, %s", name, way)
		}
	}
}

// TestEveryOptionOfTrainHasAnEffect leaves the meaning of each to the tests of package train.
func TestEveryOptionOfTrainHasAnEffect(t *testing.T) {
	trained := func(options ...qat.Option) string {
		prepared := preparedBars()
		require.NoError(t, qat.Train(t.Context(), prepared, barSet(256), options...))
		return string(file(prepared))
	}
	plain := trained()
	require.True(t, plain == trained(qat.Option{}, qat.Progress(nil)), "training is not repeatable")
	for name, option := range map[string]qat.Option{
		"Epochs": qat.Epochs(2), "Batch": qat.Batch(32), "Rate": qat.Rate(0.05), "Seed": qat.Seed(1),
		"Optimizer": qat.Optimizer(train.SGD(0.9)), "Schedule": qat.Schedule(train.Constant()),
		"Loss": qat.Loss(train.CrossEntropy().Times(1e-9)), "Augment": qat.Augment(train.Augmentation{Flip: true}),
		"Distill": qat.Distill(barModule()),
	} {
		assert.False(t, plain == trained(option), name)
	}
}

func TestProgressShowsValidation(t *testing.T) {
	var shown strings.Builder
	require.NoError(t, qat.Train(t.Context(), barModule(), barSet(128), qat.Epochs(2), qat.Validation(barSet(9)), qat.Progress(&shown)))
	assert.Regexp(t, `epoch 2/2: validation loss [\d.]+, accuracy [\d.]+%`, shown.String())
}

func TestEvaluateMatchesScoresWorkedByHand(t *testing.T) {
	ln := func(p float64) float32 { return float32(math.Log(p)) }
	logits := dense([]float32{
		ln(0.5), ln(0.25), ln(0.125), ln(0.0625), ln(0.0375), ln(0.025), // right
		ln(0.5), ln(0.25), ln(0.125), ln(0.0625), ln(0.0375), ln(0.025), // sixth
		0, 0, 0, 0, 0, 0, // second, since the first of equals wins
		9, 0, 0, 0, 0, 0, // left out
	}, 4, 6)
	set := must(data.FromTensors(logits, dense([]int{0, 5, 1, train.Unlabeled}, 4)))
	for _, model := range []nn.Module{nn.Flatten(), nn.Softmax(1)} {
		e := must(qat.Evaluate(t.Context(), model, set, qat.Batch(3)))
		score := e.Outputs[0]
		assert.InDelta(t, math.Log(2*40*6)/3, score.CrossEntropy, 1e-6)
		score.CrossEntropy = 0
		assert.Equal(t, eval.Score{Name: "y", Labels: 3, Correct: 1, Accuracy: 1.0 / 3, Top5: 2.0 / 3}, score)
		assert.Equal(t, 4, e.Samples)
	}

	pixels := dense([]float32{1, 2, 3, 3, 0, 4}, 1, 2, 3)
	masks := must(qat.Evaluate(t.Context(), nn.ReLU(), must(data.FromTensors(pixels, dense([]int{1, 0, 0}, 1, 3)))))
	assert.InDelta(t, 2.0/3, masks.Accuracy(), 1e-12)
	values := must(qat.Evaluate(t.Context(), nn.ReLU(), must(data.FromTensors(pixels, dense([]float32{1, 2, 3, 0, 0, 1}, 1, 2, 3)))))
	assert.InDelta(t, (9.0+9)/6, values.Outputs[0].MeanSquaredError, 1e-12)
}

// watched counts the samples read from a set, and calls stop once there were more than limit.
type watched struct {
	data.Set
	read  atomic.Int64
	limit int64
	stop  func()
	seen  sync.Map
}

func (w *watched) Read(dst []float32, field int, indices []int) error {
	if field == 0 && w.read.Add(int64(len(indices))) > w.limit {
		w.stop()
	}
	for i := 0; field == 0 && i < len(indices); i++ {
		w.seen.Store(indices[i], true)
	}
	return w.Set.Read(dst, field, indices)
}

func TestCancellationStopsLongWork(t *testing.T) {
	const count = 640
	interrupted := func(call func(context.Context, data.Set) error) {
		t.Helper()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		set := &watched{Set: barSet(count), limit: 128, stop: cancel}
		require.ErrorIs(t, call(ctx, set), context.Canceled)
		assert.Less(t, set.read.Load(), int64(count))
	}
	interrupted(func(ctx context.Context, set data.Set) error {
		_, err := qat.Evaluate(ctx, barModule(), set)
		return err
	})

	prepared := preparedBars()
	interrupted(func(ctx context.Context, set data.Set) error { return qat.Calibrate(ctx, prepared, set) })
	assert.Equal(t, file(preparedBars()), file(prepared), "a cancelled calibration changed the model")

	checkpoint := qat.Checkpoint(filepath.Join(t.TempDir(), "checkpoint.safetensors"))
	interrupted(func(ctx context.Context, set data.Set) error { return qat.Train(ctx, prepared, set, checkpoint) })
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, qat.Train(ctx, prepared, barSet(count), checkpoint, qat.Callback(func(train.Progress) { cancel() })), context.Canceled)
	steps := 0
	want, got := preparedBars(), preparedBars()
	require.NoError(t, qat.Train(t.Context(), want, barSet(count)))
	require.NoError(t, qat.Train(t.Context(), got, barSet(count), checkpoint, qat.Resume(), qat.Callback(func(train.Progress) { steps++ })))
	assert.Equal(t, file(want), file(got))
	assert.Equal(t, count/train.DefaultBatch-1, steps)
}

func TestCalibrateReadsOnlyItsSamples(t *testing.T) {
	for samples, want := range map[int]int{7: 7, 0: 90, 1000: 90} {
		set := &watched{Set: barSet(90), limit: math.MaxInt}
		require.NoError(t, qat.Calibrate(t.Context(), preparedBars(), set, qat.Samples(samples)))
		assert.Len(t, maps.Collect(set.seen.Range), want)
	}
}

func TestMistakesSayWhatIsWrong(t *testing.T) {
	ctx, set := t.Context(), barSet(64)
	x, _ := bars(3, 6)
	only := func(_ any, err error) error { return err }
	labelled := func(labels ...int) data.Set { return must(data.FromTensors(x, dense(labels, len(labels)))) }
	for message, err := range map[string]error{
		"the model is nil":                      only(qat.Prepare((*qat.Model)(nil))),
		"read a file with qat.Load":             only(qat.Prepare("model.onnx")),
		"qat.Epochs is an option of Train, not": only(qat.Prepare(barModule(), qat.Epochs(2))),
		"bits":                                  only(qat.Prepare(barModule(), qat.ActivationBits(9))),
		"missing.onnx":                          only(qat.Load(filepath.Join(t.TempDir(), "missing.onnx"))),
		"calibrate":                             only(qat.Convert(preparedBars())),
		"int8":                                  only(qat.Convert(barModule(), qat.DType(graph.I8))),
		"prepare":                               qat.Calibrate(ctx, barModule(), set),
		"converted":                             qat.Train(ctx, must(qat.Convert(barModule())), set),
		"the data set is nil":                   qat.Train(ctx, barModule(), nil),
		"the teacher: the model is nil":         qat.Train(ctx, barModule(), set, qat.Distill(nil)),
		"must not be negative":                  qat.Train(ctx, barModule(), set, qat.Batch(-1)),
		"the data has no targets":               only(qat.Evaluate(ctx, barModule(), must(data.FromTensors(x, nil)))),
		"the label 3 is not one of the 3 classes": only(qat.Evaluate(ctx, barModule(), labelled(0, 3, 1))),
	} {
		assert.ErrorContains(t, err, message)
	}
}
