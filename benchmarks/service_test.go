// Package benchmarks measures what a service sees beside latency, on the models that zoo.py writes:
//
//	QAT_ZOO=DIR go test ./benchmarks -bench .
package benchmarks

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
)

func zoo(b *testing.B, file string) string {
	folder := testkit.Setting(b, "QAT_ZOO")
	return filepath.Join(folder, file)
}

// quantized calibrates a model of the zoo, and gives the file of the converted one.
func quantized(b *testing.B, name string, bits int) string {
	float, err := qat.Load(zoo(b, name+".onnx"))
	require.NoError(b, err)
	samples, err := data.Open(zoo(b, name+".npy"))
	require.NoError(b, err)
	prepared, err := qat.Prepare(float, qat.WeightBits(bits), qat.ActivationBits(bits))
	require.NoError(b, err)
	require.NoError(b, qat.Calibrate(b.Context(), prepared, samples))
	converted, err := qat.Convert(prepared)
	require.NoError(b, err)
	path := filepath.Join(b.TempDir(), name+".safetensors")
	require.NoError(b, converted.Save(path))
	return path
}

func load(b *testing.B, path string, threads int) *infer.Model {
	m, err := infer.Load(path, infer.Threads(threads))
	require.NoError(b, err)
	return m
}

func noise(shape ...int) infer.Tensor {
	r, x := rand.New(rand.NewPCG(1, 2)), infer.Tensor{Shape: shape, Floats: make([]float32, graph.Elements(shape))}
	for i := range x.Floats {
		x.Floats[i] = float32(r.NormFloat64())
	}
	return x
}

func run(b *testing.B, m *infer.Model, x infer.Tensor) {
	var y infer.Tensor
	require.NoError(b, m.RunInto(b.Context(), &y, x))
	b.ReportAllocs()
	for ctx := b.Context(); b.Loop(); {
		if err := m.RunInto(ctx, &y, x); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*x.Shape[0]), "ms/sample")
}

func BenchmarkResNet18(b *testing.B) {
	path := quantized(b, "resnet18", 8)
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			load(b, path, 0)
		}
	})
	for _, shape := range [][]int{{1, 3, 224, 224}, {32, 3, 224, 224}, {1, 3, 448, 1120}} {
		b.Run(fmt.Sprint(shape), func(b *testing.B) { run(b, load(b, path, 1), noise(shape...)) })
	}
	b.Run("eight goroutines", func(b *testing.B) {
		m, x := load(b, path, 0), noise(1, 3, 224, 224)
		b.SetParallelism(max(8/runtime.GOMAXPROCS(0), 1))
		b.ResetTimer()
		b.RunParallel(func(pb *testing.PB) {
			for y := new(infer.Tensor); pb.Next(); {
				if err := m.RunInto(b.Context(), y, x); err != nil {
					b.Error(err)
				}
			}
		})
	})
}

func BenchmarkBits(b *testing.B) {
	for _, name := range []string{"mobilenet_v2", "resnet50"} {
		for _, bits := range []int{8, 4} {
			b.Run(fmt.Sprintf("%s/W%dA%[2]d", name, bits), func(b *testing.B) {
				run(b, load(b, quantized(b, name, bits), 1), noise(1, 3, 224, 224))
			})
		}
	}
}
