package main

import (
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
)

func TestExamplesOfTheHelpRun(t *testing.T) {
	root := rootCommand()
	for _, cmd := range append(root.Commands(), root) {
		t.Run(cmd.Name(), func(t *testing.T) {
			enterWorkspace(t)
			help := succeeds(t, strings.TrimPrefix(cmd.CommandPath(), "qatctl")+" --help")
			require.Empty(t, help.stderr)
			require.Contains(t, help.stdout, cmd.Example)
			require.NotZero(t, runScript(t, cmd.Example))
		})
	}
}

func TestHelpOfEveryFlagFitsOneLine(t *testing.T) {
	const columns = 100
	root := rootCommand()
	for _, cmd := range append(root.Commands(), root) {
		help := succeeds(t, strings.TrimPrefix(cmd.CommandPath(), "qatctl")+" --help").stdout
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			lines := regexp.MustCompile(`(?m)^ +(-\w, )?--`+flag.Name+` .*$`).FindAllString(help, -1)
			require.Len(t, lines, 1, "%s --%s", cmd.Name(), flag.Name)
			require.NotContains(t, flag.Usage, "\n")
		})
		for _, line := range strings.Split(strings.Replace(help, cmd.Example, "", 1), "\n") {
			assert.LessOrEqual(t, utf8.RuneCountInString(line), columns, "%s: %s", cmd.Name(), line)
		}
	}
}

func TestHelpPrintsFlagsInGroups(t *testing.T) {
	for command, groups := range map[string]map[string]string{
		"train":   {"Data": "data", "Optimizer": "lr", "Validation": "val", "General": "json", "ONNX import": "outputs"},
		"convert": {"General": "quiet", "Calibration": "samples", "Quantization": "keep-float", "Image input": "mean"},
	} {
		help := succeeds(t, command+" --help").stdout
		for title, flag := range groups {
			require.Regexp(t, `\n\n`+title+`:\n(  .*\n)* +(-\w, )?--`+flag+` `, help)
		}
	}
}

// runScript runs each line but comments, and counts them. It keeps benchmarks short.
func runScript(t *testing.T, script string) (commands int) {
	for line := range strings.Lines(script) {
		line, _, _ = strings.Cut(line, "#")
		variable, line, isCommand := strings.Cut(line, "qatctl ")
		if !isCommand {
			require.Empty(t, strings.TrimSpace(variable))
			continue
		}
		commands++
		t.Run("", func(t *testing.T) {
			if name, value, ok := strings.Cut(strings.TrimSpace(variable), "="); ok {
				t.Setenv(name, value)
			}
			if strings.HasPrefix(line, "bench") {
				line += " --duration 1ms"
			}
			if strings.Contains(line, "--resume") {
				_, output, _ := strings.Cut(line, " -o ")
				require.NoError(t, os.RemoveAll(strings.Fields(output)[0])) // that of another example
			}
			require.NotEmpty(t, succeeds(t, line).stdout)
		})
	}
	return commands
}

func TestVersionNamesTheBuild(t *testing.T) {
	defer func(before string) { version = before }(version)
	version = "v1.2.3"
	text := succeeds(t, "--version").stdout
	require.Regexp(t, `^qatctl v1\.2\.3 \(.*generic.*\)\n$`, text)
	require.Contains(t, text, runtime.GOARCH)
}

func TestCompletion(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		require.Contains(t, succeeds(t, "completion "+shell).stdout, "__complete")
	}
	require.Regexp(t, `^train\t`, succeeds(t, "__complete tr").stdout)
	require.Regexp(t, `^--weight-bits\t`, succeeds(t, "__complete prepare --wei").stdout)
	require.Regexp(t, "^int8\nf32\nbf16\nf16\n", succeeds(t, "__complete convert --dtype", "").stdout)
}

