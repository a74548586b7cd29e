// Package pixels reads any image as rows of 8-bit red, green, blue and alpha, not premultiplied.
package pixels

import (
	"image"
	"image/color"
	"slices"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pixel"
)

// Size is the number of bytes of a pixel.
const Size = 4

// Reader reads the rows of one image.
type Reader struct {
	img     image.Image
	kernels *pixel.Kernels
	// chroma has a pair for each pixel of a row, and samples one for each that the image stores, between copies of its ends.
	chroma, samples []int32
	palette         []color.NRGBA
}

// NewReader returns a reader that uses the kernels of an available instruction set.
func NewReader(img image.Image, isa kernels.ISA) *Reader {
	r, width := &Reader{img: img, kernels: pixel.KernelsFor(isa)}, img.Bounds().Dx()
	switch img := img.(type) {
	case *image.Gray:
		r.chroma = slices.Repeat([]int32{16 * 0x800080}, width)
	case *image.YCbCr, *image.NYCbCrA:
		r.chroma, r.samples = make([]int32, width+2), make([]int32, width+2)
	case *image.Paletted:
		for _, c := range img.Palette {
			r.palette = append(r.palette, straight(c))
		}
	}
	return r
}

// Read fills dst with the pixels from (x, y) on, counted from the image's top left corner.
func (r *Reader) Read(dst []int32, x, y int) {
	bytes := rawbytes.View[uint8](dst)
	put := func(i int, c color.NRGBA) { *(*[Size]uint8)(bytes[Size*i:]) = [Size]uint8{c.R, c.G, c.B, c.A} }
	x, y = x+r.img.Bounds().Min.X, y+r.img.Bounds().Min.Y
	switch img := r.img.(type) {
	case *image.NRGBA:
		copy(bytes, img.Pix[img.PixOffset(x, y):])
	case *image.RGBA:
		copy(bytes, img.Pix[img.PixOffset(x, y):])
		for i := range dst {
			if bytes[Size*i+3] != 0xff {
				put(i, straight(img.RGBAAt(x+i, y)))
			}
		}
	case *image.Gray:
		r.kernels.FromYCbCr(dst, img.Pix[img.PixOffset(x, y):][:len(dst)], r.chroma[:len(dst)])
	case *image.YCbCr:
		r.fromYCbCr(dst, img, x, y)
	case *image.NYCbCrA:
		r.fromYCbCr(dst, &img.YCbCr, x, y)
		for i, alpha := range img.A[img.AOffset(x, y):][:len(dst)] {
			bytes[Size*i+3] = alpha
		}
	case *image.Paletted:
		for i, index := range img.Pix[img.PixOffset(x, y):][:len(dst)] {
			put(i, r.palette[index])
		}
	default:
		for i := range dst {
			put(i, straight(img.At(x+i, y)))
		}
	}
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
func (r *Reader) fromYCbCr(dst []int32, img *image.YCbCr, x, y int) {
	bounds, ratio := img.Rect, img.SubsampleRatio
	// The offset of a sample is the sum of a part for its row and a part for its column.
	column := func(x int) int { return img.COffset(x, bounds.Min.Y) }
	near, far, count := img.COffset(bounds.Min.X, y), img.COffset(bounds.Min.X, y), column(bounds.Max.X-1)+1
	if ratio == image.YCbCrSubsampleRatio420 || ratio == image.YCbCrSubsampleRatio440 {
		far = img.COffset(bounds.Min.X, neighbour(y, bounds.Min.Y, bounds.Max.Y))
	}
	samples, chroma := r.samples[1:][:count], r.chroma
	blend := func(weight int32) {
		r.kernels.BlendChroma(samples, img.Cb[near:][:count], img.Cr[near:][:count], img.Cb[far:][:count], img.Cr[far:][:count], 3*weight, weight)
	}
	switch halved := ratio == image.YCbCrSubsampleRatio420 || ratio == image.YCbCrSubsampleRatio422; {
	case ratio == image.YCbCrSubsampleRatio444:
		blend(4)
		chroma = samples[column(x):]
	case halved && bounds.Min.X >= 0: // below 0, package image pairs the columns otherwise
		blend(1)
		r.samples[0], r.samples[count+1] = samples[0], samples[count-1]
		r.kernels.WidenChroma(chroma, r.samples[column(x):], column(x+len(dst)-1)-column(x)+1)
		chroma = chroma[x&1:]
	default:
		blend(1)
		for i := range dst {
			next := x + i
			if halved {
				next = neighbour(next, bounds.Min.X, bounds.Max.X)
			}
			chroma[i] = 3*samples[column(x+i)] + samples[column(next)] + int32(8-(x+i)&1)*0x10001
		}
	}
	r.kernels.FromYCbCr(dst, img.Y[img.YOffset(x, y):][:len(dst)], chroma[:len(dst)])
}

// neighbour gives the adjacent position that lies in another pair than i, within [lo, hi).
func neighbour(i, lo, hi int) int { return min(max(i-1+2*(i&1), lo), hi-1) }
