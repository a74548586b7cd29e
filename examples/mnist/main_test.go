package main

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/examples/internal/mnist"
	"github.com/qatkit/qatkit/examples/internal/mnist/mnisttest"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
	"github.com/qatkit/qatkit/testkit/reference"
	"github.com/qatkit/qatkit/train"
)

// must is for calls that a test relies on but is not about.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestMNIST(t *testing.T) {
	testkit.Setting(t, "QAT_MNIST") // since it downloads MNIST and trains for a minute
	digits, test, err := mnist.Load(t.Context(), "")
	require.NoError(t, err)
	require.Equal(t, 10_000, test.Len())
	dir := t.TempDir()
	correct := map[string]int{}
	for _, s := range must(fit(t.Context(), digits, dir)) {
		correct[s.name] = must(qat.Evaluate(t.Context(), s.model, test)).Outputs[0].Correct
	}
	t.Log("right answers:", correct)
	assert.GreaterOrEqual(t, correct["int8"], 9900)
	assert.GreaterOrEqual(t, correct["int8"], correct["float"]-10)
	requireSameLogits(t, dir, test)

	again := filepath.Join(dir, "again.safetensors")
	output, err := exec.CommandContext(t.Context(), "go", "run", "../../cmd/qatctl", "convert", filepath.Join(dir, checkpointFile), "-o", again).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.True(t, slices.Equal(must(os.ReadFile(filepath.Join(dir, int8File))), must(os.ReadFile(again))), "qatctl convert wrote other bytes")
}

func TestSyntheticDigits(t *testing.T) {
	digits, test, err := mnist.Load(t.Context(), mnisttest.Bars(t, 320, 20))
	require.NoError(t, err)
	dir := t.TempDir()
	stages := must(fit(t.Context(), digits, dir))
	var table strings.Builder
	require.NoError(t, compare(t.Context(), &table, stages, test))
	for _, name := range []string{"float", "prepared", "int8"} {
		assert.Regexp(t, name+` │ +100\.00% │ +[\d.]+ kB │ +[\d.]+ µs`, table.String())
	}
	requireSameLogits(t, dir, test)
}

// requireSameLogits holds every way to run the files in dir against plain loops in int64.
func requireSameLogits(t *testing.T, dir string, set data.Set) {
	t.Helper()
	load := func(name string) *qat.Model { return must(qat.Load(filepath.Join(dir, name))) }
	checkpoint, converted := must(load(checkpointFile).Compile()), must(infer.Load(filepath.Join(dir, int8File)))
	trainer, integers := must(train.New(load(checkpointFile).Graph(), train.Options{})), load(int8File).Graph()
	t.Setenv("QAT_ISA", "generic")
	generic := must(infer.Load(filepath.Join(dir, int8File)))
	require.Equal(t, "generic", generic.ISA())

	const size = 20
	var batch data.Batch
	indices := make([]int, size)
	for first := 0; first < set.Len(); first += size {
		for i := range indices {
			indices[i] = first + i
		}
		require.NoError(t, batch.Gather(set, indices))
		x := infer.Tensor{Shape: batch.Inputs[0].Shape, Floats: batch.Inputs[0].Floats}
		want := must(reference.Run(integers, map[string]reference.Value{"x": reference.Of(x.Floats, x.Shape...)}))["y"].Floats()
		require.Len(t, want, size*10)
		must(trainer.Backward(
			train.Only(tensor.New(tensor.WithShape(x.Shape...), tensor.WithBacking(x.Floats))),
			train.Only(tensor.New(tensor.WithBacking(make([]int, size)))),
		))
		for way, got := range map[string][]float32{
			"the frozen training pass": trainer.Outputs().Only().Float32s(),
			"the checkpoint":           must(checkpoint.Run(x)).Floats,
			"the converted model":      must(converted.Run(x)).Floats,
			"the generic kernels":      must(generic.Run(x)).Floats,
		} {
			require.Equal(t, bits(want), bits(got), "%s, from image %d", way, first)
		}
	}
}

func bits(values []float32) []uint32 {
	patterns := make([]uint32, len(values))
	for i, v := range values {
		patterns[i] = math.Float32bits(v)
	}
	return patterns
}
