package modelfile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/testkit/mutate"
)

// seeds gives the saved files, and the ONNX fixtures for the operations that those lack.
func seeds(t testing.TB) (files [][]byte) {
	for _, pattern := range []string{"testdata/v1/*.safetensors", "testdata/v*/trained/*.safetensors"} {
		for _, path := range must(filepath.Glob(pattern)) {
			files = append(files, must(os.ReadFile(path)))
		}
	}
	for _, path := range must(filepath.Glob("../onnx/testdata/*/*.onnx")) {
		g := must(onnx.Load(path))
		for _, in := range g.Inputs() {
			for axis := range in.Dims {
				if in.Dims[axis] >= 64 { // the stand-in for a dynamic size
					in.Dims[axis] = 8
				}
			}
		}
		files = append(files, must(modelfile.Encode(g)))
	}
	require.Greater(t, len(files), 20)
	return files
}

// FuzzFile changes any byte of a file, and mends its checksum.
func FuzzFile(f *testing.F) {
	for _, content := range seeds(f) {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) { exercise(t, modelfile.Sealed(content)) })
}

// FuzzGraph changes the values in a graph's JSON, and leaves the file well formed.
func FuzzGraph(f *testing.F) {
	var variants []func(seed uint64) []byte
	for i, content := range seeds(f) {
		description, rebuild := modelfile.Opened(f, content)
		variants = append(variants, func(seed uint64) []byte { return rebuild(mutate.JSON(description, seed)) })
		for seed := range uint64(5) {
			f.Add(uint8(i), seed)
		}
	}
	f.Fuzz(func(t *testing.T, file uint8, seed uint64) { exercise(t, variants[int(file)%len(variants)](seed)) })
}

// exercise takes a file as far as it goes. Each stage may refuse it, but none may panic, and what
// loads must save and load again to the same bytes.
func exercise(t *testing.T, content []byte) {
	g, err := modelfile.Decode(content)
	if err != nil {
		return
	}
	if saved, err := modelfile.Encode(g); err == nil {
		require.Equal(t, saved, must(modelfile.Encode(must(modelfile.Decode(saved)))))
	}
	shapes, _ := g.Shapes(nil)
	for _, shape := range shapes {
		if graph.Elements(shape) > 1<<16 {
			return
		}
	}
	_, _ = prepare.Graph(g, prepare.Config{})
	if g.Stage != graph.Converted {
		if g, err = convert.Graph(g, convert.Options{}); err != nil {
			return
		}
	}
	_, _ = onnx.Encode(g)
	m, err := infer.New(g, infer.MemoryLimit(1<<24), infer.Threads(1))
	if err != nil {
		return
	}
	inputs := map[string]infer.Tensor{}
	for _, in := range m.Inputs() {
		x, count := infer.Tensor{Shape: in.Shape}, min(graph.Elements(in.Shape), 1<<16)
		switch in.Type {
		case graph.U8:
			x.Uint8s = make([]uint8, count)
		case graph.I8:
			x.Int8s = make([]int8, count)
		default:
			x.Floats = make([]float32, count)
		}
		inputs[in.Name] = x
	}
	if outputs, err := m.RunNamed(t.Context(), inputs); err == nil {
		require.Len(t, outputs, len(m.Outputs()))
	}
}
