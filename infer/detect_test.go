package infer_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/imagefile"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
)

// BenchmarkYOLOX holds decoding and suppression against a run in int8, on the photo that QAT_PHOTO names.
func BenchmarkYOLOX(b *testing.B) {
	photo := testkit.Setting(b, "QAT_PHOTO")
	float, err := qat.Load(filepath.Join(testkit.Setting(b, "QAT_SHARED"), "pretrained", "yolox", "nano.onnx"))
	require.NoError(b, err)
	require.NoError(b, preprocess.Settings{BGR: true, Deviation: []float32{1. / 255}, Letterbox: preprocess.Corner, Fill: 114}.Store(float.Graph()))
	prepared, err := qat.Prepare(float)
	require.NoError(b, err)
	set, err := data.Open(photo, data.ForModel(prepared.Graph()))
	require.NoError(b, err)
	require.NoError(b, qat.Calibrate(b.Context(), prepared, set, qat.Promote(false)))
	converted, err := qat.Convert(prepared, qat.Force())
	require.NoError(b, err)
	m, err := infer.New(converted.Graph(), infer.Threads(1))
	require.NoError(b, err)
	img, err := imagefile.Load(photo)
	require.NoError(b, err)
	x, err := m.Preprocess(img)
	require.NoError(b, err)
	y, err := m.Run(x)
	require.NoError(b, err)

	b.Run("run", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, m.RunInto(b.Context(), &y, x))
		}
	})
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			table, err := detect.Detector{Layout: detect.YOLOX, Width: 416, Height: 416}.Read([]detect.Output{{Shape: y.Shape, Floats: y.Floats}})
			require.NoError(b, err)
			require.NotEmpty(b, table.Find(0, detect.Usual()))
		}
	})
}