func TestWrongCallsExitWithTwo(t *testing.T) {
	enterWorkspace(t)
	const training = "train prepared.safetensors --data train.npz -o out "
	for line, text := range map[string]string{
		"":                                      "one of the commands prepare, train,",
		"trian":                                 "Did you mean this?\n\ttrain",
		"help nothing":                          `unknown command "nothing"`,
		"completion":                            "bash, zsh",
		"completion csh":                        `unknown command "csh"`,
		"inspect":                               "it takes 1 MODEL",
		"inspect model.onnx --jsn":              "unknown flag: --jsn",
		"compare model.onnx --data test.npz":    "it takes 2 MODELs",
		"eval model.onnx":                       `"data" not set`,
		"prepare model.onnx":                    `"output" not set`,
		"prepare model.onnx --output=":          "it must name a file",
		"prepare model.onnx --act-bits 9":       "from 2 to 8",
		"prepare model.onnx --mean red":         "one number",
		"prepare model.onnx --image-size 1x2x3": "one size or two",
		"prepare model.onnx -o out --samples 9": "--samples needs --calibrate",

		"convert model.onnx -o out --dtype int4":                         "one of int8, f32, bf16, f16",
		"convert model.onnx -o out --weight-bits 4":                      "--weight-bits needs --calibrate",
		"convert model.onnx -o out --dtype f16 --calibrate train.npz":    "--calibrate needs --dtype int8",
		"convert model.onnx -o ./model.onnx":                             "would replace model.onnx",
		"run int8.safetensors --input x.npy -o x.npy":                    "would replace x.npy",
		"run int8.safetensors --input x.npy --top 2":                     "--top needs an image",
		"run int8.safetensors --input x.npy --mean 0.5":                  "--mean needs an image",
		"bench int8.safetensors --duration 0s":                           "must be positive",
		"bench int8.safetensors --shape 1x0":                             "such as 1x3x224x224",
		"bench prepared.safetensors --train --layers":                    "[layers train]",
		"inspect model.onnx --onnx-shape 1x3x8x8":                        "NAME=1x3x8x8",
		"train model.onnx --data train.npz -o model.onnx":                "would replace model.onnx",
		"train prepared.safetensors --data train.npz --output train.npz": "would replace train.npz",

		training + "--epochs 0":                     "at least 1",
		training + "--lr NaN":                       "a number above 0",
		training + "--keep-best --keep-last":        "[keep-best keep-last]",
		training + "--temperature 3":                "--temperature needs --teacher",
		training + "--step-factor 0.5":              "--step-factor needs --schedule step",
		training + "--val test.npz --val-share 0.1": "[val val-share]",
		training + "--log ./out":                    "would replace out",
	} {
		t.Run(line, func(t *testing.T) { failsWith(t, exitUsage, line, text, "--help") })
	}
	require.NoFileExists(t, "out")
	for path, content := range workspaceFiles {
		require.Equal(t, content, contentOf(t, path), path)
	}
}

func TestFailuresExitWithOneAndNameTheFile(t *testing.T) {
	enterWorkspace(t)
	set := arraysOf(t, "test.npz")
	x, y := set["x"], set["y"]
	for path, shape := range map[string][]int{"last.npz": {testSamples, side, side, 3}, "flat.npz": {testSamples, 3 * side * side}} {
		require.NoError(t, data.WriteArrays(path, data.Array{Name: "x", Shape: shape, Floats: x.Floats}, y))
	}
	y.Uint8s[7] = 3
	require.NoError(t, data.WriteArrays("labels.npz", x, y))
	x.Floats[200], y.Uint8s[7] = float32(math.NaN()), 0
	require.NoError(t, data.WriteArrays("nan.npz", x, y))
	writeText(t, "cut.npz", string(contentOf(t, "test.npz")[:1000]))
	writeText(t, "cut.jpg", string(contentOf(t, "cat.jpg")[:300]))
	writeText(t, "one.txt", "dog\n")
	succeeds(t, "prepare model.onnx -o blank.safetensors")

	failures := map[string][]string{
		"inspect absent.onnx":                                      {"absent.onnx"},
		"inspect names.txt":                                        {"names.txt", "not an ONNX model"},
		"inspect photos":                                           {"photos", "folder"},
		"run int8.safetensors --input cut.jpg":                     {"cut.jpg"},
		"eval int8.safetensors --data unlabelled.npy":              {"unlabelled.npy", "no targets"},
		"eval int8.safetensors --data labels.npz":                  {"labels.npz", "3 classes"},
		"bench int8.safetensors --shape 1x4x8x8":                   {"int8.safetensors", "wants 3 channels"},
		"prepare int8.safetensors -o out":                          {"int8.safetensors", "already converted"},
		"prepare model.onnx --classes one.txt -o out":              {"one.txt has 1 name"},
		"prepare model.onnx --keep-float head -o out":              {`"head" matches no layer`},
		"convert blank.safetensors -o out":                         {"blank.safetensors", "calibrate or train it"},
		"convert model.onnx --dtype int8 -o out":                   {"model.onnx", "--calibrate"},
		"convert int8.safetensors --dtype f16 -o out":              {"int8.safetensors", "quantized already"},
		"train int8.safetensors --data train.npz -o out":           {"int8.safetensors", "cannot be trained"},
		"train prepared.safetensors --data x.npy -o out":           {"x.npy", "teacher"},
		"train prepared.safetensors --data nan.npz -o out":         {"nan.npz", "step 1", `node "image"`},
		"convert model.onnx --calibrate nan.npz -o out":            {"nan.npz", "NaN"},
		"eval int8.safetensors --data nan.npz":                     {"nan.npz", "NaN"},
		"run model.onnx --input nan.npz -o out":                    {"nan.npz", "index 200 is NaN"},
		"run int8.safetensors --input nan.npz -o out":              {"nan.npz", "index 200 is NaN"},
		"compare model.onnx trained.safetensors --data absent.npz": {"absent.npz"},
	}
	for _, reader := range []string{
		"run int8.safetensors -o out --input ", "eval model.onnx --data ", "convert model.onnx -o out --calibrate ",
		"train prepared.safetensors -o out --data ", "train prepared.safetensors -o out --data train.npz --val ",
		"compare model.onnx int8.safetensors --data ",
	} {
		failures[reader+"last.npz"] = []string{"last.npz", "looks channels-last", "moveaxis"}
		failures[reader+"flat.npz"] = []string{"flat.npz", "192]", "[1 3 8 8]"}
		failures[reader+"cut.npz"] = []string{"cut.npz"}
	}
	for line, texts := range failures {
		t.Run(line, func(t *testing.T) {
			failsWith(t, exitFailure, line, texts...)
			require.NoFileExists(t, "out")
		})
	}
}

