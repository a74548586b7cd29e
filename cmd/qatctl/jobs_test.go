package main

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/preprocess/imagefile"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
)

func writePNG(t *testing.T, path string, img image.Image) {
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, img))
	writeText(t, path, file.String())
}

// writeJobs makes the data and the untrained models that the guides of the manual speak of.
func writeJobs(t *testing.T) {
	random, table := rand.New(rand.NewPCG(3, 4)), "time;heat;light;Occupancy\n"
	for i := range 24 {
		img, mask := image.NewNRGBA(image.Rect(0, 0, 2*side, 2*side)), image.NewGray(image.Rect(0, 0, 2*side, 2*side))
		for p := range mask.Pix {
			mask.Pix[p] = uint8((p%(2*side)/side + i) % 3)
			img.Set(p%(2*side), p/(2*side), randomImage(random, int(mask.Pix[p]), 1).At(0, 0))
		}
		writePNG(t, fmt.Sprintf("scenes/images/%d.png", i), img)
		writePNG(t, fmt.Sprintf("scenes/masks/%d.png", i), mask)
		writePNG(t, fmt.Sprintf("pets/%s/%d.png", []string{"ant", "bee"}[i%2], i), randomImage(random, i%2, side))
		rate := []int{8000, 44100, 16000}[i%3]
		writeText(t, fmt.Sprintf("words/%s/%d.wav", []string{"high", "low"}[i%2], i), string(testkit.WAV(testkit.Tone(float64(2000-1500*(i%2)+5*i), rate/10, rate), rate)))
	}
	for i := range 200 {
		table += fmt.Sprintf("%d h;2%d,5;%d;%d\n", i, random.IntN(3), random.IntN(200)+i%10/9*500, i%10/9)
	}
	writeText(t, "readings.csv", table)
	saveModule(t, "unet.safetensors", nn.Sequential(nn.Conv2d(3, 6, 1), nn.BatchNorm2d(6), nn.ReLU(), nn.Conv2d(6, 3, 1)), nn.Input("x", 1, 3, side, side))
	saveModule(t, "spotter.safetensors", nn.Sequential(nn.Conv1d(8, 6, 1), nn.BatchNorm1d(6), nn.ReLU(), nn.GlobalAvgPool1d(), nn.Flatten(), nn.Linear(6, 2)), nn.Input("x", 1, 8, 11))
	saveModule(t, "sensor.safetensors", nn.Sequential(nn.Linear(2, 6), nn.ReLU(), nn.Linear(6, 1)), nn.Input("x", 1, 2))
}

func TestTransferLearning(t *testing.T) {
	enterWorkspace(t)
	// Case 63.
	failsWith(t, exitFailure, "train model.onnx --data pets/ -o tuned.safetensors", "the data has 2 classes", "shape [1 3]", "--new-head")
	writeText(t, "two.txt", "ant\nbee\n")
	failsWith(t, exitFailure, "train model.onnx --data train.npz --classes two.txt -o tuned.safetensors", "two.txt has 2 names")
	require.NoFileExists(t, "tuned.safetensors")
	succeeds(t, "convert model.onnx --calibrate pets/ -o unnamed.safetensors")
	succeeds(t, "run unnamed.safetensors --input cat.jpg")

	succeeds(t, "train model.onnx --data pets/ --new-head --train-only head --epochs 20 --batch 8 -o tuned.safetensors")
	succeeds(t, "convert tuned.safetensors --calibrate pets/ -o pets.safetensors")
	assert.Regexp(t, `(?s)ant +│ +12 │ +100.00%.*label . predicted.*accuracy 100.00% .24 of 24., cross-entropy`, succeeds(t, "eval pets.safetensors --data pets/").stdout)
	assert.Regexp(t, `^(pets.(ant.\d+.png\tant|bee.\d+.png\tbee)\t[01]\.\d+\n){24}$`, succeeds(t, "run pets.safetensors --input pets/").stdout)
	assert.Len(t, jsonOf[struct{ Files []string }](t, "run pets.safetensors --input pets/ -o all.npz").Files, 24)
	assert.Equal(t, []int{24, 2}, arraysOf(t, "all.npz")["scores"].Shape)
}

