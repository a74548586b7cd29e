package nn_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/testkit"
)

func stateModel(last string, channels int) nn.Module {
	return nn.Sequential(
		nn.Named("conv", nn.Conv2d(1, channels, 2)), nn.Named("bn", nn.BatchNorm2d(4)), nn.Named("up", nn.ConvTranspose2d(4, 6, 2, nn.Groups(2))),
		nn.Flatten(), nn.Named(last, nn.Linear(54, 2)),
	)
}

func TestLoadStateGivesPyTorchsOutputs(t *testing.T) {
	m := stateModel("fc", 4)
	require.NoError(t, nn.LoadState(m, "testdata/state.safetensors"))
	y, err := nn.Run(m, dense([]float32{0, 1, 2, 3, 4, 5, 6, 7, 8}, 1, 1, 3, 3))
	require.NoError(t, err)
	var want []float32
	content, err := os.ReadFile("testdata/state.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(content, &want))
	testkit.Close(t, want, y[0].Float32s(), 1e-6)
}

func TestAStateThatDoesNotFitListsTheKeysAndChangesNothing(t *testing.T) {
	m := stateModel("head", 5)
	before := numbers(t, m)
	err := nn.LoadState(m, "testdata/state.safetensors")
	assert.ErrorContains(t, err, `"conv.weight" has the shape [4 1 2 2] in the file, and [5 1 2 2] in the model`)
	assert.ErrorContains(t, err, `missing from the file: ["head.bias" "head.weight"]`)
	assert.ErrorContains(t, err, `not in the model: ["fc.bias" "fc.weight"]`)
	assert.Equal(t, before, numbers(t, m))
	assert.ErrorContains(t, nn.LoadState(m, "testdata/state.py"), "state.py: it is not a safetensors file")
}

func FuzzLoadState(f *testing.F) {
	content, err := os.ReadFile("testdata/state.safetensors")
	require.NoError(f, err)
	f.Add(content)
	f.Fuzz(func(t *testing.T, content []byte) {
		path := filepath.Join(t.TempDir(), "state")
		require.NoError(t, os.WriteFile(path, content, 0o600))
		if err := nn.LoadState(stateModel("fc", 4), path); err != nil {
			require.ErrorContains(t, err, path)
		}
	})
}
