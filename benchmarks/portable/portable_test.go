// Package portable times the portable kernels on a folder of converted models. It builds for WebAssembly too:
//
//	QAT_MODELS=DIR go test ./benchmarks/portable -bench .
//	PATH=$PATH:$(go env GOROOT)/lib/wasm GOOS=js GOARCH=wasm QAT_MODELS=DIR go test ./benchmarks/portable -bench .
package portable

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
)

func BenchmarkPortable(b *testing.B) {
	folder := os.Getenv("QAT_MODELS")
	files, err := os.ReadDir(folder)
	require.NoError(b, err, "set QAT_MODELS to a folder of converted models")
	for _, file := range files {
		b.Run(file.Name(), func(b *testing.B) {
			m, err := infer.Load(filepath.Join(folder, file.Name()), infer.ISA("generic"), infer.Threads(1))
			require.NoError(b, err)
			shape, random := m.Inputs()[0].Shape, rand.New(rand.NewPCG(1, 2))
			x, y := infer.Tensor{Shape: shape, Floats: make([]float32, graph.Elements(shape))}, new(infer.Tensor)
			for i := range x.Floats {
				x.Floats[i] = float32(random.NormFloat64())
			}
			require.NoError(b, m.RunInto(b.Context(), y, x))
			for b.Loop() {
				require.NoError(b, m.RunInto(b.Context(), y, x))
			}
		})
	}
}
