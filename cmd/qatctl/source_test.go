package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/onnx"
)

func TestFixedSizesAreFreedOnlyOnRequest(t *testing.T) {
	t.Chdir(t.TempDir())
	// The export fixes 8×8, since the linear layer takes neither half nor twice that. It does take 9×9.
	g, err := nn.Trace(nn.Sequential(nn.Conv2d(3, 1, 1), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 2)), nn.Input("x", 1, 3, 8, 8))
	require.NoError(t, err)
	require.NoError(t, onnx.Save("fixed.onnx", g))

	succeeds(t, "convert fixed.onnx -o held")
	succeeds(t, "inspect held --shape 4x3x8x8")
	for _, line := range []string{"inspect held --shape 1x3x9x9", "bench fixed.onnx --shape 1x3x9x9", "convert fixed.onnx --image-size 9 -o larger"} {
		failsWith(t, 1, line, `axis 2 of input "x" at 8`, "--free-sizes")
	}
	failsWith(t, 2, "inspect held --free-sizes", "is not an ONNX file")

	succeeds(t, "convert fixed.onnx --free-sizes -o freed")
	succeeds(t, "inspect freed --shape 1x3x9x9")
	succeeds(t, "convert fixed.onnx --free-sizes --image-size 9 -o larger")
	succeeds(t, "inspect fixed.onnx --onnx-shape x=1x3x9x9")
}
