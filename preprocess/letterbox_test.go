package preprocess_test

import (
	"image"
	"image/color"
	"image/draw"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/preprocess"
)

func TestLetterboxAndBGR(t *testing.T) {
	img := image.NewNRGBA(image.Rect(0, 0, 10, 30))
	draw.Draw(img, img.Rect, image.NewUniform(color.NRGBA{255, 102, 0, 255}), image.Point{}, draw.Src)
	s, sample := preprocess.Settings{Channels: 3, Height: 3, Width: 3, Letterbox: preprocess.Centre, Fill: 51, BGR: true}, make([]float32, 27)
	require.NoError(t, s.Apply(sample, img))
	assert.Equal(t, [][]float32{{0.2, 0, 0.2}, {0.2, 0.4, 0.2}, {0.2, 1, 0.2}}, [][]float32{sample[:3], sample[12:15], sample[24:]})
	left, top, right, bottom := s.View(img.Rect.Size())
	assert.Equal(t, []float64{-10, 0, 20, 30}, []float64{left, top, right, bottom})

	s.Letterbox, s.ChannelsLast, s.Mean, s.Deviation = preprocess.Corner, true, []float32{0.1, 0.2, 0.3}, []float32{0.5}
	require.NoError(t, s.Apply(sample, img))
	back, err := s.Image(sample)
	require.NoError(t, err)
	assert.Equal(t, []color.Color{color.NRGBA{255, 102, 0, 255}, color.NRGBA{51, 51, 51, 255}}, []color.Color{back.At(0, 2), back.At(1, 0)})
}
