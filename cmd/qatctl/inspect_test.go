package main

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/quant"
)

type inspected struct {
	Stage, ISA string
	Classes    []string
	MACs       int
	Layers     []struct {
		Name, Operation, Kernel string
		Shape                   []int
		Bits, Bytes             int
		WeightBits              int `json:"weight_bits"`
		Scale                   float64
		Result                  *inspectedScales
		Parameters              []inspectedScales
	}
}

type inspectedScales struct {
	Name   string
	Scales []float32
	Zeros  []int `json:"zero_points"`
}

// modelMACs counts the multiplications of the model of the tests on one image.
const modelMACs = side*side*8*3*9 + side*side/4*8*8*9 + 8*3

func TestInspect(t *testing.T) {
	enterWorkspace(t)
	r := jsonOf[inspected](t, "inspect int8.safetensors")
	require.Equal(t, "converted", r.Stage)
	require.Equal(t, modelMACs, r.MACs)
	first := r.Layers[2] // after the input and its quantizer
	require.Equal(t, "conv", first.Operation)
	require.Equal(t, []int{1, 8, side, side}, first.Shape)
	require.Equal(t, 8*3*9+8*4+8*4, first.Bytes, "codes, scales and biases")
	require.Positive(t, first.Scale)

	text := succeeds(t, "inspect int8.safetensors").stdout
	require.Regexp(t, `layer\W+module\W+shape\W+bits\W+scale\W+bytes\W+kernel`, text)
	require.Regexp(t, `QuantizedConvReLU2d\W+1x8x8x8\W+w8 a8\W+[\d.]+\W+280\W+\w+/`, text)
	require.Contains(t, text, "inputs: image f32 1x3x8x8\noutputs: scores f32 1x3\nclasses: dog, cat, emu\n")
	require.Contains(t, succeeds(t, "inspect int8.safetensors --shape 1x3x16x20 --batch 5").stdout, "5x8x8x10")

	succeeds(t, "prepare model.onnx -o blank")
	require.Regexp(t, `(?s)ConvBnReLU2d.*no scales yet`, succeeds(t, "inspect blank").stdout)
	require.Zero(t, jsonOf[inspected](t, "inspect blank").Layers[2].Scale)
}

func TestInspectGivesEveryScaleAndZeroPoint(t *testing.T) {
	enterWorkspace(t)
	writeText(t, "split.yaml", "activations:\n  per_channel: true\n")
	succeeds(t, "prepare model.onnx --config split.yaml --calibrate photos --promote=false -o prepared")
	succeeds(t, "convert prepared --force -o converted")
	g, err := modelfile.Load("converted")
	require.NoError(t, err)
	want, byChannel := map[string]inspectedScales{}, 0
	for _, n := range g.Nodes {
		channels := n.Channels
		if channels != nil {
			byChannel++
		} else if n.Codes != nil {
			channels = []quant.Params{*n.Codes}
		}
		for _, p := range channels {
			want[n.Name] = inspectedScales{n.Name, append(want[n.Name].Scales, p.Scale), append(want[n.Name].Zeros, int(p.Zero))}
		}
		if n.Value != nil && n.Value.Scales != nil {
			want[n.Name] = inspectedScales{n.Name, n.Value.Scales, make([]int, n.Value.Shape[0])}
		}
	}
	require.Positive(t, byChannel)
	for _, file := range []string{"prepared", "converted"} {
		got := map[string]inspectedScales{}
		for _, l := range jsonOf[inspected](t, "inspect "+file).Layers {
			if l.Result != nil {
				got[l.Name] = *l.Result
			}
			for _, p := range l.Parameters {
				got[p.Name] = p
			}
		}
		require.Equal(t, want, got, file)
	}

	succeeds(t, "prepare model.onnx -o blank")
	first := jsonOf[inspected](t, "inspect blank").Layers[2]
	require.Nil(t, first.Result)
	require.Len(t, first.Parameters[0].Scales, 8)
}

// projected ends in a product with a parameter.
type projected struct {
	Body   nn.Module
	Matrix *nn.Parameter
}

func (p *projected) Forward(x *nn.Value) *nn.Value { return x.Apply(p.Body).MatMul(p.Matrix.Value()) }

func TestInspectCountsAProductWithAParameter(t *testing.T) {
	enterWorkspace(t)
	for want, body := range map[string]nn.Module{
		"3 of 3": nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4)),
		"0 of 1": nn.ReLU(), // of an input whose rank is unknown
	} {
		prepared, err := qat.Prepare(&projected{body, nn.Linear(3, 4).Weight})
		require.NoError(t, err)
		require.NoError(t, prepared.Save("own"))
		require.Contains(t, succeeds(t, "inspect own").stdout, want)
	}
}

func TestNamesFromAModelCannotSteerTheTerminal(t *testing.T) {
	enterWorkspace(t)
	writeText(t, "names.txt", "dog\n\x1b[2Jcat\nemu\n")
	succeeds(t, "convert model.onnx --classes names.txt -o out")
	for _, line := range []string{"inspect out", "run out --input cat.jpg"} {
		require.Contains(t, succeeds(t, line).stdout, `\x1b[2Jcat`)
	}
}

