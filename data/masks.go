package data

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"math"

	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

const white = 255

// masking cuts a mask as the settings cut its image, and takes the nearest label for each pixel of the model's output.
type masking struct {
	settings      preprocess.Settings
	height, width int
	// binary says that the model has two classes, so that a mask may be black and white.
	binary  bool
	ignored *int
}

func (m masking) read(dst []float32, path string) error {
	img, err := imagefile.Load(path)
	if err != nil {
		return err
	}
	bounds := img.Bounds()
	if bounds.Empty() {
		return inFile(path, errors.New("the image is empty"))
	}
	left, top, right, bottom := m.settings.View(bounds.Size())
	nearest := func(from, to float64, i, count int) int {
		return int(math.Floor(from + (to-from)*(float64(i)+0.5)/float64(count)))
	}
	for i := range dst {
		at := bounds.Min.Add(image.Pt(nearest(left, right, i%m.width, m.width), nearest(top, bottom, i/m.width, m.height)))
		if dst[i] = scores.Unlabeled; at.In(bounds) {
			if dst[i], err = labelAt(img, at); err != nil {
				return inFile(path, err)
			}
		}
	}
	if m.binary && (m.ignored == nil || *m.ignored != white) {
		err = m.threshold(dst)
	}
	return inFile(path, err)
}

func labelAt(img image.Image, at image.Point) (float32, error) {
	switch img := img.(type) {
	case *image.Paletted:
		return float32(img.ColorIndexAt(at.X, at.Y)), nil
	case *image.Gray:
		return float32(img.GrayAt(at.X, at.Y).Y), nil
	case *image.Gray16:
		return float32(img.Gray16At(at.X, at.Y).Y), nil
	}
	c := color.NRGBAModel.Convert(img.At(at.X, at.Y)).(color.NRGBA)
	if c.R != c.G || c.G != c.B {
		return 0, fmt.Errorf("the mask has the colour #%02x%02x%02x at %v; save it in grey or with a palette, with the number of its class in each pixel", c.R, c.G, c.B, at)
	}
	return float32(c.R), nil
}

// threshold turns black and white, and the greys of soft edges, into 0 and 1.
func (m masking) threshold(labels []float32) error {
	var ones, whites, greys bool
	for _, label := range labels {
		ones, whites, greys = ones || label == 1, whites || label > white/2, greys || label > 1 && label < white
	}
	if ones && whites && !greys {
		return errors.New("the mask has both 1 and 255; if 255 marks pixels without a label, give --ignore-label 255")
	}
	for i, label := range labels {
		if whites && label >= 0 && (m.ignored == nil || label != float32(*m.ignored)) {
			labels[i] = float32(min(int(label)/(white/2+1), 1))
		}
	}
	return nil
}
