package modelfile_test

import (
	"context"
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
	"github.com/qatkit/qatkit/train"
)

// Each folder holds one network as a format version saved it at each stage, its data, and in outputs.npz
// what each file gave then. Every later version must pass on these very files.
var folders = []string{"testdata/v1/trained", "testdata/v2/trained"}

var record = flag.String("record", "", "write the files of the current format version to this new folder")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func arraysIn(path string) map[string]data.Array {
	arrays := map[string]data.Array{}
	for _, a := range must(data.ReadArrays(path)) {
		arrays[a.Name] = a
	}
	return arrays
}

func outputOf(g *graph.Graph, x data.Array) []float32 {
	return must(must(infer.New(g)).Run(infer.Tensor{Shape: x.Shape, Floats: x.Floats})).Floats
}

func TestFilesOfVersionOneGiveTheSameOutputs(t *testing.T) {
	for name, c := range map[string]struct{ x, y infer.Tensor }{
		// The first layer sums to 50, and 50/4 rounds to 12; the second gives 12·∓129 times 0.01 and 0.02.
		"int8": {infer.Tensor{Shape: []int{1, 3}, Int8s: []int8{10, -20, 30}}, infer.Tensor{Shape: []int{1, 2}, Int8s: []int8{-15, 31}}},
		"half": {infer.Tensor{Shape: []int{1, 2}, Floats: []float32{0, 1}}, infer.Tensor{Shape: []int{1, 2}, Floats: []float32{-195, 9216}}},
	} {
		assert.Equal(t, c.y, must(must(infer.Load("testdata/v1/"+name+".safetensors")).Run(c.x)))
	}
}

// Version 2 computed integers in float32, so some of these hashes are rounded. They stay so.
func TestIntegersOfVersionTwoKeepTheirBits(t *testing.T) {
	const folder = "testdata/v2/integers/"
	g, ids, want := must(modelfile.Load(folder+"model.safetensors")), arraysIn(folder + "ids.npy")["x"], arraysIn(folder+"outputs.npz")
	for _, g := range []*graph.Graph{g, must(modelfile.Decode(must(modelfile.Encode(g))))} {
		m := must(infer.New(g))
		got := must(m.RunNamed(t.Context(), map[string]infer.Tensor{"ids": {Shape: ids.Shape, Floats: ids.Floats}}))
		types := map[string]graph.DType{}
		for _, port := range append(m.Inputs(), m.Outputs()...) {
			types[port.Name] = port.Whole
		}
		assert.Equal(t, map[string]graph.DType{"ids": graph.I64, "hashed": graph.I64, "best": graph.I64, "small": graph.Bool, "rows": "", "count": graph.I64}, types)
		require.Len(t, want, 5)
		for name, a := range want {
			assert.Equal(t, a.Floats, got[name].Floats, name)
		}
	}
}

func eachVersion(t *testing.T, test func(t *testing.T, trained string)) {
	for _, folder := range folders {
		t.Run(folder, func(t *testing.T) { test(t, folder) })
	}
}

func TestTrainedFilesOfEveryVersionGiveTheSameOutputs(t *testing.T) { eachVersion(t, checkOutputs) }

func checkOutputs(t *testing.T, trained string) {
	x, want := arraysIn(trained + "/data.npz")["x"], arraysIn(trained+"/outputs.npz")
	for _, name := range []string{"int8", "int4", "checkpoint"} {
		g := must(convert.Graph(must(modelfile.Load(trained+"/"+name+".safetensors")), convert.Options{}))
		assert.Equal(t, want[name].Floats, outputOf(g, x), name)
	}
	for _, name := range []string{"float", "bf16"} {
		g := must(convert.Graph(must(modelfile.Load(trained+"/"+name+".safetensors")), convert.Options{}))
		testkit.Close(t, want[name].Floats, outputOf(g, x), 1e-4, name)
	}
}

// runOn trains for eight steps, or goes on with them. It states its settings, since defaults may change.
func runOn(ctx context.Context, g *graph.Graph, set data.Set, checkpoint string, progress func(train.Progress)) (*graph.Graph, train.Result, error) {
	trainer := must(train.New(g, train.Options{Optimizer: train.Adam(), Rate: 0.01, ScaleRate: 0.003, Seed: 1, Threads: 1}))
	result, err := trainer.Run(ctx, set, train.Loop{
		Epochs: 4, Batch: 4, Schedule: train.Cosine(), Freezing: &train.Freezing{Norms: 0.75, Observers: 0.75, Reestimate: 32},
		Validation: set, KeepBest: true, Checkpoint: checkpoint, Resume: checkpoint != "", Progress: progress,
	})
	return trainer.Graph(), result, err
}

func TestRunOfEveryVersionGoesOn(t *testing.T) { eachVersion(t, checkRun) }

