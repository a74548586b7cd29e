package onnx

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

func TestModelAndDataMayBeLinksIntoTheBlobsOfACache(t *testing.T) {
	t.Chdir(t.TempDir())
	d := newDraft(wire.F32, 1, 2)
	y := d.op("Mul", "x", d.store(wire.FloatVector(0, 0)))
	stored := d.Model.Initializers[0]
	stored.Raw, stored.Location, stored.External = nil, new(int32(1)), []*pb.Entry{{Key: new("location"), Value: new("model.onnx_data")}}
	for path, content := range map[string][]byte{"blobs/a": d.bytes(t, y), "blobs/b": wire.FloatVector(2, 3).Data, "other/b": wire.FloatVector(4, 5).Data} {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, content, 0o600))
	}
	for _, data := range []string{"blobs", "other"} {
		require.NoError(t, os.MkdirAll("snapshots/"+data, 0o700))
		if err := os.Symlink("../../blobs/a", "snapshots/"+data+"/model.onnx"); err != nil {
			t.Skip(err)
		}
		require.NoError(t, os.Symlink("../../"+data+"/b", "snapshots/"+data+"/model.onnx_data"))
	}
	assert.Equal(t, []float32{2, 3}, load(t, "snapshots/blobs/model.onnx").Outputs[0].Node.Inputs[1].Value.Floats)
	_, err := Load("snapshots/other/model.onnx")
	assert.ErrorContains(t, err, "must be in the model's folder")
}