func TestEveryCommandRefusesADamagedModel(t *testing.T) {
	enterWorkspace(t)
	whole := contentOf(t, "trained.safetensors")
	writeText(t, "cut.safetensors", string(whole[:len(whole)-1]))
	whole[len(whole)-9] ^= 4
	writeText(t, "flipped.safetensors", string(whole))
	writeText(t, "cut.onnx", string(contentOf(t, "model.onnx")[:1000]))
	writeText(t, "empty.onnx", "")
	for _, command := range []string{
		"prepare -o out", "train --data train.npz -o out", "convert -o out", "run --input x.npy", "eval --data test.npz",
		"bench", "inspect", "compare --data test.npz model.onnx", "export -o out",
		"train prepared.safetensors --data train.npz -o out --teacher",
	} {
		for _, model := range []string{"cut.safetensors", "flipped.safetensors", "cut.onnx", "empty.onnx"} {
			failsWith(t, exitFailure, command+" "+model, model+": ")
		}
	}
	require.NoFileExists(t, "out")
}

// The model is absent too, so the output must have been checked before anything was read.
func TestUnwritableOutputFailsFirst(t *testing.T) {
	enterWorkspace(t)
	for _, command := range []string{
		"prepare absent -o", "convert absent -o", "export absent -o", "run absent --input x.npy -o",
		"train absent --data train.npz -o", "train absent --data train.npz -o out --log",
	} {
		for _, path := range []string{"nowhere/out", "photos", "names.txt/out"} {
			failsWith(t, exitFailure, command+" "+path, "cannot write "+path)
		}
	}
}

func TestCancelledCommandsLeaveAnEarlierOutput(t *testing.T) {
	enterWorkspace(t)
	writeText(t, "out", "earlier")
	for _, line := range []string{
		"prepare model.onnx -o out", "convert model.onnx --calibrate train.npz -o out", "export model.onnx -o out",
		"train prepared.safetensors --data train.npz -o out", "run model.onnx --input x.npy -o out",
		"eval model.onnx --data test.npz", "bench model.onnx --duration 1h", "compare model.onnx model.onnx --data test.npz",
	} {
		want := outcome{code: exitFailure, stderr: "qatctl " + strings.Fields(line)[0] + ": interrupted\n"}
		require.Equal(t, want, cancelledAt(t, "", line))
		require.Equal(t, "earlier", string(contentOf(t, "out")), line)
	}
}

func TestAResultThatCannotBePrintedIsAFailure(t *testing.T) {
	enterWorkspace(t)
	reader, closed := io.Pipe()
	require.NoError(t, reader.Close())
	for _, line := range []string{"inspect model.onnx", "inspect model.onnx --json"} {
		require.Equal(t, exitFailure, execute(t.Context(), strings.Fields(line), closed, io.Discard))
	}
}

func TestAnUnknownInstructionSetIsAFailure(t *testing.T) {
	enterWorkspace(t)
	t.Setenv("QAT_ISA", "mmx")
	failsWith(t, exitFailure, "run int8.safetensors --input x.npy", "QAT_ISA", "mmx")
}
