//go:build !race

package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/nn"
)

func TestCommandsRefuseWhatALimitCannotHold(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	if strconv.IntSize < 64 {
		t.Skip("a 32-bit program has lower limits")
	}
	t.Chdir(t.TempDir())
	saveModule(t, "float.safetensors", nn.Sequential(nn.Conv2d(1, 256, 3), nn.ReLU(), nn.Conv2d(256, 1, 3, nn.Stride(2))), nn.Input("x", 1, 1, 8, 8))
	for _, side := range []int{32, 1400} { // at which the first layer gives 2 GB
		require.NoError(t, data.WriteArrays(fmt.Sprint(side, ".npy"), data.Array{Name: "x", Shape: []int{1, 1, side, side}, Floats: randomFloats([]int{side, side})}))
	}
	for _, limit := range []string{"-v 3000000", "-d 1000000"} {
		for _, line := range []string{
			"run float.safetensors -i %[1]d.npy -o out.npy",
			"bench float.safetensors --shape 1x1x%[1]dx%[1]d --duration 1ms",
			"convert float.safetensors --calibrate %[1]d.npy --force -o out.safetensors",
			"compare float.safetensors float.safetensors --data %[1]d.npy",
		} {
			run := func(side int) (string, error) {
				cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-c", "ulimit " + limit + `; exec "$0" "$@"`, self}, strings.Fields(fmt.Sprintf(line, side))...)...)
				cmd.Env = append(os.Environ(), asChild+"=1", "GOMAXPROCS=2")
				output, err := cmd.CombinedOutput()
				return string(output), err
			}
			output, err := run(32)
			require.NoError(t, err, output)
			output, _ = run(1400)
			require.Regexp(t, `not enough memory: .* needs \d+ MB, and ulimit `+limit[:2]+` leaves \d+ MB; use smaller inputs.*\(see --`, output, line)
			require.NotContains(t, output, "goroutine")
		}
	}
}
