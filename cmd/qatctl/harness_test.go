package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
)

// asChild makes the test binary act as qatctl, for tests that need a real process.
const asChild = "QATCTL_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(asChild) != "" {
		main()
	}
	os.Exit(m.Run())
}

// outcome is what a user sees of a command.
type outcome struct {
	code           int
	stdout, stderr string
}

// qatctl runs a command line whose arguments hold no spaces, followed by any others.
func qatctl(t *testing.T, line string, more ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	code := execute(t.Context(), append(strings.Fields(line), more...), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func succeeds(t *testing.T, line string, more ...string) outcome {
	t.Helper()
	o := qatctl(t, line, more...)
	require.Zero(t, o.code, "qatctl %s\n%s", line, o.stderr)
	return o
}

// failsWith checks that a command ends with that code, prints no result, and says all of the texts.
func failsWith(t *testing.T, code int, line string, texts ...string) {
	t.Helper()
	o := qatctl(t, line)
	require.Equal(t, code, o.code, "qatctl %s\n%s", line, o.stderr)
	require.Empty(t, o.stdout)
	for _, text := range texts {
		require.Contains(t, o.stderr, text)
	}
}

// jsonOf decodes the result of a command. Tests spell the keys themselves, since scripts depend on them.
func jsonOf[T any](t *testing.T, line string, more ...string) (result T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(succeeds(t, line, append(more, "--json")...).stdout), &result))
	return result
}

func accuracyOf(t *testing.T, model, set string) float64 {
	t.Helper()
	return jsonOf[struct{ Accuracy float64 }](t, "eval "+model+" --data "+set).Accuracy
}

// outputsOf gives the bytes that a model answers the test set with.
func outputsOf(t *testing.T, model string) []byte {
	t.Helper()
	succeeds(t, "run "+model+" --input test.npz -o outputs.npz")
	return contentOf(t, "outputs.npz")
}

func contentOf(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func writeText(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
}

func arraysOf(t *testing.T, path string) map[string]data.Array {
	t.Helper()
	list, err := data.ReadArrays(path)
	require.NoError(t, err)
	arrays := map[string]data.Array{}
	for _, a := range list {
		arrays[a.Name] = a
	}
	return arrays
}

func requireSameFiles(t *testing.T, want, got string) {
	t.Helper()
	require.True(t, bytes.Equal(contentOf(t, want), contentOf(t, got)), "%s and %s differ", want, got)
}

// sharedFile skips the test unless QAT_SHARED names the folder of public models and test cases.
func sharedFile(t *testing.T, path ...string) string {
	t.Helper()
	folder := testkit.Setting(t, "QAT_SHARED")
	return filepath.Join(folder, filepath.Join(path...))
}

// The task of the tests is to tell which channel of a noisy image is the brightest.
const side, trainingSamples, testSamples = 8, 128, 60

// classNames is not in the order of the names, so that a mix-up of the two orders shows.
var classNames = []string{"dog", "cat", "emu"}

// workspaceFiles holds what the first call of enterWorkspace made.
var workspaceFiles map[string][]byte

// enterWorkspace moves the test to a new folder with the files that the help and the manual speak of.
func enterWorkspace(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	if workspaceFiles != nil {
		for path, content := range workspaceFiles {
			writeText(t, path, string(content))
		}
		return
	}
	writeData(t)
	writeModels(t)
	writeJobs(t)
	files := map[string][]byte{}
	require.NoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = contentOf(t, path)
		}
		return err
	}))
	workspaceFiles = files
}

func writeModels(t *testing.T) {
	saveModule(t, "untrained.safetensors", nn.Sequential(
		nn.Conv2d(3, 8, 3, nn.Padding(1)), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2),
		nn.Conv2d(8, 8, 3, nn.Padding(1)), nn.BatchNorm2d(8), nn.ReLU(),
		nn.GlobalAvgPool2d(), nn.Flatten(), nn.Dropout(0.1), nn.Linear(8, len(classNames)),
	), nn.Input("image", 1, 3, side, side), nn.Outputs("scores"))
	succeeds(t, "train untrained.safetensors --data train.npz --epochs 8 --batch 16 --lr 0.02 --threads 1 -o float.safetensors")
	succeeds(t, "export float.safetensors -o model.onnx")
	succeeds(t, "prepare model.onnx --calibrate train.npz --classes names.txt -o prepared.safetensors")
	succeeds(t, "train prepared.safetensors --data train.npz --threads 1 --log log.jsonl -o trained.safetensors")
	succeeds(t, "convert trained.safetensors -o int8.safetensors")
}

func saveModule(t *testing.T, path string, module any, options ...nn.TraceOption) {
	t.Helper()
	require.NoError(t, nn.Initialize(module, 1))
	m, err := qat.Trace(module, options...)
	require.NoError(t, err)
	require.NoError(t, m.Save(path))
}

func writeData(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	x, y := randomSamples(random, trainingSamples)
	require.NoError(t, errors.Join(data.WriteArrays("train.npz", x, y), data.WriteArrays("unlabelled.npy", x)))
	x, y = randomSamples(random, testSamples)
	require.NoError(t, errors.Join(data.WriteArrays("test.npz", x, y), data.WriteArrays("x.npy", x)))
	var file bytes.Buffer
	for i := range 12 {
		file.Reset()
		require.NoError(t, png.Encode(&file, randomImage(random, i%3, side)))
		writeText(t, fmt.Sprintf("photos/%s/%d.png", classNames[i%3], i), file.String())
	}
	file.Reset()
	require.NoError(t, jpeg.Encode(&file, randomImage(random, 1, side+2), nil))
	writeText(t, "cat.jpg", file.String())
	writeText(t, "names.txt", strings.Join(classNames, "\n")+"\n")
	writeText(t, "layers.yaml", cleanConfig)
}

const cleanConfig = `weights:
  bits: 4
activations:
  bits: 6
  observer: min_max
layers:
  - type: linear
    float: true
`

func randomImage(random *rand.Rand, class, size int) *image.NRGBA {
	img := image.NewNRGBA(image.Rect(0, 0, size, size))
	for i := range size * size {
		pixel := [3]uint8{uint8(random.IntN(156)), uint8(random.IntN(156)), uint8(random.IntN(156))}
		pixel[class] += 100
		img.SetNRGBA(i%size, i/size, color.NRGBA{pixel[0], pixel[1], pixel[2], 255})
	}
	return img
}

func randomSamples(random *rand.Rand, count int) (x, y data.Array) {
	x = data.Array{Name: "x", Shape: []int{count, 3, side, side}}
	y = data.Array{Name: "y", Shape: []int{count}, Integer: true}
	for i := range count {
		img := randomImage(random, i%3, side)
		for j := range 3 * side * side {
			x.Floats = append(x.Floats, float32(img.Pix[4*(j%(side*side))+j/(side*side)])/255)
		}
		y.Uint8s = append(y.Uint8s, uint8(i%3))
	}
	return x, y
}

// cancelledAt runs a command, and cancels it as Ctrl-C does once it has written text to standard error.
func cancelledAt(t *testing.T, text, line string) outcome {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var stdout, stderr strings.Builder
	watch := writerFunc(func() {
		if strings.Contains(stderr.String(), text) {
			cancel()
		}
	})
	watch()
	code := execute(ctx, strings.Fields(line), &stdout, io.MultiWriter(&stderr, watch))
	return outcome{code, stdout.String(), stderr.String()}
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}