func TestSegmentationAtFourBits(t *testing.T) {
	enterWorkspace(t)
	succeeds(t, "prepare unet.safetensors --weight-bits 4 --act-bits 4 -o p.safetensors")
	succeeds(t, "train p.safetensors --data scenes/ --loss auto+dice --flip --crop 1 --epochs 15 --batch 8 --lr 0.03 -o t.safetensors")
	e := jsonOf[qat.Evaluation](t, "eval t.safetensors --data scenes/")
	assert.Greater(t, *e.Details[0].MeanIoU, 0.9)

	// Case 66.
	succeeds(t, "run t.safetensors --input scenes/images/1.png -o out.png")
	mask, err := imagefile.Load("out.png")
	require.NoError(t, err)
	require.Equal(t, image.Rect(0, 0, 2*side, 2*side), mask.Bounds())
	assert.Equal(t, []uint8{1, 2}, []uint8{mask.(*image.Paletted).ColorIndexAt(2, 5), mask.(*image.Paletted).ColorIndexAt(13, 5)})
	succeeds(t, "run t.safetensors --input scenes/images -o masks/")
	requireSameFiles(t, "out.png", "masks/1.png")
	failsWith(t, exitFailure, "run t.safetensors --input scenes/images -o scenes/images", "could replace one")
	failsWith(t, exitUsage, "run t.safetensors --input cat.jpg -o out.jpg", "not .jpg")
}

func TestPicturesInAndOut(t *testing.T) {
	t.Chdir(t.TempDir())
	saveModule(t, "double.safetensors", nn.Upsample(nn.Nearest, 2, 2), nn.Input("x", 1, 3, 2, 2))
	for name, c := range map[string]color.NRGBA{"small": {10, 100, 200, 255}, "large": {10 + 51, 100 - 51, 200 + 51, 255}} {
		img := image.NewNRGBA(image.Rect(0, 0, 1, 1))
		img.Set(0, 0, c)
		writePNG(t, "pairs/"+name+"/a.png", img)
	}
	assert.Contains(t, succeeds(t, "eval double.safetensors --data pairs --std 0.25").stdout, "PSNR 13.98 dB") // 20·log₁₀ 5
	succeeds(t, "run double.safetensors --input pairs/small/a.png --bgr --mean 0.1,0.2,0.3 -o out.png")
	img, err := imagefile.Load("out.png")
	require.NoError(t, err)
	assert.Equal(t, color.RGBA{10, 100, 200, 255}, img.At(3, 3))
}

func TestSoundAndSensors(t *testing.T) {
	enterWorkspace(t)
	failsWith(t, exitFailure, "train spotter.safetensors --data words/ -o t.safetensors", "--sample-rate")
	succeeds(t, "train spotter.safetensors --data words/ --sample-rate 8000 --epochs 15 --batch 8 --lr 0.03 -o t.safetensors")
	succeeds(t, "convert t.safetensors --calibrate words/ -o words.safetensors")
	assert.InDelta(t, 1, accuracyOf(t, "words.safetensors", "words/"), 0)
	assert.Regexp(t, `^low\t`, succeeds(t, "run words.safetensors --input words/low/1.wav").stdout)
	assert.Contains(t, succeeds(t, "inspect words.safetensors").stdout, "sound: clips of 800 samples at 8000 Hz, 8 mels")
	succeeds(t, "compare spotter.safetensors words.safetensors --data words/")

	o := succeeds(t, "train sensor.safetensors --data readings.csv --label Occupancy --standardize --class-weights balanced --epochs 10 --batch 16 --lr 0.03 -o s.safetensors")
	assert.Contains(t, o.stderr, "binary cross-entropy with the class weights [9]")
	succeeds(t, "convert s.safetensors --calibrate readings.csv -o room.safetensors")
	assert.InDelta(t, 1, accuracyOf(t, "room.safetensors", "readings.csv"), 0)
	writeText(t, "new.csv", "light,heat\n650,21.5\n20,21.5\n")
	assert.Regexp(t, `^1\t1\t0\.\d+\n2\t0\t`, succeeds(t, "run room.safetensors --input new.csv").stdout)
}

