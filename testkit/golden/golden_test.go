//go:build amd64 && !amd64.v3 && !purego

// Package golden_test holds training and conversion to recorded bytes, so that a change to them is meant. Float
// gradients depend on the kernels and on the compiler's fusing, so it runs on plain AVX2 alone.
package golden_test

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/testkit/networks"
	"github.com/qatkit/qatkit/train"
)

const recorded = "testdata/hashes.txt"

var record = flag.Bool("record", false, "write "+recorded+" anew")

// gated has every function of one value, and most structural operations.
type gated struct{ Stem, Gate, Side, Head nn.Module }

func (m *gated) Forward(x *nn.Value) *nn.Value {
	x = x.Apply(m.Stem)
	return nn.Concat(1, x.Mul(x.Apply(m.Gate)), x.Apply(m.Side).Sub(x).Slice(1, 2, 6)).Apply(m.Head)
}

func newGated() any {
	return &gated{
		Stem: nn.Sequential(nn.BatchNorm2d(3), fused.ConvBn2d(3, 8, 3, nn.Padding(1), nn.PaddingMode(nn.Reflect)), nn.SiLU()),
		Gate: nn.Sequential(nn.GlobalAvgPool2d(), nn.Conv2d(8, 8, 1), nn.HardSigmoid(), nn.Conv2d(8, 8, 1), nn.Sigmoid(), nn.Exp()),
		Side: nn.Sequential(
			nn.Conv2d(8, 8, 3, nn.Groups(8), nn.Stride(2), nn.Padding(1)), nn.HardSwish(), nn.Conv2d(8, 8, 1), nn.PReLU(8),
			nn.Upsample(nn.Interpolate, 2), nn.Tanh(),
		),
		Head: nn.Sequential(nn.AvgPool2d(3, nn.CeilMode()), nn.LeakyReLU(0.1), nn.PixelShuffle(2), nn.Dropout(0.1), nn.Flatten(), nn.Linear(12*3*3, 4)),
	}
}

var models = map[string]struct {
	module any
	input  []int
}{
	"digits":    {networks.Digits(), []int{1, 28, 28}},
	"gated":     {newGated(), []int{3, 8, 8}},
	"mobilenet": {networks.MobileNetV2(4), []int{3, 32, 32}},
	"unet":      {networks.UNet3d(1, 2, 4), []int{1, 4, 8, 8}},
}

// The configurations and the run state their settings, since defaults may change.
var configs = map[string]prepare.Config{
	"channels": {Activations: prepare.Quantizer{PerChannel: new(true)}},
	"w8a8":     {Activations: prepare.Quantizer{PerChannel: new(false)}},
	"w4a4":     {Weights: prepare.Quantizer{Bits: 4}, Activations: prepare.Quantizer{Bits: 4, PerChannel: new(false)}},
	"tensor":   {Weights: prepare.Quantizer{PerChannel: new(false)}, Activations: prepare.Quantizer{PerChannel: new(false)}, Equalize: true},
}

func fit(t *testing.T, g *graph.Graph, set data.Set) {
	trainer, err := train.New(g, train.Options{Optimizer: train.Adam(), Rate: 1e-3, ScaleRate: 1e-2, Seed: 1, Threads: 2})
	require.NoError(t, err)
	_, err = trainer.Run(t.Context(), set, train.Loop{
		Epochs: 2, Batch: 4, KeepLast: true, Schedule: train.Cosine(), Freezing: &train.Freezing{Norms: 0.5, Observers: 0.5, Reestimate: 2},
	})
	require.NoError(t, err)
}

func noise(seed uint64, sample []int) *tensor.Dense {
	random, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, 8*graph.Elements(sample))
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return tensor.New(tensor.WithShape(append([]int{8}, sample...)...), tensor.WithBacking(values))
}

func TestFilesKeepTheirHashes(t *testing.T) {
	if kernels.AVX2.Check() != nil {
		t.Skip("the CPU lacks AVX2")
	}
	t.Setenv("QAT_ISA", "avx2")
	var hashes strings.Builder
	note := func(name string, g *graph.Graph, encode func(*graph.Graph) ([]byte, error)) {
		content, err := encode(g)
		require.NoError(t, err, name)
		fmt.Fprintf(&hashes, "%.12x %s\n", sha256.Sum256(content), name)
	}
	noteStages := func(name string, g *graph.Graph) {
		converted, err := convert.Graph(g, convert.Options{})
		require.NoError(t, err, name)
		note(name+" trained", g, modelfile.Encode)
		note(name+" converted", converted, inflated)
		note(name+" exported", converted, onnx.Encode)
	}
	for _, name := range slices.Sorted(maps.Keys(models)) {
		model := models[name]
		require.NoError(t, nn.Initialize(model.module, 1))
		float, err := nn.Trace(model.module, nn.Input("x", append([]int{1}, model.input...)...))
		require.NoError(t, err)
		shapes, err := float.Shapes(nil)
		require.NoError(t, err)
		set, err := data.FromTensors(noise(1, model.input), noise(2, shapes[float.Outputs[0].Node][1:]))
		require.NoError(t, err)
		fit(t, float, set)
		noteStages(name+" float", float)
		for _, config := range slices.Sorted(maps.Keys(configs)) {
			prepared, err := prepare.Graph(float, configs[config])
			require.NoError(t, err)
			fit(t, prepared, set)
			noteStages(name+" "+config, prepared)
		}
	}
	if *record {
		require.NoError(t, os.WriteFile(recorded, []byte(hashes.String()), 0o600))
	}
	want, err := os.ReadFile(recorded)
	require.NoError(t, err)
	require.Equal(t, string(want), hashes.String())
}

// inflated gives the tensors of a converted file with its index inflated, since each version of Go may deflate otherwise.
func inflated(g *graph.Graph) ([]byte, error) {
	content, err := modelfile.Encode(g)
	if err != nil {
		return nil, err
	}
	var header struct {
		Index struct {
			Offsets []uint64 `json:"data_offsets"`
		}
	}
	start := 8 + binary.LittleEndian.Uint64(content)
	if err := json.Unmarshal(content[8:start], &header); err != nil || header.Index.Offsets == nil {
		return content, err
	}
	const lengths = 11
	r := bytes.NewReader(content[start+header.Index.Offsets[0]:])
	for range lengths {
		_, _ = binary.ReadUvarint(r)
	}
	index, err := io.ReadAll(flate.NewReader(r))
	return append(index, content[start+header.Index.Offsets[1]:]...), err
}
