package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/modelfile"
)

const analyzing = "analyze model.onnx --data train.npz "

type analyzedPoint struct {
	Bits     []float64
	Bytes    int64
	Accuracy float64
	SNR      float64 `json:"snr_db"`
}

type analyzed struct {
	Layers        []struct{ Name string }
	Curve         []analyzedPoint
	Float, Result analyzedPoint
}

func TestAnalyzeWritesAConfigurationThatConvertReads(t *testing.T) {
	enterWorkspace(t)
	const settings = analyzing + "--edge-bits 2 --act-bits 7 "
	budget := jsonOf[analyzed](t, settings).Curve[2].Bytes
	a := jsonOf[analyzed](t, fmt.Sprint(settings, "-o mixed.yaml --max-size ", budget))
	require.LessOrEqual(t, a.Result.Bytes, budget)

	succeeds(t, "convert model.onnx --config mixed.yaml --calibrate train.npz -o mixed.safetensors")
	succeeds(t, fmt.Sprint("convert model.onnx --edge-bits 2 --act-bits 7 --calibrate train.npz -o flags.safetensors --max-size ", budget))
	require.Equal(t, contentOf(t, "flags.safetensors"), contentOf(t, "mixed.safetensors"))
	require.InDelta(t, budget-50, len(contentOf(t, "mixed.safetensors")), 50)
	require.InDelta(t, accuracyOf(t, "model.onnx", "train.npz"), a.Float.Accuracy, 1e-9)
}

func TestAnalyzeKeepsABudgetOfQuality(t *testing.T) {
	enterWorkspace(t)
	a := jsonOf[analyzed](t, analyzing+"--edge-bits 2 --max-drop 1")
	require.GreaterOrEqual(t, a.Result.Accuracy, a.Float.Accuracy-0.01)
	require.Less(t, a.Result.Bytes, a.Curve[len(a.Curve)-1].Bytes)
	require.GreaterOrEqual(t, jsonOf[analyzed](t, "analyze model.onnx --data unlabelled.npy --min-snr 25").Result.SNR, 25.0)
}

func TestAnalyzeShowsNamesAsText(t *testing.T) {
	enterWorkspace(t)
	g, err := modelfile.Load("float.safetensors")
	require.NoError(t, err)
	g.Find(jsonOf[analyzed](t, "analyze float.safetensors --data x.npy").Layers[0].Name).Name = "<b>\x1b[2J"
	require.NoError(t, modelfile.Save("odd.safetensors", g))
	text := succeeds(t, "analyze odd.safetensors --data train.npz --trained int8.safetensors --metrics log.jsonl --report report.html").stdout
	require.Regexp(t, `│ "<b>\\x1b\[2J" +│ conv_bn_relu │ +216 │( +[0-9.]+ │){5} +8.0 │`, text)
	require.Contains(t, text, "│ trained ")
	page := string(contentOf(t, "report.html"))
	require.Contains(t, page, `&lt;b&gt;\x1b[2J`)
	require.Contains(t, page, "<h2>Training</h2>")
}

func TestAnalyzeRefuses(t *testing.T) {
	enterWorkspace(t)
	for flags, text := range map[string]string{
		"-o out":                             "--output needs a budget",
		"--metrics log.jsonl":                "--metrics needs --report",
		"--max-size 1MB --min-snr 9":         "only one of",
		"--max-size 1MB --weight-bits 4":     "leave out --weight-bits",
		"--max-size much":                    "such as 9000",
		"--max-drop 1 -o out --report ./out": "would replace out",
		"--report model.onnx":                "would replace",
	} {
		failsWith(t, exitUsage, analyzing+flags, text)
	}
	for line, texts := range map[string][]string{
		analyzing + "--max-size 10 -o out":                    {"model.onnx", "the least size is"},
		analyzing + "--metrics names.txt --report out":        {"names.txt: line 1"},
		analyzing + "--trained absent":                        {"absent"},
		"analyze absent --data x.npy --report nowhere/out":    {"cannot write nowhere/out"},
		"analyze model.onnx --data x.npy --max-drop 1 -o out": {"x.npy", "class labels"},
		"analyze trained.safetensors --data x.npy":            {"trained.safetensors", "--trained"},
	} {
		failsWith(t, exitFailure, line, texts...)
	}
	require.Equal(t, outcome{exitFailure, "", "qatctl analyze: interrupted\n"}, cancelledAt(t, "", analyzing+"--report out"))
	require.NoFileExists(t, "out")
}
