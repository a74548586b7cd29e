package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
)

func TestONNXSuite(t *testing.T) {
	models, err := filepath.Glob(sharedFile(t, "onnx-suite", "*", "model.onnx"))
	require.NoError(t, err)
	require.Len(t, models, 66)
	for _, model := range models {
		folder := filepath.Dir(model)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			output := filepath.Join(t.TempDir(), "y.npz")
			succeeds(t, "run", model, "--input", filepath.Join(folder, "input.npy"), "-o", output)
			got, want := onlyArray(t, output), onlyArray(t, filepath.Join(folder, "expected.npy"))
			require.Equal(t, want.Shape, got.Shape)
			for i, v := range want.Floats {
				require.InDelta(t, v, got.Floats[i], 1e-5+1e-3*math.Abs(float64(v)))
			}
		})
	}
}

func onlyArray(t *testing.T, path string) data.Array {
	t.Helper()
	arrays, err := data.ReadArrays(path)
	require.NoError(t, err)
	require.Len(t, arrays, 1)
	return arrays[0]
}

func TestACustomOperatorIsRefusedByName(t *testing.T) {
	t.Chdir(sharedFile(t, "models", "espcn"))
	failsWith(t, exitFailure, "inspect subpixel_quant_model.onnx", "subpixel_quant_model.onnx", "onnx.brevitas.Quant in Quant_4, Quant_11,")
}

func TestIntegerInputsAndOutputsAreRawCodes(t *testing.T) {
	model := sharedFile(t, "models", "mlperf-tiny", "kws_ref_model.onnx")
	t.Chdir(t.TempDir())
	require.NoError(t, data.WriteArrays("x.npy", data.Array{Name: "x", Shape: []int{1, 49, 10, 1}, Int8s: make([]int8, 490), Integer: true}))
	require.Equal(t, "y.npz: Identity int8 1x12\n", succeeds(t, "run --input x.npy -o y.npz", model).stdout)
	var sum int
	for _, code := range arraysOf(t, "y.npz")["Identity"].Int8s {
		sum += int(code) + 128
	}
	require.InDelta(t, 256, sum, 6, "a softmax in steps of 1/256")
}

func TestIntegersKeepTheirValuesAndTypes(t *testing.T) {
	model, err := filepath.Abs("../../onnx/testdata/integers/exact/uint64.onnx")
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	x := data.Array{Name: "x", Shape: []int{1, 6}, Int64s: []int64{1<<24 + 1, 1<<53 + 1, -2, 0, 1, 2}, Type: graph.U64}
	require.NoError(t, data.WriteArrays("x.npy", x))
	require.Contains(t, succeeds(t, "run --input x.npy", model).stdout, "uint64 1x6: 16777217 9007199254740993 18446744073709551614 0 1 2\n")
	succeeds(t, "run --input x.npy -o y.npz", model)
	y := arraysOf(t, "y.npz")
	require.Equal(t, []int64{1<<24 - 2, 1 << 53, 31335, 3, 101, 7}, y["Add0"].Int64s)
	require.Equal(t, []graph.DType{graph.U64, graph.Bool}, []graph.DType{y["Add0"].Type, y["Equal10"].Type})

	x.Type = graph.I64
	require.NoError(t, data.WriteArrays("x.npy", x))
	failsWith(t, exitFailure, "run --input x.npy "+model, "uint64", "index 2")
}

type sumAndDifference struct{}

func (sumAndDifference) Forward(a, b *nn.Value) (sum, difference *nn.Value) {
	return a.Add(b), a.Sub(b)
}

