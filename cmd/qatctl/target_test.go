package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// Case 146.
func TestExportNamesTheWayToAFastFileAndThatWayWorks(t *testing.T) {
	enterWorkspace(t)
	require.NoError(t, os.WriteFile("channels.yaml", []byte("activations: {per_channel: true}"), 0o600))
	succeeds(t, "prepare model.onnx --config channels.yaml --calibrate train.npz -o channels.safetensors")
	succeeds(t, "train channels.safetensors --data train.npz -o tuned.safetensors")
	require.Contains(t, succeeds(t, "export tuned.safetensors -o slow.onnx").stderr, "--target onnxruntime --calibrate DATA")
	succeeds(t, "convert tuned.safetensors --target onnxruntime --calibrate train.npz -o fast.safetensors")
	require.NotContains(t, succeeds(t, "export fast.safetensors -o fast.onnx").stderr, "--target")
	require.InDelta(t, accuracyOf(t, "tuned.safetensors", "train.npz"), accuracyOf(t, "fast.onnx", "train.npz"), 0.02)
}
