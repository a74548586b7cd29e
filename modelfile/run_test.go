package modelfile_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
)

func TestFilesOfVersionOneGiveTheSameOutputs(t *testing.T) {
	for name, c := range map[string]struct{ x, y infer.Tensor }{
		// The first layer sums to 50, and 50/4 rounds to 12; the second gives 12·∓129 times 0.01 and 0.02.
		"int8": {infer.Tensor{Shape: []int{1, 3}, Int8s: []int8{10, -20, 30}}, infer.Tensor{Shape: []int{1, 2}, Int8s: []int8{-15, 31}}},
		"half": {infer.Tensor{Shape: []int{1, 2}, Floats: []float32{0, 1}}, infer.Tensor{Shape: []int{1, 2}, Floats: []float32{-195, 9216}}},
	} {
		m, err := infer.Load("testdata/v1/" + name + ".safetensors")
		require.NoError(t, err)
		y, err := m.Run(c.x)
		require.NoError(t, err)
		assert.Equal(t, c.y, y)
	}
}

// FuzzRun takes whatever loads on through planning and inference, which may refuse it but not panic.
func FuzzRun(f *testing.F) {
	for _, name := range []string{"int8", "half"} {
		content, err := os.ReadFile("testdata/v1/" + name + ".safetensors")
		require.NoError(f, err)
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		m, err := infer.FromBytes(modelfile.Sealed(content), infer.MemoryLimit(1<<24), infer.Threads(1))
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
	})
}