func TestRunKeysArraysByName(t *testing.T) {
	t.Chdir(t.TempDir())
	saveModule(t, "model", &sumAndDifference{}, nn.Input("a"), nn.Input("b"), nn.Outputs("sum", "difference"))
	a := data.Array{Name: "a", Shape: []int{1, 2}, Floats: []float32{5, math.MaxFloat32}}
	b := data.Array{Name: "b", Shape: []int{1, 2}, Floats: []float32{1.5, math.MaxFloat32}}
	require.NoError(t, data.WriteArrays("in.npz", b, a))

	succeeds(t, "run model --input in.npz -o out.npz")
	out := arraysOf(t, "out.npz")
	require.Equal(t, []float32{6.5, float32(math.Inf(1))}, out["sum"].Floats)
	require.Equal(t, []float32{3.5, 0}, out["difference"].Floats)
	require.Equal(t, "sum f32 1x2: 6.5 +Inf\ndifference f32 1x2: 3.5 0\n", succeeds(t, "run model --input in.npz").stdout)
	require.JSONEq(t, `{"outputs": [
		{"name": "sum", "type": "f32", "shape": [1, 2], "values": [6.5, null]},
		{"name": "difference", "type": "f32", "shape": [1, 2], "values": [3.5, 0]}]}`,
		succeeds(t, "run model --input in.npz --json").stdout)

	failsWith(t, exitFailure, "run model --input in.npz -o out.npy", "out.npy")
	require.NoError(t, data.WriteArrays("in.npz", a))
	failsWith(t, exitFailure, "run model --input in.npz", "in.npz", `nothing for the input "b"`)

	failsWith(t, exitFailure, "bench model", "--shape")
	failsWith(t, exitUsage, "bench model --shape 1x2", "NAME=1x2")
	require.Contains(t, succeeds(t, "bench model --shape a=4x2 --shape b=4,2 --duration 1ms").stdout, "a=4x2 b=4x2")
	require.Contains(t, succeeds(t, "inspect model").stderr, "--shape")
}

func TestRunLabelsAnImage(t *testing.T) {
	enterWorkspace(t)
	require.Regexp(t, `^cat\t(0\.[5-9]|1\.0)\d{3}\n$`, succeeds(t, "run int8.safetensors --input cat.jpg").stdout)
	require.Regexp(t, `^1\t`, succeeds(t, "run model.onnx --input cat.jpg").stdout)
	require.Regexp(t, `^emu\t`, succeeds(t, "run model.onnx --input photos/emu/2.png --classes names.txt").stdout)

	var sum float64
	type guess struct {
		Class       int
		Label       string
		Probability float64
	}
	guesses := jsonOf[struct{ Predictions []guess }](t, "run int8.safetensors --input cat.jpg --top 5").Predictions
	require.Len(t, guesses, len(classNames))
	for _, g := range guesses {
		require.Equal(t, classNames[g.Class], g.Label)
		sum += g.Probability
	}
	require.InDelta(t, 1, sum, 1e-5)
}

func TestAnImageForAModelThatIsNoClassifier(t *testing.T) {
	t.Chdir(t.TempDir())
	writeData(t)
	saveModule(t, "filter", nn.Conv2d(3, 2, 1), nn.Input("image", 1, 3, side, side))
	o := qatctl(t, "run filter --input cat.jpg")
	require.Equal(t, exitFailure, o.code)
	require.Regexp(t, `filter on cat.jpg: the model is not a classifier: .*; save its outputs with -o OUT.npz, or a mask or an image with -o OUT.png\n$`, o.stderr)
	require.NotContains(t, o.stderr, "Preprocess")
	succeeds(t, "run filter --input cat.jpg -o OUT.npz")
	require.Equal(t, []int{1, 2, side, side}, onlyArray(t, "OUT.npz").Shape)
}

func TestImageSettingsTravelWithTheModel(t *testing.T) {
	t.Chdir(t.TempDir())
	writeData(t)
	saveModule(t, "identity", nn.Sequential(nn.Flatten()), nn.Input("x", 1, 3, side, side))
	succeeds(t, "run identity --input photos/dog/0.png -o plain.npy")
	succeeds(t, "convert identity --mean 0.5,0.25,0 --std 0.5 -o normalizing")
	succeeds(t, "run normalizing --input photos/dog/0.png -o normalized.npy")
	got := onlyArray(t, "normalized.npy").Floats
	for i, pixel := range onlyArray(t, "plain.npy").Floats {
		require.InDelta(t, (pixel-[]float32{0.5, 0.25, 0}[i/(side*side)])/0.5, got[i], 1e-6)
	}

	succeeds(t, "convert normalizing --image-size 4x6 --short-side 7 --filter bicubic -o cropping")
	require.Contains(t, succeeds(t, "inspect cropping").stdout, "images: 3x4x6, short side 7, bicubic, mean 0.5,0.25,0, std 0.5\n")
	require.Equal(t, "y.npy: y f32 1x72\n", succeeds(t, "run cropping --input cat.jpg -o y.npy").stdout)
}

