package onnx

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/testkit"
)

const customOperatorModel = "subpixel_quant_model"

func TestONNXSuite(t *testing.T) {
	paths := glob(t, testkit.Setting(t, "QAT_SHARED"), "onnx-suite", "*", "model.onnx")
	require.Len(t, paths, 66)
	for _, path := range paths {
		folder := filepath.Dir(path)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			read := func(name string) data.Array {
				arrays, err := data.ReadArrays(filepath.Join(folder, name))
				require.NoError(t, err)
				return arrays[0]
			}
			g, x, want := load(t, path), read("input.npy"), read("expected.npy")
			feeds := tensors{g.Inputs()[0].Name: {Shape: x.Shape, Floats: x.Floats}}
			got := run(t, g, feeds)[g.Outputs[0].Name]
			require.Equal(t, want.Shape, got.Shape)
			for i, v := range want.Floats {
				require.InDelta(t, v, got.Floats[i], 1e-5+1e-3*math.Abs(float64(v)))
			}
			requireRoundTrip(t, g, feeds)
		})
	}
}

// loadSmall gives a model of volumes a small one.
func loadSmall(t *testing.T, path string) *graph.Graph {
	t.Helper()
	g := load(t, path)
	if in := g.Inputs()[0]; graph.Elements(in.Dims) > 1<<22 {
		return load(t, path, InputShape(in.Name, 1, in.Dims[1], 40, 40, 40))
	}
	return g
}

func TestPublicModelsConvertAndComeBack(t *testing.T) {
	for _, path := range glob(t, testkit.Setting(t, "QAT_SHARED"), "models", "*", "*.onnx") {
		t.Run(modelName(path), func(t *testing.T) {
			if stem(path) == customOperatorModel {
				_, err := Load(path)
				require.ErrorContains(t, err, "onnx.brevitas.Quant in Quant_4, Quant_11,")
				return
			}
			g := loadSmall(t, path)
			feeds := randomFeeds(g)
			if g.Stage == graph.Float {
				requireRoundTrip(t, g, feeds)
				g = quantize(t, g, prepare.Config{}, feeds)
			}
			requireIntegerLayers(t, g)
			requireRoundTrip(t, g, feeds)
			_, err := g.Shapes(map[string][]int{g.Inputs()[0].Name: append([]int{5}, g.Inputs()[0].Dims[1:]...)})
			require.NoError(t, err, "the batch size is not part of a model")
		})
	}
}

func TestQuantizedZooStaysInIntegers(t *testing.T) {
	for _, path := range glob(t, testkit.Setting(t, "QAT_ZOO"), "*.qdq.onnx") {
		steps := strings.Fields(kinds(load(t, path)))
		require.Equal(t, "quantize", steps[0], path)
		require.Equal(t, "dequantize", steps[len(steps)-1], path)
		for _, kind := range steps[1 : len(steps)-1] {
			require.True(t, strings.HasSuffix(kind, "*") && kind != "quantize*", "%s has a %s", path, kind)
		}
	}
}

func modelName(path string) string { return filepath.Base(filepath.Dir(path)) + "/" + stem(path) }

// record has ONNX Runtime run models, and gives the path of the result for each, less ".onnx".
func record(t *testing.T, check bool, paths ...string) []string {
	t.Helper()
	folder := t.TempDir()
	args := append([]string{"-B", filepath.Join("testdata", "parity.py"), folder}, paths...)
	if check {
		args = append(args, "--check")
	}
	output, err := exec.CommandContext(t.Context(), testkit.Setting(t, "QAT_PYTHON"), args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	results := make([]string, len(paths))
	for i := range paths {
		results[i] = filepath.Join(folder, fmt.Sprint(i))
	}
	return results
}

// requireParity compares a float model as a whole, and a quantized one layer by layer.
func requireParity(t *testing.T, recorded string) {
	t.Helper()
	whole, layers := recorded+".onnx", recorded+".layers.onnx"
	if _, err := os.Stat(layers); err != nil {
		t.Log(requireAgreement(t, whole))
		return
	}
	t.Log("each layer:", requireAgreement(t, layers))
	t.Log("end to end:", compare(t, load(t, whole), recordings(t, whole)))
}

func TestParity(t *testing.T) {
	testkit.Setting(t, "QAT_PYTHON")
	for variable, pattern := range map[string]string{"QAT_SHARED": "models/*/*.onnx", "QAT_ZOO": "*.onnx"} {
		t.Run(variable, func(t *testing.T) {
			for _, path := range glob(t, testkit.Setting(t, variable), pattern) {
				if stem(path) != customOperatorModel {
					t.Run(modelName(path), func(t *testing.T) { requireImportAndExportParity(t, path) })
				}
			}
		})
	}
}

func requireImportAndExportParity(t *testing.T, path string) {
	g := loadSmall(t, path)
	feeds := randomFeeds(g)
	if g.Stage == graph.Float {
		g = quantize(t, g, prepare.Config{}, feeds)
	}
	requireIntegerLayers(t, g)
	requireRoundTrip(t, g, feeds)
	exported := filepath.Join(t.TempDir(), "int8.onnx")
	require.NoError(t, Save(exported, g))
	t.Run("import", func(t *testing.T) { requireParity(t, record(t, false, path)[0]) })
	t.Run("export", func(t *testing.T) { requireParity(t, record(t, true, exported)[0]) })
}

// Each of these computes with its sizes, has a state, or is for one sample.
func TestPretrainedModelsAgreeAndConvert(t *testing.T) {
	testkit.Setting(t, "QAT_PYTHON")
	paths := glob(t, testkit.Setting(t, "QAT_SHARED"), "pretrained", "*", "*.onnx")
	for i, recorded := range record(t, false, paths...) {
		t.Run(modelName(paths[i]), func(t *testing.T) {
			g, runs := load(t, paths[i]), recordings(t, recorded+".onnx")
			require.GreaterOrEqual(t, compare(t, g, runs).decibels, 60.0)
			requireRoundTrip(t, g, runs[0].in)
			requireRoundTrip(t, quantize(t, g, prepare.Config{}, runs[0].in), runs[0].in)
		})
	}
}

func TestPretrainedModelsHaveTheirStatesFound(t *testing.T) {
	states := map[string][]string{"dtln/stage1": {"input_3"}, "gtcrn/stream": {"conv_cache", "tra_cache", "inter_cache"}, "silero/vad": {"state"}}
	for name, want := range states {
		float := load(t, filepath.Join(testkit.Setting(t, "QAT_SHARED"), "pretrained", name+".onnx"))
		for _, g := range []*graph.Graph{float, quantize(t, float, prepare.Config{}, randomFeeds(float))} {
			var got []string
			for in := range lowering.States(g) {
				got = append(got, in.Name)
			}
			assert.ElementsMatch(t, want, got, "%s, %s", name, g.Stage)
		}
	}
}

func TestExportsPassTheCheckerAndAgreeWithONNXRuntime(t *testing.T) {
	testkit.Setting(t, "QAT_PYTHON")
	models, folder := exportable(t), t.TempDir()
	var paths []string
	for _, m := range models {
		paths = append(paths, filepath.Join(folder, strings.ReplaceAll(m.name, "/", "-")+".onnx"))
		require.NoError(t, Save(paths[len(paths)-1], m.graph))
	}
	for i, recorded := range record(t, true, paths...) {
		t.Run(models[i].name, func(t *testing.T) {
			requireParity(t, recorded)
			assert.Equal(t, models[i].graph.Meta, load(t, recorded+".onnx").Meta)
		})
	}
}
