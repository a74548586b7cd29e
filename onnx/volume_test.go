package onnx

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/testkit"
)

// The model is calibrated on a small volume. A process of its own then runs the whole one, so that
// all the memory which that ever took from the system, input and output included, can be counted.
func TestWholeVolumeRunsInUnder2GB(t *testing.T) {
	const childVariable = "QAT_TEST_VOLUME"
	path := filepath.Join(testkit.Setting(t, "QAT_SHARED"), "models", "meshnet3d", "model.onnx")
	kind := os.Getenv(childVariable)
	if kind == "" {
		for _, kind := range []string{"float", "int8"} {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), childVariable+"="+kind)
			output, err := child.CombinedOutput()
			require.NoError(t, err, "%s", output)
			t.Logf("%s", output)
		}
		return
	}
	g := load(t, path)
	feeds := randomFeeds(g)
	require.Equal(t, 256*256*256, graph.Elements(g.Inputs()[0].Dims))
	if kind == "int8" {
		small := loadSmall(t, path)
		g = quantize(t, small, prepare.Config{}, randomFeeds(small))
		requireIntegerLayers(t, g)
	}
	require.Equal(t, []int{1, 3, 256, 256, 256}, run(t, g, feeds)[g.Outputs[0].Name].Shape)
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	t.Logf("%s: %d MB", kind, stats.Sys/1e6)
	require.Less(t, stats.Sys, uint64(2e9))
}
