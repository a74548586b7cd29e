package qat_test

import (
	"math"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/qat"
)

// must is for calls that a test relies on but is not about.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func dense(backing any, shape ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(slices.Clone(shape)...), tensor.WithBacking(backing))
}

func noise(seed uint64, shape ...int) *tensor.Dense {
	random, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, graph.Elements(shape))
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return dense(values, shape...)
}

// bars gives noisy square images, whose label is the third of the rows that is bright.
func bars(count, side int) (x, y *tensor.Dense) {
	random, area := rand.New(rand.NewPCG(uint64(count), 0)), side*side
	pixels, labels := make([]float32, count*area), make([]int, count)
	for i := range pixels {
		labels[i/area] = i / area % 3
		if pixels[i] = random.Float32() / 2; i%area*3/area == labels[i/area] {
			pixels[i] += 0.5
		}
	}
	return dense(pixels, count, 1, side, side), dense(labels, count)
}

// barSet gives bars for barModule.
func barSet(count int) data.Set { return must(data.FromTensors(bars(count, 6))) }

func barModule() nn.Module {
	return initialized(nn.Sequential(
		nn.Conv2d(1, 4, 3, nn.Padding(1)), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2),
		nn.Flatten(), nn.Linear(4*3*3, 3),
	))
}

func initialized[M any](module M) M { return must(module, nn.Initialize(module, 1)) }

// file gives what Save would write.
func file(m *qat.Model) []byte { return must(modelfile.Encode(m.Graph())) }

func bits(values []float32) []uint32 {
	patterns := make([]uint32, len(values))
	for i, v := range values {
		patterns[i] = math.Float32bits(v)
	}
	return patterns
}

// decibels gives the ratio of a signal to the error in a copy of it.
func decibels(want, got []float32) float64 {
	var signal, errs float64
	for i, v := range want {
		signal, errs = signal+float64(v*v), errs+float64((v-got[i])*(v-got[i]))
	}
	if errs == 0 {
		return math.Inf(1)
	}
	return 10 * math.Log10(signal/errs)
}

// floatLayers names the layers of a converted model that compute on floats.
func floatLayers(m *qat.Model) (names []string) {
	for _, n := range m.Graph().Nodes {
		if n.Op.Weighted() && !n.Inputs[0].Type().IsCodes() {
			names = append(names, n.Name)
		}
	}
	return names
}
