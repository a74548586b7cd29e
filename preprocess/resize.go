package preprocess

import (
	"cmp"
	"image"
	"math"

	"github.com/qatkit/qatkit/preprocess/internal/pixels"
)

// Filter is a way to resample. Each widens when it shrinks an image, and so antialiases.
type Filter string

// The filters, which give the same bytes as PIL's.
const (
	Bilinear Filter = "bilinear"
	Bicubic  Filter = "bicubic"
)

// kernel weighs a pixel by its distance. Here and below, a conversion around a product keeps the
// compiler from fusing it with a sum.
type kernel struct {
	radius float64
	weight func(distance float64) float64
}

var kernels = map[Filter]kernel{
	Bilinear: {1, func(d float64) float64 { return max(1-d, 0) }},
	Bicubic: {2, func(d float64) float64 { // Keys's cubic with a = −1/2
		if d < 1 {
			return float64((float64(1.5*d)-2.5)*d*d) + 1
		}
		if d < 2 {
			return (float64((float64((d-5)*d)+8)*d) - 4) * -0.5
		}
		return 0
	}},
}

func (f Filter) kernel() kernel { return kernels[cmp.Or(f, Bilinear)] }

// axis resizes `in` pixels to `scaled`, of which only `out` are computed, after `skipped`.
// In the sample they follow a margin.
type axis struct {
	in, out, margin int
	scaled, skipped float64
}

// source gives where an edge between the pixels of the sample lies in the image.
func (a axis) source(edge int) float64 {
	return (float64(edge-a.margin) + a.skipped) * float64(a.in) / a.scaled
}

// fractionBits leaves a 32-bit sum room for 8-bit pixels, a sign and the overshoot of a filter.
const fractionBits = 22

// taps holds the fixed-point weights of the pixels, from first on, that make one new pixel.
type taps struct {
	first   int
	weights []int32
}

func (a axis) taps(f Filter) []taps {
	k, ratio := f.kernel(), float64(a.in)/a.scaled
	stretch := max(ratio, 1)
	reach := float64(k.radius * stretch)
	most := 2*int(math.Ceil(reach)) + 1
	all, store, exact := make([]taps, a.out), make([]int32, a.out*most), make([]float64, most)
	for i := range all {
		centre := float64((a.skipped + float64(i) + 0.5) * ratio)
		first, end := max(int(centre-reach+0.5), 0), min(int(centre+reach+0.5), a.in)
		var total float64
		for j := range end - first {
			exact[j] = float64(k.weight(math.Abs(float64((float64(first+j) - centre + 0.5) * (1 / stretch)))))
			total += exact[j]
		}
		all[i] = taps{first, store[i*most:][:end-first]}
		for j := range all[i].weights {
			all[i].weights[j] = int32(math.Round(exact[j] / total * (1 << fractionBits)))
		}
	}
	return all
}

func level(sum int32) uint8 { return uint8(min(max((sum+1<<(fractionBits-1))>>fractionBits, 0), 255)) }

// resize gives interleaved channels. It goes across first and then down, with bytes in between.
func resize(img image.Image, channels int, rows, columns []taps) []uint8 {
	last := rows[len(rows)-1]
	top, bottom, stride := rows[0].first, last.first+len(last.weights), len(columns)*channels
	narrowed := make([]uint8, (bottom-top)*stride)
	buffer, grey := make([]uint8, pixels.Size*img.Bounds().Dx()), make([]uint8, img.Bounds().Dx())
	for y := top; y < bottom; y++ {
		if dst, row := narrowed[(y-top)*stride:], pixels.Row(buffer, img, y); channels == 1 {
			narrowGrey(dst, luma(grey, row), columns)
		} else {
			narrowColour(dst, row, columns)
		}
	}
	resized, sums := make([]uint8, len(rows)*stride), make([]int32, stride)
	for y, t := range rows {
		clear(sums)
		for j, weight := range t.weights {
			for x, v := range narrowed[(t.first+j-top)*stride:][:len(sums)] {
				sums[x] += int32(v) * weight
			}
		}
		for x, sum := range sums {
			resized[y*stride+x] = level(sum)
		}
	}
	return resized
}

// luma weighs red, green and blue as ITU-R BT.601 does, in 16-bit fixed point.
func luma(dst, row []uint8) []uint8 {
	for x := range dst {
		p := row[pixels.Size*x:][:3]
		dst[x] = uint8((19595*uint32(p[0]) + 38470*uint32(p[1]) + 7471*uint32(p[2]) + 1<<15) >> 16)
	}
	return dst
}

func narrowGrey(dst, row []uint8, columns []taps) {
	for x, t := range columns {
		var sum int32
		for j, v := range row[t.first:][:len(t.weights)] {
			sum += int32(v) * t.weights[j]
		}
		dst[x] = level(sum)
	}
}

func narrowColour(dst, row []uint8, columns []taps) {
	for x, t := range columns {
		var r, g, b int32
		for j, weight := range t.weights {
			p := row[pixels.Size*(t.first+j):][:3]
			r, g, b = r+int32(p[0])*weight, g+int32(p[1])*weight, b+int32(p[2])*weight
		}
		*(*[3]uint8)(dst[3*x:]) = [3]uint8{level(r), level(g), level(b)}
	}
}
