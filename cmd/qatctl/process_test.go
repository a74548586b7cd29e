//go:build linux && !race

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/nn"
)

// inShell runs a script in which $0 is qatctl, and gives its exit code and all that it printed.
func inShell(t *testing.T, script string) (int, string) {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	child := exec.CommandContext(t.Context(), "sh", "-c", script, self)
	child.Env = append(os.Environ(), asChild+"=1")
	output, _ := child.CombinedOutput()
	if child.ProcessState == nil || child.ProcessState.ExitCode() == 126 {
		t.Skip("the test binary cannot be started by a shell")
	}
	return child.ProcessState.ExitCode(), string(output)
}

func TestARunOutlivesTheReaderOfItsOutput(t *testing.T) {
	enterWorkspace(t)
	const line = " train prepared.safetensors --data train.npz --epochs 20 --batch 16 -o "
	succeeds(t, line+"whole")
	_, output := inShell(t, `"$0"`+line+"piped 2>&1 | head -1")
	require.Equal(t, 1, strings.Count(output, "\n"))
	requireSameFiles(t, "whole", "piped")
}

func TestABatchBeyondTheMemoryIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	const samples = 256
	saveModule(t, "wide", nn.Sequential(nn.Conv2d(1, 1024, 1), nn.ReLU(), nn.GlobalAvgPool2d(), nn.Flatten(), nn.Linear(1024, 2)))
	require.NoError(t, data.WriteArrays("set.npz",
		data.Array{Name: "x", Shape: []int{samples, 1, 64, 64}, Floats: make([]float32, samples*64*64)},
		data.Array{Name: "y", Shape: []int{samples}, Uint8s: make([]uint8, samples), Integer: true}))
	code, output := inShell(t, `ulimit -v 4000000 && "$0" train wide --data set.npz --batch 256 -o out`)
	require.Equal(t, exitFailure, code, output)
	require.Contains(t, output, "lower the batch to")
}
