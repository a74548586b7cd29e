package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/testkit"
)

func TestTrainedConvertedAndExportedGiveTheSameBits(t *testing.T) {
	for _, flags := range []string{"", "--weight-bits 4 --act-bits 4", "--weight-bits 3 --per-tensor --equalize --observer histogram"} {
		t.Run(flags, func(t *testing.T) {
			enterWorkspace(t)
			succeeds(t, "prepare model.onnx -o p "+flags)
			succeeds(t, "train p --data train.npz --batch 16 -o t")
			succeeds(t, "convert t -o c")
			succeeds(t, "export c -o e")
			require.Greater(t, accuracyOf(t, "c", "test.npz"), 0.9)

			want := outputsOf(t, "t")
			require.NotEqual(t, want, outputsOf(t, "model.onnx"))
			for _, isa := range kernels.Available() {
				t.Setenv("QAT_ISA", isa.String())
				for _, model := range []string{"t", "c", "c --threads 1", "c --threads 3", "e"} {
					require.Equal(t, want, outputsOf(t, model), "%s on %s", model, isa)
				}
				succeeds(t, "convert t -o again")
				requireSameFiles(t, "c", "again")
			}
		})
	}
}

func TestConvertCalibratesInOneCommand(t *testing.T) {
	enterWorkspace(t)
	o := succeeds(t, "convert model.onnx --calibrate unlabelled.npy --classes names.txt -o direct")
	size := len(contentOf(t, "direct"))
	require.Equal(t, fmt.Sprintf("direct: converted model, 3 of 3 weighted layers quantized, %d bytes\n", size), o.stdout)
	require.Greater(t, accuracyOf(t, "direct", "test.npz"), 0.9)

	succeeds(t, "convert prepared.safetensors -o stepwise")
	requireSameFiles(t, "direct", "stepwise")
	succeeds(t, "prepare model.onnx --classes names.txt -o blank")
	succeeds(t, "convert blank --calibrate train.npz -o late")
	requireSameFiles(t, "direct", "late")

	for _, flags := range []string{"--samples 4", "--correct-bias=false"} {
		succeeds(t, "convert model.onnx --calibrate train.npz -o other "+flags)
		require.NotEqual(t, outputsOf(t, "direct"), outputsOf(t, "other"), flags)
	}
}

func TestCalibrationKeepsTheAccuracyOfFashionMNIST(t *testing.T) {
	model, set := sharedFile(t, "models", "fashion", "fashion.onnx"), testkit.Setting(t, "QAT_FASHION")
	t.Chdir(t.TempDir())
	succeeds(t, "convert -o int8", model, "--calibrate", set)
	type score struct{ Accuracy, Samples float64 }
	float, quantized := jsonOf[score](t, "eval", model, "--data", set), jsonOf[score](t, "eval int8 --data", set)
	require.Equal(t, 10_000.0, float.Samples)
	require.InDelta(t, 0.9053, float.Accuracy, 0.0002, "PyTorch's figure")
	require.GreaterOrEqual(t, quantized.Accuracy, float.Accuracy-0.003)
}

// widths gives the bits of the weights of each weighted layer, and those of its result.
func widths(t *testing.T, model string) string {
	var texts []string
	for _, l := range jsonOf[inspected](t, "inspect "+model).Layers {
		if l.WeightBits > 0 {
			texts = append(texts, fmt.Sprintf("w%da%d", l.WeightBits, l.Bits))
		}
	}
	return strings.Join(texts, " ")
}

func TestFlagsAndConfigurationSetTheWidths(t *testing.T) {
	enterWorkspace(t)
	for line, want := range map[string]string{
		"prepare model.onnx":                                                               "w8a8 w8a8 w8a32",
		"prepare model.onnx --weight-bits 4 --act-bits 5":                                  "w8a5 w4a8 w8a32",
		"prepare model.onnx --weight-bits 2 --edge-bits 3":                                 "w3a8 w2a8 w3a32",
		"prepare float.safetensors --keep-float 0":                                         "w32a32 w8a8 w8a32",
		"prepare model.onnx --config layers.yaml":                                          "w8a6 w4a32 w32a32",
		"prepare model.onnx --config layers.yaml --weight-bits 3":                          "w8a6 w3a32 w32a32",
		"convert model.onnx":                                                               "w32a32 w32a32 w32a32",
		"convert model.onnx --dtype BF16":                                                  "w16a32 w16a32 w16a32",
		"convert trained.safetensors --dtype f32":                                          "w32a32 w32a32 w32a32",
		"convert trained.safetensors --dtype int8":                                         "w8a8 w8a8 w8a32",
		"convert model.onnx --calibrate x.npy --config layers.yaml":                        "w8a6 w4a32 w32a32",
		"convert untrained.safetensors --calibrate x.npy --float-dtype f16 --keep-float 0": "w16a32 w8a8 w8a32",
	} {
		t.Run(line, func(t *testing.T) {
			succeeds(t, line+" -o out")
			require.Equal(t, want, widths(t, "out"))
		})
	}
}

