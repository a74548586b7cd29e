package main

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/testkit"
)

type logRecord struct {
	Step, Steps, Epoch int
	Loss, Rate         float64
	Norm               float64 `json:"gradient_norm"`
	Frozen             bool
	Validation         struct{ Loss, Accuracy float64 }
}

func metricsOf(t *testing.T, path string) (records []logRecord) {
	t.Helper()
	for line := range strings.Lines(string(contentOf(t, path))) {
		var r logRecord
		require.NoError(t, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

// elaborate uses all that a checkpoint must hold: dropout, augmentation, learned scales and the best model.
const elaborate = "train low --data train.npz --val-share 0.25 --keep-best --batch 8 --accumulate 2 --crop 1 --flip " +
	"--clip-norm 1 --warmup 0.1 --reestimate 2 --threads 2 --seed 7 --resume "

func enterElaborate(t *testing.T) {
	enterWorkspace(t)
	succeeds(t, "prepare untrained.safetensors --weight-bits 4 --act-bits 4 -o low")
}

func TestTheSameSeedGivesTheSameBytes(t *testing.T) {
	enterElaborate(t)
	succeeds(t, elaborate+"-o first")
	succeeds(t, elaborate+"-o second --save-every 5 --log log")
	requireSameFiles(t, "first", "second")
	succeeds(t, elaborate+"-o third --seed 8")
	require.NotEqual(t, outputsOf(t, "first"), outputsOf(t, "third"))
}

func TestAnInterruptedRunResumes(t *testing.T) {
	enterElaborate(t)
	whole := succeeds(t, elaborate+"--epochs 4 -o out")
	line := elaborate + "--epochs 4 -o cut"
	for epoch := 1; epoch < 4; epoch++ {
		o := cancelledAt(t, fmt.Sprintf("epoch %d/4: loss", epoch), line)
		require.Equal(t, exitFailure, o.code)
		require.Empty(t, o.stdout)
		require.Contains(t, o.stderr, fmt.Sprintf("interrupted after step %d; cut holds the run", 6*epoch))
	}
	failsWith(t, exitFailure, line+" --lr 0.5", "cannot resume from cut", "learning rate")
	require.Equal(t, strings.TrimPrefix(whole.stdout, "out"), strings.TrimPrefix(succeeds(t, line).stdout, "cut"))
	requireSameFiles(t, "out", "cut")

	require.Contains(t, succeeds(t, line).stderr, "complete already")
	requireSameFiles(t, "out", "cut")
}

func TestProgressIsPlainLinesOnStandardError(t *testing.T) {
	enterWorkspace(t)
	o := succeeds(t, "train prepared.safetensors --data train.npz --val test.npz -o out")
	require.Regexp(t, `^out: prepared model.*\n4 steps; epoch \d has loss [\d.]+, validation loss [\d.]+, accuracy [\d.]+%\n`+
		`on the validation data, the start has loss .*; the saved model has loss .*\n$`, o.stdout)
	require.Regexp(t, `^loss: cross-entropy for "scores"\nrate: .*, found by trial, .*\nfreezing: batch norms after 75%`, o.stderr)
	require.Regexp(t, `(?m)^epoch 1/2: loss .*\nepoch 1/2: validation loss`, o.stderr)
	require.False(t, strings.ContainsAny(o.stderr, "\r\x1b"), "%q", o.stderr)
}

func TestEachTrainingFlagChangesTheModel(t *testing.T) {
	enterWorkspace(t)
	succeeds(t, "prepare model.onnx --act-bits 4 --calibrate train.npz -o low")
	seen := map[string]string{}
	for _, flags := range []string{
		"", "--epochs 3", "--batch 8", "--lr 0.01", "--seed 1", "--accumulate 2", "--clip-norm 1e-9", "--crop 1", "--flip",
		"--optimizer sgd", "--optimizer sgd --momentum 0", "--momentum 0.5", "--optimizer adamw --weight-decay 5", "--weight-decay 5",
		"--scale-lr 0.1", "--schedule constant", "--schedule step", "--schedule step --step-factor 0.5", "--warmup 0.5",
		"--freeze-norms 0", "--freeze-observers 0", "--reestimate 0", "--val-share 0.4", "--distill", "--teacher untrained.safetensors",
		"--distill --teacher-share 1", "--distill --temperature 5",
	} {
		succeeds(t, "train low --data test.npz --batch 16 --reestimate 1 --keep-last -o out "+flags)
		outputs := string(outputsOf(t, "out"))
		earlier, same := seen[outputs]
		require.False(t, same, "%q trains as %q does", flags, earlier)
		seen[outputs] = flags
	}
}

func TestThawFreesATrainedModel(t *testing.T) {
	enterWorkspace(t)
	scale := func(model string) float64 { return jsonOf[inspected](t, "inspect "+model).Layers[2].Scale }
	succeeds(t, "train trained.safetensors --data train.npz --keep-last -o frozen")
	require.Equal(t, scale("trained.safetensors"), scale("frozen"))
	succeeds(t, "train frozen --data train.npz --thaw --keep-last -o frozen") // in place
	require.NotEqual(t, scale("trained.safetensors"), scale("frozen"))
}

func TestMetricsLog(t *testing.T) {
	enterWorkspace(t)
	r := jsonOf[struct {
		Steps  int
		Losses []float64
	}](t, "train prepared.safetensors --data train.npz --batch 16 --accumulate 2 --lr 0.002 --schedule step --keep-last --log log -o out")
	records := metricsOf(t, "log")
	require.Equal(t, 8, r.Steps)
	require.Len(t, records, r.Steps)
	means := make([]float64, 2)
	for i, record := range records {
		require.Equal(t, []int{i + 1, 8, i/4 + 1}, []int{record.Step, record.Steps, record.Epoch})
		require.InEpsilon(t, []float64{0.002, 0.0002}[i/4], record.Rate, 1e-6)
		require.Equal(t, i >= 6, record.Frozen)
		require.Positive(t, record.Norm)
		means[i/4] += record.Loss / 4
	}
	testkit.Close(t, means, r.Losses, 1e-9)
}

func TestKeepBest(t *testing.T) {
	enterWorkspace(t)
	set := arraysOf(t, "train.npz")
	for i, label := range set["y"].Uint8s {
		set["y"].Uint8s[i] = (label + 1) % 3 // so that training does harm
	}
	require.NoError(t, data.WriteArrays("wrong.npz", set["x"], set["y"]))
	const line = "train prepared.safetensors --data wrong.npz --val test.npz --epochs 8 --batch 32 --lr 0.02 --force "
	r := jsonOf[struct {
		Start  struct{ Accuracy float64 }
		Scores []struct{ Accuracy float64 }
	}](t, line+"-o best")
	require.Regexp(t, `^warning: the model is worse than at the start; try a lower rate, as with --lr 0.002`, succeeds(t, line+"--keep-last -q -o last").stderr)
	require.Contains(t, succeeds(t, line+"--patience 3 --metric loss -o early").stdout, "stopped early, after epoch 3")
	require.Equal(t, outputsOf(t, "prepared.safetensors"), outputsOf(t, "best"))
	require.Equal(t, outputsOf(t, "prepared.safetensors"), outputsOf(t, "early"))
	require.Equal(t, r.Scores[7].Accuracy, accuracyOf(t, "last", "test.npz"))
	require.Greater(t, r.Start.Accuracy, r.Scores[7].Accuracy+0.3)
}

func TestDistillationNeedsNoLabels(t *testing.T) {
	enterElaborate(t)
	succeeds(t, "train low --data unlabelled.npy --teacher model.onnx --epochs 6 --batch 16 --lr 0.02 -o out")
	require.Greater(t, accuracyOf(t, "out", "test.npz"), 0.9)
	failsWith(t, exitUsage, "train low --data unlabelled.npy --distill -o low", "would replace low")
}

func TestDivergenceLeavesTheLastGoodCheckpoint(t *testing.T) {
	enterWorkspace(t)
	set := arraysOf(t, "train.npz")
	set["x"].Floats[3*side*side] = 3e38 // its square overflows in the variance
	require.NoError(t, data.WriteArrays("huge.npz", set["x"], set["y"]))
	o := qatctl(t, "train float.safetensors --data huge.npz --batch 2 --save-every 1 -o out")
	require.Equal(t, exitFailure, o.code)
	require.Regexp(t, `step \d+: the first bad layer is node "1" \(batch_norm\)`, o.stderr)
	require.Greater(t, accuracyOf(t, "out", "test.npz"), 0.5)
}

func TestResumeNamesWhatDiffers(t *testing.T) {
	enterWorkspace(t)
	set := arraysOf(t, "train.npz")
	set["x"].Floats[len(set["x"].Floats)/2]++
	require.NoError(t, data.WriteArrays("other.npz", set["x"], set["y"]))
	succeeds(t, "train float.safetensors --data train.npz --seed 1 -o further")
	const line = "train %s --data %s --resume -o %s"
	succeeds(t, fmt.Sprintf(line, "float.safetensors", "train.npz", "out"))
	failsWith(t, exitFailure, fmt.Sprintf(line, "further", "train.npz", "out"), "cannot resume from out", "other weights")
	failsWith(t, exitFailure, fmt.Sprintf(line, "float.safetensors", "other.npz", "out"), "other training data")
	succeeds(t, fmt.Sprintf(line, "float.safetensors --mean 0.5", "photos", "images"))
	failsWith(t, exitFailure, fmt.Sprintf(line, "float.safetensors --mean 0.4", "photos", "images"), "preprocessing", "Mean:[0.5]", "Mean:[0.4]")
}

func TestTheFloatModelSurvivesCalibration(t *testing.T) {
	enterWorkspace(t)
	for name, calibration := range map[string]string{"plain": "", "nearest": "--calibrate train.npz --rounding nearest", "gptq": "--calibrate train.npz"} {
		succeeds(t, "prepare model.onnx --weight-bits 3 -o "+name+" "+calibration)
		succeeds(t, "convert "+name+" --dtype f32 -o "+name+".float")
	}
	require.NotEqual(t, outputsOf(t, "nearest"), outputsOf(t, "gptq"))
	require.Equal(t, outputsOf(t, "plain.float"), outputsOf(t, "nearest.float"))
	require.Equal(t, outputsOf(t, "plain.float"), outputsOf(t, "gptq.float"))
	succeeds(t, "train gptq --data unlabelled.npy --distill --keep-last -o distilled")
	succeeds(t, "train gptq --data unlabelled.npy --teacher plain.float --keep-last -o taught")
	require.Equal(t, outputsOf(t, "taught"), outputsOf(t, "distilled"))
	failsWith(t, exitFailure, "train distilled --data unlabelled.npy --distill -o again", "no longer the float model", "--teacher")
}

// Its batch norms are folded, and the public ResNet-20 is its own judge on smooth random images.
func TestDefaultsKeepAPublicModelsAnswers(t *testing.T) {
	model := sharedFile(t, "pretrained", "resnet20", "model.onnx")
	t.Chdir(t.TempDir())
	const samples = 512
	random, x := rand.New(rand.NewPCG(1, 2)), data.Array{Name: "x", Shape: []int{samples, 3, 32, 32}}
	for range samples * 3 {
		across, down, phase := random.Float64()/2, random.Float64()/2, 7*random.Float64()
		for i := range 32 * 32 {
			x.Floats = append(x.Floats, float32(math.Sin(across*float64(i%32)+down*float64(i/32)+phase)))
		}
	}
	require.NoError(t, data.WriteArrays("x.npy", x))
	succeeds(t, "run "+model+" --input x.npy -o y.npy")
	y := data.Array{Name: "y", Shape: []int{samples}, Integer: true}
	for _, logits := range arraysOf(t, "y.npy") {
		for row := range slices.Chunk(logits.Floats, 10) {
			y.Uint8s = append(y.Uint8s, uint8(slices.Index(row, slices.Max(row))))
		}
	}
	require.NoError(t, data.WriteArrays("set.npz", x, y))
	succeeds(t, "convert "+model+" -o converted")
	succeeds(t, "export converted -o folded.onnx")
	succeeds(t, "prepare folded.onnx --calibrate set.npz -o prepared")
	// Rounding alone, as with another number of threads, moves the loss after so short a run by 2%.
	var start, end float64
	for seed := range 3 {
		r := jsonOf[struct{ Start, End struct{ Loss float64 } }](t, fmt.Sprint("train prepared --data set.npz --val-share 0.25 -o trained --seed ", seed))
		start, end = start+r.Start.Loss, end+r.End.Loss
		require.Greater(t, accuracyOf(t, "trained", "set.npz"), 0.9)
	}
	require.Less(t, end, start*1.1)
}
