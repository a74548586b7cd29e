package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/testkit"
)

func TestRunsThatAReleaseStoppedEndAsTheyWouldHave(t *testing.T) {
	records, err := filepath.Glob("testdata/released/*.json")
	require.NoError(t, err)
	require.Len(t, records, 6)
	for _, path := range records {
		t.Run(filepath.Base(path), func(t *testing.T) {
			type result struct {
				Line   string
				Steps  int
				Losses []float64
			}
			var want result
			require.NoError(t, json.Unmarshal(contentOf(t, path), &want))
			out := filepath.Join(t.TempDir(), "out")
			writeText(t, out, string(contentOf(t, strings.TrimSuffix(path, "json")+"safetensors")))
			t.Chdir("testdata/released")
			if strings.Contains(want.Line, "PREPARED") { // anew, and so with a table that the release left in float
				succeeds(t, "prepare tokens.onnx --calibrate tokens.npz --force -o "+out+".prepared")
				want.Line = strings.Replace(want.Line, "PREPARED", out+".prepared", 1)
			}
			require.Contains(t, cancelledAt(t, "epoch 30/", want.Line+" -o "+out).stderr, "interrupted")
			got := jsonOf[result](t, want.Line, "-o", out)
			require.Equal(t, want.Steps, got.Steps)
			for i, loss := range want.Losses {
				testkit.Close(t, []float64{loss}, got.Losses[10*i+9:][:1], 1e-4)
			}
		})
	}
}

func TestEveryCombinationOfFlagsResumesToTheSameBytes(t *testing.T) {
	enterWorkspace(t)
	succeeds(t, "prepare model.onnx --weight-bits 4 -o blank")
	succeeds(t, "prepare untrained.safetensors -o fresh")
	models := []string{
		"model.onnx --data train.npz", "float.safetensors --data train.npz", "untrained.safetensors --data train.npz",
		"prepared.safetensors --data train.npz", "blank --data train.npz", "fresh --data train.npz", "trained.safetensors --thaw --data train.npz",
		"prepared.safetensors --data unlabelled.npy --distill", "blank --data unlabelled.npy --teacher model.onnx",
		"model.onnx --data pets/ --new-head", "model.onnx --data pets/ --new-head --train-only head",
	}
	choices := [][]string{
		{"", "--val-share 0.25"}, {"", "--keep-best", "--keep-last", "--patience 4"}, {"", "", "--lr 0.01", "--lr 0.3", "--optimizer sgd"},
		{"", "--metric loss"}, {"--batch 4 --accumulate 2", "--batch 16"}, {"", "--flip --crop 1"},
	}
	random := rand.New(rand.NewPCG(5, 6))
	lines := []string{"float.safetensors --data train.npz --val-share .1 --keep-best --lr 0.3"} // which has no observers, and keeps its start
	for i := range 4 * len(models) {
		line := models[i%len(models)]
		for _, flags := range choices {
			line += " " + flags[random.IntN(len(flags))]
		}
		lines = append(lines, line)
	}
	for _, line := range lines {
		t.Run(line, func(t *testing.T) {
			folder := t.TempDir()
			line, whole, cut := "train "+line+" --epochs 3 --resume -o ", filepath.Join(folder, "whole"), filepath.Join(folder, "cut")
			succeeds(t, line+whole)
			for _, text := range []string{"loss: ", "epoch 1/3: loss", "epoch 2/3: loss"} {
				require.Contains(t, cancelledAt(t, text, line+cut).stderr, "holds the run")
			}
			succeeds(t, line+cut)
			requireSameFiles(t, whole, cut)
		})
	}
}

const threeEpochs = "train prepared.safetensors --data train.npz --epochs 3 --batch 16 --keep-last -o "

func TestAnUnfinishedRunLeavesAFinishedModel(t *testing.T) {
	enterWorkspace(t)
	succeeds(t, threeEpochs+"whole")
	line, finished := threeEpochs+"trained.safetensors", contentOf(t, "trained.safetensors")
	assert.Contains(t, cancelledAt(t, "epoch 1/3: loss", line).stderr, "trained.safetensors.unfinished holds the run")
	assert.Equal(t, finished, contentOf(t, "trained.safetensors"))
	failsWith(t, exitFailure, line, "trained.safetensors.unfinished", "--resume")
	succeeds(t, line+" --resume")
	requireSameFiles(t, "whole", "trained.safetensors")
	assert.NoFileExists(t, "trained.safetensors.unfinished")
}

func TestNoCommandThrowsAnUnfinishedRunAway(t *testing.T) {
	enterWorkspace(t)
	cancelledAt(t, "epoch 1/3: loss", threeEpochs+"out")
	stopped := contentOf(t, "out")
	failsWith(t, exitFailure, threeEpochs+"out", "after step 8 of 24", "--resume")
	for _, command := range []string{"convert trained.safetensors", "prepare model.onnx", "export trained.safetensors", "run int8.safetensors --input x.npy"} {
		failsWith(t, exitUsage, command+" -o out", "after step 8 of 24", "--resume")
	}
	assert.Equal(t, stopped, contentOf(t, "out"))
	for _, command := range []string{"convert", "export"} {
		assert.Contains(t, succeeds(t, command+" out -q -o made").stderr, "step 8 of 24")
		assert.Empty(t, succeeds(t, command+" trained.safetensors -q -o made").stderr)
	}
}

func TestALogThatCannotBeWrittenCostsNoSteps(t *testing.T) {
	const full = "/dev/full"
	if _, err := os.Stat(full); err != nil {
		t.Skip(err)
	}
	enterWorkspace(t)
	succeeds(t, threeEpochs+"whole")
	failsWith(t, exitFailure, fmt.Sprint(threeEpochs, "out --log ", full), "the metrics log", "out holds the run up to step 1")
	succeeds(t, threeEpochs+"out --resume")
	requireSameFiles(t, "whole", "out")
}

// Case 153.
func TestACheckpointCanBeReadWhileItIsReplaced(t *testing.T) {
	enterWorkspace(t)
	trained := make(chan outcome)
	go func() {
		trained <- qatctl(t, "train prepared.safetensors --data train.npz --epochs 3 --threads 1 --save-every 1 --log log.jsonl -o run")
	}()
	for {
		select {
		case o := <-trained:
			require.Zero(t, o.code, o.stderr)
			return
		default:
			if _, err := os.Stat("run"); err == nil {
				o := qatctl(t, "eval run --data test.npz --samples 1")
				assert.Zero(t, o.code, o.stderr)
			}
			runtime.Gosched()
		}
	}
}
