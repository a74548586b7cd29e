package benchmarks

import (
	"bytes"
	"image"
	"image/jpeg"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/image/draw"

	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/imagefile"
	"github.com/qatkit/qatkit/testkit"
)

// BenchmarkPhoto times what a service does to a JPEG before its model runs.
func BenchmarkPhoto(b *testing.B) {
	photo, err := imagefile.Load(testkit.Setting(b, "QAT_PHOTO"))
	require.NoError(b, err)
	settings, sample := preprocess.Settings{Channels: 3, Height: 224, Width: 224, ShortSide: 256}, make([]float32, 3*224*224)
	for _, size := range []image.Point{{500, 375}, {1920, 1080}, {4032, 3024}} {
		scaled := image.NewRGBA(image.Rectangle{Max: size})
		draw.CatmullRom.Scale(scaled, scaled.Rect, photo, photo.Bounds(), draw.Src, nil)
		var file bytes.Buffer
		require.NoError(b, jpeg.Encode(&file, scaled, &jpeg.Options{Quality: 90}))
		var img image.Image
		b.Run("decode"+size.String(), func(b *testing.B) {
			for b.Loop() {
				img, err = imagefile.Decode(bytes.NewReader(file.Bytes()))
			}
			require.NoError(b, err)
		})
		b.Run("prepare"+size.String(), func(b *testing.B) {
			for b.Loop() {
				err = settings.Apply(sample, img)
			}
			require.NoError(b, err)
		})
	}
}
