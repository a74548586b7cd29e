package train_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/testkit"
	"github.com/qatkit/qatkit/train"
)

// must is for calls that a test relies on but is not about.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readJSON(t *testing.T, name string, into any) {
	t.Helper()
	require.NoError(t, json.Unmarshal(must(os.ReadFile(filepath.Join("testdata", name))), into))
}

// wave is the function of that name in testdata/reference.py, times gain.
func wave(shape []int, phase int, gain float32) []float32 {
	values := make([]float32, graph.Elements(shape))
	for i := range values {
		x := float64(i)
		values[i] = gain * float32(math.Sin(0.37*x*x+1.3*x+float64(phase)+0.5))
	}
	return values
}

func dense(backing any, shape ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(slices.Clone(shape)...), tensor.WithBacking(backing))
}

func waveTensor(phase int, shape ...int) *tensor.Dense { return dense(wave(shape, phase, 1), shape...) }

// requireClose allows an error of a share of the largest value wanted.
func requireClose(t *testing.T, want, got []float32, share float64, what string) {
	t.Helper()
	testkit.Close(t, want, got, share*float64(max(slices.Max(want), -slices.Min(want))), what)
}

func param(g *graph.Graph, name string, values []float32, shape ...int) *graph.Node {
	return g.Add(&graph.Node{Name: name, Op: graph.Param, Value: graph.Floats(values, shape...), Attrs: graph.Attrs{Trainable: true}})
}

// bare is a model whose output y is its parameter w.
func bare(values []float32, shape ...int) *graph.Graph {
	g := &graph.Graph{Stage: graph.Float}
	g.Outputs = []graph.Output{{Name: "y", Node: param(g, "w", values, shape...)}}
	return g
}

// bars gives noisy 6×6 images, whose label is the third of the rows that holds a bright bar.
func bars(count int, seed uint64) (x, y *tensor.Dense) {
	random := rand.New(rand.NewPCG(seed, 0))
	pixels, labels := make([]float32, count*36), make([]int, count)
	for i := range labels {
		labels[i] = random.IntN(3)
		row := 2*labels[i] + random.IntN(2)
		for p := range 36 {
			if pixels[i*36+p] = random.Float32() / 2; p/6 == row {
				pixels[i*36+p] += 0.5
			}
		}
	}
	return dense(pixels, count, 1, 6, 6), dense(labels, count)
}

func barSet(count int, seed uint64) data.Set { return must(data.FromTensors(bars(count, seed))) }

func barModule() nn.Module {
	m := nn.Sequential(
		nn.Conv2d(1, 4, 3, nn.Padding(1)), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2),
		nn.Flatten(), nn.Dropout(0.1), nn.Linear(4*3*3, 3),
	)
	return must(m, nn.Initialize(m, 1))
}

func floatBars() *graph.Graph { return must(nn.Trace(barModule())) }

// preparedBars has learned scales if bits is below 8.
func preparedBars(bits int) *graph.Graph {
	width := prepare.Quantizer{Bits: bits}
	return must(prepare.Graph(floatBars(), prepare.Config{Weights: width, Activations: width, EdgeBits: bits}))
}

func trainer(g *graph.Graph, options train.Options) *train.Trainer {
	return must(train.New(g, options))
}

// state gives all that a file would hold of the model.
func state(t *train.Trainer) []byte { return must(modelfile.Encode(t.Graph())) }