func TestEvalAgreesWithRun(t *testing.T) {
	enterWorkspace(t)
	set := arraysOf(t, "test.npz")
	labels := set["y"].Uint8s
	slices.Reverse(labels[:20]) // so that some answers are wrong
	require.NoError(t, data.WriteArrays("mixed.npz", set["x"], set["y"]))
	succeeds(t, "run int8.safetensors --input mixed.npz -o y.npy")
	scores, correct := onlyArray(t, "y.npy"), 0
	for i, row := range slices.Collect(slices.Chunk(scores.Floats, len(classNames))) {
		if row[labels[i]] == slices.Max(row) {
			correct++
		}
	}
	require.Less(t, correct, testSamples)
	require.InDelta(t, float64(correct)/testSamples, accuracyOf(t, "int8.safetensors --batch 7", "mixed.npz"), 1e-12)
	require.Contains(t, succeeds(t, "eval trained.safetensors --data mixed.npz").stdout, fmt.Sprintf("(%d of %d)", correct, testSamples))
	require.Contains(t, succeeds(t, "eval int8.safetensors --data mixed.npz --samples 9").stdout, "on 9 samples")

	for i := range scores.Floats {
		scores.Floats[i] += 2
	}
	scores.Name = "y"
	require.NoError(t, data.WriteArrays("values.npz", set["x"], scores))
	require.Equal(t, "output scores on 60 samples: mean squared error 4, mean absolute error 2\n", succeeds(t, "eval int8.safetensors --data values.npz").stdout)
}

func TestFoldersAreMatchedToClassNames(t *testing.T) {
	enterWorkspace(t)
	require.Greater(t, accuracyOf(t, "int8.safetensors", "photos"), 0.9)
	require.Greater(t, accuracyOf(t, "model.onnx --classes names.txt", "photos"), 0.9)
	require.Less(t, accuracyOf(t, "model.onnx", "photos"), 0.5)

	require.NoError(t, os.CopyFS("some/emu", os.DirFS("photos/emu")))
	o := succeeds(t, "train untrained.safetensors --data photos --val some --epochs 60 --lr 0.02 -o out")
	require.Contains(t, o.stdout, "accuracy 100.00%")
	require.Equal(t, slices.Sorted(slices.Values(classNames)), jsonOf[inspected](t, "inspect out").Classes)
	require.True(t, strings.HasPrefix(succeeds(t, "run out --input cat.jpg").stdout, "cat\t"))
}

func TestACutAndAFixedInput(t *testing.T) {
	model, err := filepath.Abs("../../onnx/testdata/sizes/branches.onnx")
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	x := data.Array{Name: "x", Shape: []int{1, 2, 1}, Floats: []float32{0, 0}}
	require.NoError(t, data.WriteArrays("x.npz", x))
	require.NoError(t, data.WriteArrays("on.npz", x, data.Array{Name: "flag", Floats: []float32{1}}))
	require.Equal(t, "If5 f32 1x2x1: 1 1\n", succeeds(t, "run --input x.npz --outputs If5 --onnx-value flag=0", model).stdout)
	require.Equal(t, "If5 f32 1x2x1: 0 0\n", succeeds(t, "run --input on.npz --outputs If5", model).stdout)
	require.Contains(t, qatctl(t, "run --input on.npz --outputs If5 --onnx-value flag=0", model).stderr, "--onnx-value flag=1")
	require.Contains(t, qatctl(t, "run --input x.npz --outputs y", model).stderr, `no tensor "y"`)
}