// Case 64.
func TestARunGoesOnOnceABrokenFileIsRemoved(t *testing.T) {
	enterWorkspace(t)
	const line = "train untrained.safetensors --data photos/ --batch 2 --epochs 40 --resume -o t.safetensors"
	require.Equal(t, exitFailure, cancelledAt(t, "epoch 2/", line).code)
	writeText(t, "photos/cat/1.png", "broken")
	failsWith(t, exitFailure, line, "1.png", "--skip-broken")
	require.NoError(t, os.Remove("photos/cat/1.png"))
	failsWith(t, exitFailure, line, "was 12 and is now 11", "--new-data")
	o := succeeds(t, line+" --new-data")
	assert.NotContains(t, o.stderr, "epoch 1/")
	assert.Contains(t, o.stdout, "200 steps")
}

// Case 66.
func TestAModelOnTheStandardOutputIsWhole(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it has no /dev/stdout")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	enterWorkspace(t)
	for _, line := range []string{"convert model.onnx", "train model.onnx --data train.npz --save-every 1"} {
		command := exec.CommandContext(t.Context(), self, strings.Fields(line+" -o /dev/stdout")...)
		command.Env = append(os.Environ(), asChild+"=1")
		content, err := command.Output()
		require.NoError(t, err)
		_, err = modelfile.Decode(content)
		assert.NoError(t, err, line)
	}
}

// Case 67.
func TestUnusedTextAndFloatLabels(t *testing.T) {
	enterWorkspace(t)
	arrays := arraysOf(t, "test.npz")
	labels := data.Array{Name: "y", Shape: arrays["y"].Shape, Floats: arrays["y"].AsFloats()}
	require.NoError(t, data.WriteArrays("floats.npz", arrays["x"], labels))
	assert.Contains(t, succeeds(t, "train model.onnx --data floats.npz -o t.safetensors").stderr, "loss: cross-entropy")
	assert.InDelta(t, accuracyOf(t, "model.onnx", "test.npz"), accuracyOf(t, "model.onnx", "floats.npz"), 0)

	writeText(t, "text.npz", strings.Replace(string(contentOf(t, "test.npz")), "'|u1'", "'|S1'", 1))
	_, err := data.ReadArrays("text.npz")
	require.ErrorContains(t, err, "it holds text")
	succeeds(t, "run model.onnx --input text.npz -o y.npz")
}

// Case 69.
func TestClassNamesInOtherEncodings(t *testing.T) {
	enterWorkspace(t)
	writeText(t, "wide.txt", "\xff\xfed\x00\n\x00\xe9\x00\r\x00\n\x00e\x00")
	succeeds(t, "convert model.onnx --classes wide.txt -o named.safetensors")
	assert.Equal(t, []string{"d", "é", "e"}, jsonOf[struct{ Classes []string }](t, "inspect named.safetensors").Classes)
	writeText(t, "windows.txt", "dog\ncaf\xe9\nemu\n")
	failsWith(t, exitFailure, "convert model.onnx --classes windows.txt -o named.safetensors", "windows.txt: line 2 is not UTF-8")
}

func TestACutAppliesToWhicheverModelIsONNX(t *testing.T) {
	enterWorkspace(t)
	succeeds(t, "train prepared.safetensors --data unlabelled.npy --teacher model.onnx --outputs scores -o t.safetensors")
	failsWith(t, exitFailure, "compare int8.safetensors model.onnx --data test.npz --outputs nothing", "model.onnx", "nothing")
}
