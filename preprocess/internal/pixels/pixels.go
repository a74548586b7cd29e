// Package pixels reads any image as rows of 8-bit red, green, blue and alpha, not premultiplied.
package pixels

import (
	"image"
	"image/color"
)

// Size is the number of bytes of a pixel.
const Size = 4

// Row gives row y of img, counted from its top. The result is either buffer, which has the length
// of a row, or a part of img.
func Row(buffer []uint8, img image.Image, y int) []uint8 {
	left, width := img.Bounds().Min.X, img.Bounds().Dx()
	y += img.Bounds().Min.Y
	switch img := img.(type) {
	case *image.NRGBA:
		return img.Pix[img.PixOffset(left, y):][:Size*width]
	case *image.RGBA:
		copy(buffer, img.Pix[img.PixOffset(left, y):])
		for x := range width {
			if buffer[Size*x+3] != 0xff {
				put(buffer, x, straight(img.RGBAAt(left+x, y)))
			}
		}
	case *image.Gray:
		for x, v := range img.Pix[img.PixOffset(left, y):][:width] {
			put(buffer, x, color.NRGBA{v, v, v, 0xff})
		}
	case *image.YCbCr:
		fromYCbCr(buffer, img, y)
	case *image.NYCbCrA:
		fromYCbCr(buffer, &img.YCbCr, y)
		for x, alpha := range img.A[img.AOffset(left, y):][:width] {
			buffer[Size*x+3] = alpha
		}
	default:
		for x := range width {
			put(buffer, x, straight(img.At(left+x, y)))
		}
	}
	return buffer
}

func put(row []uint8, x int, c color.NRGBA) {
	*(*[Size]uint8)(row[Size*x:]) = [Size]uint8{c.R, c.G, c.B, c.A}
}

// straight keeps the colour under a transparent pixel wherever the image has stored it.
func straight(c color.Color) color.NRGBA {
	if c, ok := c.(color.NRGBA64); ok {
		return color.NRGBA{uint8(c.R >> 8), uint8(c.G >> 8), uint8(c.B >> 8), uint8(c.A >> 8)}
	}
	return color.NRGBAModel.Convert(c).(color.NRGBA)
}

// fromYCbCr interpolates halved chroma, 3 parts of the nearest sample to 1 of the next along each
// axis. Models are trained on pictures that libjpeg decoded this way; At only repeats samples.
func fromYCbCr(row []uint8, img *image.YCbCr, y int) {
	r := img.Rect
	// The offset of a sample is the sum of a part for its row and a part for its column.
	near, far := img.COffset(r.Min.X, y), img.COffset(r.Min.X, y)
	if img.SubsampleRatio == image.YCbCrSubsampleRatio420 || img.SubsampleRatio == image.YCbCrSubsampleRatio440 {
		far = img.COffset(r.Min.X, neighbour(y, r.Min.Y, r.Max.Y))
	}
	halved := img.SubsampleRatio == image.YCbCrSubsampleRatio420 || img.SubsampleRatio == image.YCbCrSubsampleRatio422
	for i, luma := range img.Y[img.YOffset(r.Min.X, y):][:r.Dx()] {
		x := r.Min.X + i
		a, b := x/2-r.Min.X/2, neighbour(x, r.Min.X, r.Max.X)/2-r.Min.X/2
		if !halved {
			a = img.COffset(x, r.Min.Y)
			b = a
		}
		blend := func(c []uint8) uint8 {
			return uint8((9*int(c[near+a]) + 3*(int(c[near+b])+int(c[far+a])) + int(c[far+b]) + 8 - x&1) >> 4)
		}
		red, green, blue := color.YCbCrToRGB(luma, blend(img.Cb), blend(img.Cr))
		put(row, i, color.NRGBA{red, green, blue, 0xff})
	}
}

// neighbour gives the adjacent position that lies in another pair than i, within [lo, hi).
func neighbour(i, lo, hi int) int { return min(max(i-1+2*(i&1), lo), hi-1) }
