package examples_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/examples/internal/mnist"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
)

func output(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	var complaint strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = &complaint
	printed, err := command.Output()
	require.NoError(t, err, complaint.String())
	return printed
}

// TestCalibrationCostsPretrainedModelsLittle calibrates on the training set and scores on the test set.
func TestCalibrationCostsPretrainedModelsLittle(t *testing.T) {
	models, dir := filepath.Join(testkit.Setting(t, "QAT_SHARED"), "models"), t.TempDir()
	qatctl := filepath.Join(dir, "qatctl.exe") // Windows needs the extension, and the others do not mind
	output(t, "go", "build", "-o", qatctl, "github.com/qatkit/qatkit/cmd/qatctl")

	check := func(t *testing.T, model, data string, flags ...string) {
		correct := func(model string) int {
			var e qat.Evaluation
			require.NoError(t, json.Unmarshal(output(t, qatctl, slices.Concat([]string{"eval", model, "--data", data, "--json"}, flags)...), &e))
			require.Equal(t, 10_000, e.Samples)
			return e.Outputs[0].Correct
		}
		model, converted := filepath.Join(models, model), filepath.Join(dir, "int8.safetensors")
		output(t, qatctl, slices.Concat([]string{"convert", model, "--calibrate", data, "-o", converted}, flags)...)
		loaded, err := qat.Load(converted)
		require.NoError(t, err)
		for _, n := range loaded.Graph().Nodes {
			assert.True(t, !n.Op.Weighted() || n.Inputs[graph.SlotWeight].Value.DType == graph.I8, "%s is float", n.Name)
		}
		float, integer := correct(model), correct(converted)
		t.Logf("%d right in float and %d in int8", float, integer)
		assert.Greater(t, float, 9000)
		assert.GreaterOrEqual(t, integer, float-30)
	}
	t.Run("fashion", func(t *testing.T) { check(t, "fashion/fashion.onnx", testkit.Setting(t, "QAT_FASHION")) })
	t.Run("mnist-zoo", func(t *testing.T) {
		testkit.Setting(t, "QAT_MNIST")
		digits, err := mnist.Download(t.Context())
		require.NoError(t, err)
		check(t, "mnist-zoo/model.onnx", digits, "--std", "0.00392156863") // it takes pixels from 0 to 255
	})
}