func checkRun(t *testing.T, trained string) {
	path, steps := filepath.Join(t.TempDir(), "checkpoint.safetensors"), map[int]bool{}
	require.NoError(t, os.WriteFile(path, must(os.ReadFile(trained+"/checkpoint.safetensors")), 0o600))
	_, result, err := runOn(t.Context(), must(modelfile.Load(path)), must(data.Open(trained+"/data.npz")), path,
		func(p train.Progress) { steps[p.Step] = true })
	require.NoError(t, err)
	assert.Equal(t, 8, result.Steps)
	assert.NotContains(t, steps, 1, "the run must not start again")
	assert.Equal(t, arraysIn(trained + "/outputs.npz")["first loss"].Floats[0], float32(result.Losses[0]))
}

// network has every kind of stored tensor, and most kinds of attribute.
type network struct{ Stem, Branch, Gate, Head nn.Module }

func (m *network) Forward(x *nn.Value) *nn.Value {
	x = x.Apply(m.Stem)
	sum := x.Add(x.Apply(m.Branch)).ReLU()
	return nn.Concat(1, sum.Mul(sum.Apply(m.Gate)), x.Slice(1, 1, 3)).Apply(m.Head)
}

func newNetwork() *graph.Graph {
	m := &network{
		Stem: nn.Sequential(nn.Conv2d(1, 4, 3, nn.Padding(1), nn.PaddingMode(nn.Reflect)), nn.BatchNorm2d(4), nn.ReLU6(), nn.MaxPool2d(2)),
		Branch: nn.Sequential(
			nn.Conv2d(4, 4, 3, nn.Groups(4), nn.Stride(2), nn.SamePadding()), nn.PReLU(4),
			nn.ConvTranspose2d(4, 4, 2, nn.Stride(2), nn.Groups(2)), nn.HardSwish(), nn.BatchNorm2d(4),
		),
		Gate: nn.Sequential(nn.GlobalAvgPool2d(), nn.Conv2d(4, 4, 1), nn.Sigmoid()),
		Head: nn.Sequential(nn.Upsample(nn.Interpolate, 2), nn.AvgPool2d(5, nn.CeilMode()), nn.Flatten(), nn.Linear(6*2*2, 3)),
	}
	return must(nn.Trace(must(m, nn.Initialize(m, 1)), nn.Input("x", 1, 1, 8, 8)))
}

// TestRecord made the files, with: go test ./modelfile -run Record -record testdata/v2/trained
func TestRecord(t *testing.T) {
	if *record == "" {
		t.Skip("-record is not given")
	}
	require.NoError(t, os.Mkdir(*record, 0o750))
	random, x := rand.New(rand.NewPCG(1, 2)), data.Array{Name: "x", Shape: []int{8, 1, 8, 8}}
	for i := range graph.Elements(x.Shape) {
		x.Floats = append(x.Floats, float32(random.NormFloat64()/2+math.Sin(float64(i*(1+i/64%3)))))
	}
	y := data.Array{Name: "y", Shape: []int{8}, Uint8s: []uint8{0, 1, 2, 0, 1, 2, 0, 1}}
	require.NoError(t, data.WriteArrays(*record+"/data.npz", x, y))
	set := must(data.Open(*record + "/data.npz"))

	var outputs []data.Array
	note := func(name string, g *graph.Graph) {
		outputs = append(outputs, data.Array{Name: name, Shape: []int{8, 3}, Floats: outputOf(must(convert.Graph(g, convert.Options{})), x)})
	}
	fit := func(g *graph.Graph) *graph.Graph {
		g, _, err := runOn(t.Context(), g, set, "", nil)
		return must(g, err)
	}
	float, four := fit(newNetwork()), prepare.Quantizer{Bits: 4}
	calibrated := func(weights prepare.Quantizer, bits int) *graph.Graph {
		m := must(qat.Prepare(float, qat.Config(prepare.Config{Weights: weights, Activations: prepare.Quantizer{Bits: bits, PerChannel: new(true)}})))
		require.NoError(t, qat.Calibrate(t.Context(), m, set, qat.Promote(false)))
		return m.Graph()
	}
	for name, g := range map[string]*graph.Graph{
		"float": float,
		"bf16":  must(convert.Graph(float, convert.Options{DType: graph.BF16})),
		"int8":  must(convert.Graph(fit(calibrated(prepare.Quantizer{}, 8)), convert.Options{})),
		"int4":  must(convert.Graph(fit(calibrated(four, 4)), convert.Options{})),
	} {
		require.NoError(t, modelfile.Save(*record+"/"+name+".safetensors", g))
		note(name, g)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	path := *record + "/checkpoint.safetensors"
	_, result, err := runOn(ctx, calibrated(four, 8), set, path, func(p train.Progress) {
		if p.Step == 3 {
			cancel()
		}
	})
	require.ErrorIs(t, err, context.Canceled)
	note("checkpoint", must(modelfile.Load(path)))
	outputs = append(outputs, data.Array{Name: "first loss", Floats: []float32{float32(result.Losses[0])}})
	require.NoError(t, data.WriteArrays(*record+"/outputs.npz", outputs...))
}
