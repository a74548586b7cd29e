package main

import (
	"bytes"
	"image"
	"image/jpeg"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/imagefile"
	"github.com/qatkit/qatkit/qat"
)

// blind finds a face, nearly the same one again, and an unlikely one, in any photo.
type blind struct{}

func (blind) Forward(x *nn.Value) (scores, boxes *nn.Value) {
	constant := func(columns int, values ...float32) *nn.Value {
		return x.Mean(false, 2, 3).Mean(true, 1).Mul(nn.Scalar(0)).Add(nn.Constant(tensor.New(tensor.WithBacking(values)))).Reshape(0, 3, columns)
	}
	return constant(2, 0.1, 0.9, 0.2, 0.8, 0.9, 0.1), constant(4, 0.25, 0.375, 0.5, 0.625, 0.28, 0.375, 0.55, 0.625, 0.7, 0.3, 0.9, 0.5)
}

func TestOneBoxIsDrawnWhereTheLetterboxPutIt(t *testing.T) {
	t.Chdir(t.TempDir())
	m, err := qat.Trace(blind{}, nn.Input("input", 1, 3, 8, 8), nn.Outputs("scores", "boxes"))
	require.NoError(t, err)
	require.NoError(t, preprocess.Settings{Letterbox: preprocess.Centre}.Store(m.Graph()))
	require.NoError(t, detect.SSD.Store(m.Graph()))
	m, err = qat.Convert(m)
	require.NoError(t, err)
	require.NoError(t, m.Save("model"))
	var photo bytes.Buffer
	require.NoError(t, jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 80, 40)), nil))
	require.NoError(t, os.WriteFile("photo.jpg", photo.Bytes(), 0o600))

	require.NoError(t, run("model", "photo.jpg", "boxes.png"))
	drawn, err := imagefile.Load("boxes.png")
	require.NoError(t, err)
	var green image.Rectangle
	for i := 80 * 13; i < 80*40; i++ { // below the label
		if _, level, _, _ := drawn.At(i%80, i/80).RGBA(); level > 0 {
			green = green.Union(image.Rect(i%80, i/80, i%80+1, i/80+1))
		}
	}
	assert.Equal(t, image.Rect(20, 13, 40, 30), green)
}