func TestFloatTypesStayCloseToTheModel(t *testing.T) {
	enterWorkspace(t)
	succeeds(t, "run model.onnx --input x.npy -o want.npz")
	want := arraysOf(t, "want.npz")["scores"].Floats
	for dtype, tolerance := range map[string]float64{"f32": 0, "f16": 0.02, "bf16": 0.2} {
		succeeds(t, "convert model.onnx -o out --dtype "+dtype)
		succeeds(t, "run out --input x.npy -o got.npz")
		testkit.Close(t, want, arraysOf(t, "got.npz")["scores"].Floats, tolerance, dtype)
	}
}

func TestConfigurationsAsPeopleTypeThem(t *testing.T) {
	enterWorkspace(t)
	succeeds(t, "prepare model.onnx --config layers.yaml -o clean")
	changed := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanConfig) }
	for name, text := range map[string]string{
		"byte order mark":  "\ufeff" + cleanConfig,
		"CRLF":             changed("\n", "\r\n"),
		"capitals":         strings.ToUpper(cleanConfig),
		"another spelling": changed("min_max", "MinMax"),
		"comments":         "# four bits\n---\n" + changed("\n", "  # why\n\n"),
		"no last newline":  strings.TrimSpace(cleanConfig),
		"JSON":             `{"weights": {"bits": 4}, "activations": {"bits": 6, "observer": "min_max"}, "layers": [{"type": "linear", "float": true}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			writeText(t, "typed.yaml", text)
			succeeds(t, "prepare model.onnx --config typed.yaml -o typed")
			requireSameFiles(t, "clean", "typed")
		})
	}
	for _, c := range []struct {
		from, to string
		line     int
	}{
		{"activations", "activatons", 3},
		{"activations", "weights", 3},
		{"  bits: 4", "\tbits: 4", 2},
		{"bits: 4", "bits:4", 2},
		{"bits: 6", "bits: 16", 4},
		{"min_max", "min_max.", 5},
		{"weights", "```yaml\nweights", 1},
	} {
		writeText(t, "typed.yaml", changed(c.from, c.to))
		failsWith(t, exitFailure, "prepare model.onnx --config typed.yaml -o out", fmt.Sprintf("typed.yaml: line %d: ", c.line))
	}
}

func TestClassFilesAsPeopleTypeThem(t *testing.T) {
	enterWorkspace(t)
	writeText(t, "typed.txt", "\ufeffsea lion \r\n cat\r\nemu\r\n\r\n")
	succeeds(t, "convert model.onnx --classes typed.txt -o out")
	require.Equal(t, []string{"sea lion", "cat", "emu"}, jsonOf[inspected](t, "inspect out").Classes)

	writeText(t, "typed.txt", "dog\n\ncat\nemu\n")
	failsWith(t, exitFailure, "convert model.onnx --classes typed.txt -o out", "typed.txt:2")
}

func TestSurprisesGetANoteUnlessQuiet(t *testing.T) {
	enterWorkspace(t)
	for line, note := range map[string]string{
		"convert model.onnx -o out":                        "stays float",
		"convert trained.safetensors -o out.onnx":          "out.onnx is a safetensors file",
		"export trained.safetensors -o out.safetensors":    "out.safetensors is an ONNX file",
		"train model.onnx --data train.npz -o out":         "trains in float",
		"train trained.safetensors --data test.npz -o out": "--thaw",
		"eval model.onnx --data photos":                    "no class names",
	} {
		o := succeeds(t, line)
		require.Contains(t, o.stderr, note)
		require.Equal(t, outcome{stdout: o.stdout}, qatctl(t, line+" --quiet"))
	}
}

func TestCalibrationEndsWithAVerdict(t *testing.T) {
	enterWorkspace(t)
	const convert = "convert model.onnx --calibrate train.npz -o int8.safetensors"
	require.Regexp(t, `output ".*" is close to float \(\d+\.\d dB on 64 samples\)`, succeeds(t, convert).stderr)
	require.Empty(t, succeeds(t, convert+" --quiet").stderr)
	require.Contains(t, succeeds(t, "compare model.onnx int8.safetensors --data test.npz").stdout, "is close to float")

	writeText(t, "coarse.yaml", "activations: {observer: fixed, options: {max: 3000}}")
	warning := `warning: output ".*" has collapsed .* the harm begins at ".+"; .*--keep-float`
	for _, command := range []string{convert + " --force", "prepare model.onnx --calibrate train.npz -o int8.safetensors"} {
		require.Regexp(t, warning, succeeds(t, command+" --config coarse.yaml --promote=false --quiet").stderr)
	}
	require.Regexp(t, warning, succeeds(t, "compare model.onnx int8.safetensors --data test.npz").stdout)
	type verdict struct{ Outputs []struct{ Grade string } }
	require.Equal(t, "close", jsonOf[struct{ Verdict verdict }](t, convert).Verdict.Outputs[0].Grade)
}
