package main

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
)

func TestACollapsedModelReplacesNoFileUnlessForced(t *testing.T) {
	enterWorkspace(t)
	writeText(t, "coarse.yaml", "weights: {bits: 2, observer: fixed, options: {max: 50}}\n")
	const calibrated = " model.onnx --calibrate train.npz --config coarse.yaml -o "
	good := contentOf(t, "int8.safetensors")
	assert.Contains(t, succeeds(t, "prepare"+calibrated+"coarse").stderr, "collapsed")
	for _, line := range []string{"convert" + calibrated, "convert coarse -o ", "export coarse -o "} {
		failsWith(t, exitFailure, line+"int8.safetensors", "collapsed", "--force")
		assert.Equal(t, good, contentOf(t, "int8.safetensors"))
		succeeds(t, line+"forced --force")
		assert.Less(t, accuracyOf(t, "forced", "test.npz"), 0.5)
	}
}

func TestBytesAreNotTakenForPixelsFromZeroToOne(t *testing.T) {
	enterWorkspace(t)
	set := arraysOf(t, "test.npz")
	x := data.Array{Name: "x", Shape: set["x"].Shape}
	for _, v := range set["x"].Floats {
		x.Uint8s = append(x.Uint8s, uint8(255*v))
	}
	require.NoError(t, data.WriteArrays("bytes.npz", x, set["y"]))
	for _, line := range []string{
		"run int8.safetensors -o out --input", "eval int8.safetensors --data", "train prepared.safetensors -o out --data",
		"convert model.onnx -o out --calibrate",
	} {
		t.Run(line, func(t *testing.T) {
			failsWith(t, exitFailure, line+" bytes.npz", "bytes.npz", "0 to 255", "--force")
			succeeds(t, line+" bytes.npz --force")
		})
	}

	set["x"].Floats[7] = 1e6
	require.NoError(t, data.WriteArrays("outlier.npz", set["x"], set["y"]))
	assert.Greater(t, accuracyOf(t, "int8.safetensors", "outlier.npz"), 0.9)
}

func TestNoOutputReplacesAFileThatAnInputLeadsTo(t *testing.T) {
	model, weights := contentOf(t, "testdata/released/model.onnx"), contentOf(t, "testdata/released/model.onnx.data")
	enterWorkspace(t)
	writeText(t, "other/model.onnx", string(model))
	writeText(t, "other/model.onnx.data", string(weights))
	for _, command := range []string{"convert", "prepare", "export"} {
		failsWith(t, exitUsage, command+" other/model.onnx -o other/model.onnx.data", "would replace")
	}
	assert.Equal(t, weights, contentOf(t, "other/model.onnx.data"))

	failsWith(t, exitUsage, "convert model.onnx --calibrate photos -o photos/cat/1.png", "would replace")
	failsWith(t, exitUsage, "train unet.safetensors --data scenes -o out --log scenes/masks/1.png", "would replace")
	failsWith(t, exitUsage, "run unet.safetensors --input scenes/images -o scenes/masks", "true mask")
	for path, content := range workspaceFiles {
		require.Equal(t, content, contentOf(t, path), path)
	}
	for range 2 { // what it drew itself may go
		succeeds(t, "run unet.safetensors --input scenes/images -o drawn/")
	}
}

// Case 125.
func TestAFileOfAnotherFormatGetsTheListOfThoseThatAreRead(t *testing.T) {
	enterWorkspace(t)
	for name, content := range map[string]string{"a.ppm": "P6 1 1 255 abc", "a.tif": "II+\x00\x08\x00\x00\x00", "a.wav": "RF64\xff\xff\xff\xffWAVE"} {
		writeText(t, name, content)
		for _, line := range []string{"run int8.safetensors --input ", "eval int8.safetensors --data "} {
			failsWith(t, exitFailure, line+name, name, "NPZ", "WAV file (not RF64)", "PNG, JPEG", "TIFF (not BigTIFF)")
		}
	}
}

// Case 119.
func TestSomeClassesAloneAreScoredByTheirNumbersOrNotAtAll(t *testing.T) {
	enterWorkspace(t)
	require.NoError(t, os.Rename("photos/dog", "dog"))
	failsWith(t, exitFailure, "eval model.onnx --data photos", "photos", "has 2 classes", "--classes")
	require.NoError(t, errors.Join(os.Rename("photos/cat", "photos/1"), os.Rename("photos/emu", "photos/2")))
	assert.Greater(t, accuracyOf(t, "model.onnx", "photos"), 0.9)
}
