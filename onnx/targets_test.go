package onnx_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
)

func TestFashionKeepsItsAccuracyInONNXRuntimeUnderEachTarget(t *testing.T) {
	python, images := testkit.Setting(t, "QAT_PYTHON"), testkit.Setting(t, "QAT_FASHION")
	float, err := qat.Load(filepath.Join(testkit.Setting(t, "QAT_SHARED"), "models", "fashion", "fashion.onnx"))
	require.NoError(t, err)
	training, err := data.Open(images, data.ForModel(float.Graph()))
	require.NoError(t, err)
	type report struct {
		Accuracy                         float64
		PerTensor, Symmetric, PowerOfTwo bool
	}
	read := func(m *qat.Model) (r report) {
		path := filepath.Join(t.TempDir(), "model.onnx")
		require.NoError(t, m.Export(path))
		check := exec.CommandContext(t.Context(), python, "-B", "testdata/targets.py", path, images)
		check.Stderr = t.Output()
		out, err := check.Output()
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(out, &r))
		return r
	}
	exact := read(float).Accuracy
	for i, target := range prepare.Targets() {
		m, err := qat.Prepare(float, qat.Target(target))
		require.NoError(t, err)
		require.NoError(t, qat.Train(t.Context(), m, training))
		got := read(m)
		t.Logf("%s: %.2f%%, float %.2f%%", target, 100*got.Accuracy, 100*exact)
		assert.Greater(t, got.Accuracy, exact-0.005, target)
		assert.Equal(t, report{got.Accuracy, i > 0, i > 1, i > 2}, got, target)
	}
}
