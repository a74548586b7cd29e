package qat_test

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/train"
)

func trainedBars(t *testing.T) nn.Module {
	module := barModule()
	require.NoError(t, qat.Train(t.Context(), module, barSet(512), qat.Epochs(3), qat.Batch(16), qat.Rate(0.02)))
	return module
}

// logged gives what has gone to package slog since the call.
func logged(t *testing.T) *strings.Builder {
	var text strings.Builder
	before := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(&text, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return &text
}

func TestAProgramThatAsksForNothingKeepsItsStartAndIsTold(t *testing.T) {
	prepared, set, log := must(qat.Prepare(trainedBars(t))), barSet(200), logged(t)
	require.NoError(t, qat.Calibrate(t.Context(), prepared, set))
	require.Empty(t, log.String())
	before := file(must(qat.Convert(prepared)))
	require.NoError(t, qat.Train(t.Context(), prepared, set, qat.Rate(3), qat.Batch(16)))
	assert.Equal(t, before, file(must(qat.Convert(prepared))))
	assert.Contains(t, log.String(), "the initial weights are kept")
}

func TestACollapsedModelIsRefusedUntilTrainingHasMendedIt(t *testing.T) {
	// Its last layer gets so coarse a scale that all of its weights round to 0.
	coarse := prepare.Config{Layers: []prepare.Rule{{Name: "5", Weights: prepare.Quantizer{Bits: 2, Observer: "fixed", Options: map[string]float64{"max": 16}}}}}
	float, set, log := trainedBars(t), barSet(600), logged(t)
	prepared, path := must(qat.Prepare(float, qat.Config(coarse))), filepath.Join(t.TempDir(), "model")
	require.NoError(t, qat.Calibrate(t.Context(), prepared, set))
	assert.Contains(t, log.String(), "has collapsed")
	require.NoError(t, prepared.Save(path))

	refused := func(m *qat.Model) {
		t.Helper()
		_, err := qat.Convert(m)
		assert.ErrorIs(t, err, analyze.ErrCollapsed)
		assert.ErrorIs(t, m.Export(path+".onnx"), analyze.ErrCollapsed)
		assert.NoFileExists(t, path+".onnx")
	}
	refused(must(qat.Load(path)))
	assert.NotContains(t, must(qat.Convert(prepared, qat.Force())).Graph().Meta, "collapsed")
	must(qat.Convert(prepared, qat.Unquantized()))

	for _, last := range []qat.Option{{}, qat.KeepLast()} {
		idle, mended := must(qat.Load(path)), must(qat.Load(path))
		require.NoError(t, qat.Train(t.Context(), idle, set, qat.Rate(1e-9), last))
		refused(idle)
		require.NoError(t, qat.Train(t.Context(), mended, set, qat.Rate(0.2), qat.Epochs(4), qat.Batch(16), last))
		assert.Greater(t, must(qat.Evaluate(t.Context(), must(qat.Convert(mended)), set)).Accuracy(), 0.9)
	}
}

// faults has ten rows among count that are far larger than the others, and whose sum is what tells them.
func faults(count int, seed uint64) data.Set {
	const columns = 8
	x, y := noise(seed, count, columns), make([]int, count)
	for _, row := range rand.New(rand.NewPCG(seed, 1)).Perm(count)[:10] {
		y[row] = 1
		for c := range columns {
			x.Float32s()[row*columns+c] += 12
		}
	}
	return must(data.FromTensors(x, dense(y, count)))
}

func TestARareClassSurvivesCalibrationAndTraining(t *testing.T) {
	detector := nn.Sequential(nn.Linear(8, 2), nn.ReLU(), nn.Linear(2, 2))
	copy(parameter(detector, "0.weight"), slices.Repeat([]float32{1}, 16))
	clear(parameter(detector, "0.bias"))
	copy(parameter(detector, "2.weight"), []float32{0, 0, 0.1, 0.1})
	copy(parameter(detector, "2.bias"), []float32{12, 0})
	recall := func(model any) float64 {
		return must(qat.Evaluate(t.Context(), model, faults(1000, 9))).Details[0].Classes[1].Recall
	}
	require.Equal(t, 1.0, recall(detector))
	for seed := range uint64(3) {
		set, prepared := faults(40_000, seed), must(qat.Prepare(detector))
		require.NoError(t, qat.Calibrate(t.Context(), prepared, set, qat.Seed(seed)))
		assert.Equal(t, 1.0, recall(prepared))
		var result train.Result
		require.NoError(t, qat.Train(t.Context(), prepared, set, qat.Seed(seed), qat.History(&result)))
		assert.Equal(t, 1.0, recall(prepared))
		assert.True(t, result.Recipe.RangesFrozen)

		// A loss that weighs the faults at nothing gains by giving them up.
		for _, last := range []bool{false, true} {
			options := []qat.Option{qat.Loss(train.CrossEntropy().Weighted(1, 0)), qat.Optimizer(train.AdamW(0.5)), qat.Rate(0.02), qat.History(&result)}
			if last {
				options = append(options, qat.KeepLast())
			}
			m := must(qat.Prepare(detector))
			require.NoError(t, qat.Train(t.Context(), m, set, append(options, qat.Metric(train.ByLoss))...))
			assert.Equal(t, last, recall(m) < 1)
		}
	}
}

func TestTrainingCalibratesAsCalibrateDoes(t *testing.T) {
	set := must(data.FromTensors(noise(1, 64, 16, 8, 8), nil))
	var verdict analyze.Verdict
	calibrated := must(qat.Prepare(cancelling()))
	require.NoError(t, qat.Calibrate(t.Context(), calibrated, set, qat.Verdict(&verdict)))
	require.NotEmpty(t, verdict.Promoted)

	var result train.Result
	trained, path := must(qat.Prepare(cancelling())), filepath.Join(t.TempDir(), "model")
	options := []qat.Option{qat.Distill(cancelling()), qat.Validation(set), qat.History(&result), qat.Checkpoint(path), qat.Resume()}
	require.NoError(t, qat.Train(t.Context(), trained, set, options...))
	assert.Equal(t, &verdict, result.Recipe.Verdict)
	assert.Equal(t, verdict.Promoted, floatLayers(must(qat.Convert(trained))))
	require.NoError(t, qat.Train(t.Context(), must(qat.Prepare(cancelling())), set, options...), "its run is known again")
}

// barFolder holds the images of bars, in a folder for each class.
func barFolder(t *testing.T, count int) (folder string, images []image.Image) {
	x, y := bars(count, 6)
	folder = t.TempDir()
	for i, label := range y.Ints() {
		img := image.NewGray(image.Rect(0, 0, 6, 6))
		for p := range img.Pix {
			img.Pix[p] = uint8(255 * x.Float32s()[36*i+p])
		}
		var content bytes.Buffer
		require.NoError(t, png.Encode(&content, img))
		require.NoError(t, os.MkdirAll(filepath.Join(folder, fmt.Sprint(label)), 0o750))
		require.NoError(t, os.WriteFile(filepath.Join(folder, fmt.Sprint(label), fmt.Sprint(i, ".png")), content.Bytes(), 0o600))
		images = append(images, img)
	}
	return folder, images
}

func TestAModelCarriesTheSettingsOfItsData(t *testing.T) {
	folder, images := barFolder(t, 90)
	settings := preprocess.Settings{Channels: 1, Height: 6, Width: 6, Mean: []float32{0.9}, Deviation: []float32{0.05}}
	whole := must(data.Open(folder, data.Images(settings)))
	set, _, err := data.Split(data.Ignoring(whole, 7), 0.1, 0)
	require.NoError(t, err)
	var batch data.Batch
	require.NoError(t, batch.Gather(whole, []int{0, 30, 60}))
	arrays := must(data.FromArrays(batch.Inputs, nil))

	module, calibrated, trained, student := barModule(), preparedBars(), preparedBars(), preparedBars()
	require.NoError(t, qat.Train(t.Context(), module, set, qat.Epochs(10), qat.Batch(16), qat.Rate(0.02)))
	require.NoError(t, qat.Calibrate(t.Context(), calibrated, set))
	require.NoError(t, qat.Train(t.Context(), trained, set))
	require.NoError(t, qat.Train(t.Context(), student, arrays, qat.Distill(module)))
	for i, model := range []any{module, calibrated, trained, student} {
		assert.Equal(t, settings, must(preprocess.ForModel(must(qat.Convert(model)).Graph())), i)
	}
	served := must(must(qat.Convert(module)).Compile())
	for i, img := range images {
		assert.Equal(t, i%3, must(served.Classify(img))[0].Class)
	}
}

func TestAnUnfinishedRunIsWarnedOfUntilItHasEnded(t *testing.T) {
	path, set, log := filepath.Join(t.TempDir(), "model"), barSet(64), logged(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	options := []qat.Option{qat.Batch(8), qat.Checkpoint(path), qat.Resume()}
	require.ErrorIs(t, qat.Train(ctx, preparedBars(), set, append(options, qat.Callback(func(train.Progress) { cancel() }))...), context.Canceled)
	m := must(qat.Load(path))
	must(qat.Convert(m))
	assert.Contains(t, log.String(), "is an unfinished run")

	require.NoError(t, qat.Train(t.Context(), m, set, options...))
	log.Reset()
	must(qat.Convert(m))
	assert.Empty(t, log.String())
}