func TestInspectAndBenchNameTheInstructionSet(t *testing.T) {
	enterWorkspace(t)
	for _, isa := range kernels.Available() {
		t.Setenv("QAT_ISA", isa.String())
		r := jsonOf[inspected](t, "inspect int8.safetensors")
		require.Equal(t, isa.String(), r.ISA)
		require.Equal(t, isa == kernels.Generic, strings.HasPrefix(r.Layers[2].Kernel, "generic/"), r.Layers[2].Kernel)
		require.Contains(t, succeeds(t, "inspect int8.safetensors").stdout, "instruction set: "+isa.String())
		require.Contains(t, succeeds(t, "bench int8.safetensors --duration 1ms").stdout, " on "+isa.String())
		require.Equal(t, isa.String(), jsonOf[map[string]any](t, "bench int8.safetensors --duration 1ms")["isa"])
	}
}

func TestBench(t *testing.T) {
	enterWorkspace(t)
	succeeds(t, "prepare model.onnx -o blank")
	for _, call := range []string{"model.onnx", "trained.safetensors", "int8.safetensors", "blank --train", "trained.safetensors --train", "model.onnx --train"} {
		r := jsonOf[map[string]any](t, "bench --threads 1 --batch 4 --duration 2ms "+call)
		require.Positive(t, r["median_ms"], call)
		require.LessOrEqual(t, r["min_ms"], r["median_ms"])
		require.LessOrEqual(t, r["median_ms"], r["p90_ms"])
		require.EqualValues(t, 1, r["threads"])
		require.Equal(t, strings.HasSuffix(call, "--train"), r["train"])
		require.Equal(t, map[string]any{"image": []any{4.0, 3.0, 8.0, 8.0}}, r["shapes"])
	}
}

func TestBenchOnInput(t *testing.T) {
	enterWorkspace(t)
	shapes := func(call string) any {
		return jsonOf[map[string]any](t, "bench --duration 1ms --layers "+call)["shapes"]
	}
	require.NoError(t, data.WriteArrays("five.npy", data.Array{Shape: []int{5, 3, 8, 8}, Floats: make([]float32, 5*3*8*8)}))
	require.Equal(t, map[string]any{"image": []any{5.0, 3.0, 8.0, 8.0}}, shapes("int8.safetensors --input five.npy"))
	require.Equal(t, map[string]any{"image": []any{1.0, 3.0, 8.0, 8.0}}, shapes("int8.safetensors --input cat.jpg"))
	failsWith(t, exitUsage, "bench int8.safetensors --input five.npy --batch 2", "[batch input]")
	failsWith(t, exitFailure, "bench int8.safetensors --input absent.npy", "absent.npy")
}

func TestBenchLayers(t *testing.T) {
	enterWorkspace(t)
	const line = "bench int8.safetensors --layers --batch 2 --duration 2ms"
	var macs float64
	for _, l := range jsonOf[struct{ Layers []map[string]any }](t, line).Layers {
		require.NotEmpty(t, l["kernel"])
		require.Contains(t, l, "median_ms")
		require.Equal(t, l["macs"] == 0.0, l["gmac_per_second"] == 0.0)
		macs += l["macs"].(float64)
	}
	require.EqualValues(t, 2*modelMACs, macs)
	require.Regexp(t, `ms\W+share\W+GMAC/s\W+kernel`, succeeds(t, line).stdout)
}

func TestCompareAgreesWithRun(t *testing.T) {
	enterWorkspace(t)
	succeeds(t, "run model.onnx --input x.npy -o want.npy")
	succeeds(t, "run int8.safetensors --input x.npy -o got.npy")
	var signal, noise float64
	got := onlyArray(t, "got.npy").Floats
	for i, v := range onlyArray(t, "want.npy").Floats {
		signal, noise = signal+math.Pow(float64(v), 2), noise+math.Pow(float64(v-got[i]), 2)
	}
	r := jsonOf[struct{ Layers, Outputs []map[string]any }](t, "compare model.onnx int8.safetensors --data x.npy")
	require.InDelta(t, 10*math.Log10(signal/noise), r.Outputs[0]["snr_db"], 0.01)
	require.Greater(t, len(r.Layers), 3)

	text := succeeds(t, "compare trained.safetensors int8.safetensors --data photos --samples 5").stdout
	require.Contains(t, text, "output scores on 5 samples: identical, max error 0; 0 of 5 predictions differ")
	require.NotContains(t, text, "dB")
	require.Regexp(t, `; [1-9]\d of 60 predictions differ`, succeeds(t, "compare model.onnx untrained.safetensors --data x.npy").stdout)
}

func TestCompareGivesAnONNXFileTheImageSettingsOfTheOther(t *testing.T) {
	enterWorkspace(t)
	succeeds(t, "convert model.onnx --std 0.25 --calibrate photos --force -o scaled")
	succeeds(t, "convert model.onnx --std 0.25 -o reference")
	require.Equal(t, succeeds(t, "compare reference scaled --data photos").stdout, succeeds(t, "compare model.onnx scaled --data photos").stdout)
}
