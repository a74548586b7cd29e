// Package drawing shows detections on their image. It stands apart so that only a program that draws links a font.
package drawing

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"slices"

	"golang.org/x/image/font"
	"golang.org/x/image/font/basicfont"
	"golang.org/x/image/math/fixed"

	"github.com/qatkit/qatkit/detect"
)

// colours are bright, so that black text can be read on them.
var colours = []color.RGBA{
	{0, 255, 0, 255}, {255, 96, 96, 255}, {0, 200, 255, 255}, {255, 220, 0, 255}, {255, 96, 255, 255}, {255, 160, 0, 255}, {160, 160, 255, 255}, {0, 255, 200, 255},
}

// Boxes returns a copy of an image with the outline, the label and the score of each detection. The first lies on top.
func Boxes(img image.Image, found []detect.Detection) *image.RGBA {
	canvas, face := image.NewRGBA(img.Bounds()), basicfont.Face7x13
	draw.Draw(canvas, canvas.Rect, img, canvas.Rect.Min, draw.Src)
	line := max(min(canvas.Rect.Dx(), canvas.Rect.Dy())/300, 2)
	for _, d := range slices.Backward(found) {
		r, text := image.Rect(int(d.Left), int(d.Top), int(d.Right), int(d.Bottom)), fmt.Sprintf("%s %.2f", d.Label, d.Score)
		tag := image.Rect(0, 0, font.MeasureString(face, text).Ceil(), face.Height).Add(image.Pt(r.Min.X, max(r.Min.Y-face.Height, canvas.Rect.Min.Y)))
		for _, part := range []image.Rectangle{
			tag, {r.Min, image.Pt(r.Max.X, r.Min.Y+line)}, {r.Min, image.Pt(r.Min.X+line, r.Max.Y)},
			{image.Pt(r.Min.X, r.Max.Y-line), r.Max}, {image.Pt(r.Max.X-line, r.Min.Y), r.Max},
		} {
			draw.Draw(canvas, part, image.NewUniform(colours[uint(d.Class)%uint(len(colours))]), image.Point{}, draw.Src)
		}
		(&font.Drawer{Dst: canvas, Src: image.Black, Face: face, Dot: fixed.P(tag.Min.X, tag.Min.Y+face.Ascent)}).DrawString(text)
	}
	return canvas
}
