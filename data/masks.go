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
	// classes is how many the model has, or 0. With two, a mask may be black and white.
	classes int
	ignored *int
}

func (m masking) isIgnored(label int) bool { return m.ignored != nil && *m.ignored == label }

func (m masking) whiteIsObject() bool { return m.classes == 2 && !m.isIgnored(white) }

func (m masking) read(dst []float32, path string) error {
	img, err := imagefile.Load(path)
	if err != nil {
		return err
	}
	bounds := img.Bounds()
	if bounds.Empty() {
		return inFile(path, errors.New("the image is empty"))
	}
	labelAt, err := m.labelsOf(img)
	if err != nil {
		return inFile(path, err)
	}
	left, top, right, bottom := m.settings.View(bounds.Size())
	nearest := func(from, to float64, i, count int) int {
		return int(math.Floor(from + (to-from)*(float64(i)+0.5)/float64(count)))
	}
	for i := range dst {
		at := bounds.Min.Add(image.Pt(nearest(left, right, i%m.width, m.width), nearest(top, bottom, i/m.width, m.height)))
		if dst[i] = scores.Unlabeled; !at.In(bounds) {
			continue
		}
		if dst[i] = float32(labelAt(at.X, at.Y)); dst[i] == coloured {
			c := colourAt(img, at.X, at.Y)
			return fmt.Errorf("%s: the mask has the colour #%02x%02x%02x at %v; save it in grey or with a palette, with the number of its class in each pixel", path, c.R, c.G, c.B, at)
		}
	}
	if m.whiteIsObject() {
		err = m.threshold(dst)
	}
	return inFile(path, err)
}

// coloured is the grey level of a pixel that has none.
const coloured = -1

func grey(c color.NRGBA) int {
	if c.R != c.G || c.G != c.B {
		return coloured
	}
	return int(c.R)
}

func straight(c color.Color) color.NRGBA {
	if c, ok := c.(color.NRGBA64); ok { // the model would lose the colour of a transparent pixel
		return color.NRGBA{uint8(c.R >> 8), uint8(c.G >> 8), uint8(c.B >> 8), uint8(c.A >> 8)}
	}
	return color.NRGBAModel.Convert(c).(color.NRGBA)
}

func colourAt(img image.Image, x, y int) color.NRGBA { return straight(img.At(x, y)) }

// labelsOf finds where a mask has its labels: in its alpha, its palette or its levels.
func (m masking) labelsOf(img image.Image) (func(x, y int) int, error) {
	if inAlpha, err := m.inAlpha(img); inAlpha || err != nil {
		return func(x, y int) int { return int(colourAt(img, x, y).A) }, err
	}
	if img, ok := img.(*image.Paletted); ok {
		labels := m.paletteLabels(img.Palette)
		return func(x, y int) int { return labels[img.ColorIndexAt(x, y)] }, nil
	}
	if img, ok := img.(*image.Gray16); ok {
		return func(x, y int) int { return int(img.Gray16At(x, y).Y) }, nil
	}
	deep := img.ColorModel() == color.RGBA64Model || img.ColorModel() == color.NRGBA64Model
	return func(x, y int) int {
		if r, g, b, _ := img.At(x, y).RGBA(); deep && r == g && g == b && r <= white { // the high byte would be 0
			return int(r)
		}
		return grey(colourAt(img, x, y))
	}, nil
}

// inAlpha reports whether a mask is a shape on a transparent ground, whose colours are no labels.
func (m masking) inAlpha(img image.Image) (bool, error) {
	_, paletted := img.(*image.Paletted)
	if known, ok := img.(interface{ Opaque() bool }); ok && known.Opaque() || paletted && !m.whiteIsObject() {
		return false, nil
	}
	// The grey levels of the pixels that show, and of those that do not.
	shown, hidden := map[int]bool{}, map[int]bool{}
	var last color.NRGBA
	for i := range img.Bounds().Dx() * img.Bounds().Dy() {
		switch c := colourAt(img, img.Bounds().Min.X+i%img.Bounds().Dx(), img.Bounds().Min.Y+i/img.Bounds().Dx()); {
		case i > 0 && c == last:
		case c.A == 0:
			hidden[grey(c)], last = true, c
		default:
			shown[grey(c)], last = true, c
		}
	}
	switch {
	case len(hidden) == 0 || len(shown) == 0:
		return len(hidden) == 1, nil
	case len(shown) == 1 && shown[0] && hidden[white]:
		return false, errors.New("the mask is black where it is opaque and white where it is transparent, so either may be the object; save the object white on black")
	case m.whiteIsObject():
		return len(shown) == 1 || shown[coloured], nil
	}
	return len(shown) == 1 && (shown[0] || shown[white]), nil
}

// paletteLabels gives each index itself, as Pascal VOC has it. But Pillow's quantize, GIF writers and PNG optimizers
// put the levels of a grey mask in an order of their own, and then the colours tell.
func (m masking) paletteLabels(palette color.Palette) (labels [256]int) {
	for i := range labels {
		labels[i] = i
	}
	levels := labels
	var light, between bool
	allGrey, allLabels := true, true
	for i, c := range palette[:min(len(palette), len(levels))] {
		level := grey(straight(c))
		levels[i], light, between = level, light || level > white/2, between || level > 0 && level < white
		allGrey, allLabels = allGrey && level != coloured, allLabels && (level < m.classes || m.isIgnored(level))
	}
	switch {
	case allGrey && (allLabels && between || m.whiteIsObject() && light):
		return levels
	case m.classes == 2 && levels[0] != 0 && levels[1] == 0: // black is the background
		labels[0], labels[1] = 1, 0
	}
	return labels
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
		if whites && label >= 0 && !m.isIgnored(int(label)) {
			labels[i] = float32(min(int(label)/(white/2+1), 1))
		}
	}
	return nil
}
