package preprocess

import (
	"cmp"
	"image"
	"math"
	"slices"
	"sync"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/kernels/pixel"
	"github.com/qatkit/qatkit/preprocess/internal/pixels"
)

// Filter is an interpolation mode. Each antialiases when it shrinks an image.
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

var filters = map[Filter]kernel{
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

func (f Filter) kernel() kernel { return filters[cmp.Or(f, Bilinear)] }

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
			all[i].weights[j] = int32(math.Round(exact[j] / total * (1 << pixel.FractionBits)))
		}
	}
	return all
}

// blockBytes is how much of each column goes through the horizontal pass at once: enough to fill the widest vector loop.
const blockBytes = 128

// resizer holds the buffers of a resize. Its pixels have size bytes: 1 for grey, and otherwise pixels.Size.
type resizer struct {
	isa  kernels.ISA
	size int
	// A block of rows becomes one of columns, and then fewer columns, which are turned back into rows of narrowed.
	block, columns, fewer, narrowed, line, planes []uint8
	floats                                        []float32
}

var resizers = sync.Pool{New: func() any { return new(resizer) }}

func sized[T any](s *[]T, count int) []T {
	*s = slices.Grow((*s)[:0], count)[:count]
	return *s
}

// span gives the first pixel that any of the taps reads, and how many are read from there.
func span(all []taps) (first, count int) {
	last := all[len(all)-1]
	return all[0].first, last.first + len(last.weights) - all[0].first
}

// resize goes across first and then down, with bytes in between, as PIL does. It gives each row as one plane for each channel.
func (r *resizer) resize(img image.Image, rows, columns []taps, use func(y int, planes []uint8)) {
	k, transpose, stride := pixel.KernelsFor(r.isa), pass.RectangleFor(r.isa, false), len(columns)*r.size
	top, height := span(rows)
	r.narrow(sized(&r.narrowed, height*stride), pixels.NewReader(img, r.isa), top, columns)
	line, planes := sized(&r.line, stride), sized(&r.planes, stride)
	for y, t := range rows {
		k.Resample(line, r.narrowed[(t.first-top)*stride:][:len(t.weights)*stride], t.weights, stride)
		transpose(planes, line, len(columns), r.size, len(columns), r.size)
		use(y, planes)
	}
}

// narrow resamples rows from top on. It transposes them, so that a vector holds one column of several rows.
func (r *resizer) narrow(dst []uint8, reader *pixels.Reader, top int, columns []taps) {
	k, transpose := pixel.KernelsFor(r.isa), pass.RectangleFor(r.isa, r.size > 1)
	left, width := span(columns)
	most, stride := blockBytes/r.size, len(columns)*r.size
	block, turned, fewer := sized(&r.block, width*blockBytes), sized(&r.columns, width*blockBytes), sized(&r.fewer, len(columns)*blockBytes)
	for part := range slices.Chunk(dst, most*stride) {
		count := len(part) / stride
		for y := range count {
			if row := block[y*width*r.size:][:width*r.size]; r.size > 1 {
				reader.Read(rawbytes.View[int32](row), left, top+y)
			} else {
				colours := rawbytes.View[int32](turned)[:width]
				reader.Read(colours, left, top+y)
				k.Luma(row, colours)
			}
		}
		transpose(turned, block, count, width, most, width)
		for x, t := range columns {
			k.Resample(fewer[x*blockBytes:][:blockBytes], turned[(t.first-left)*blockBytes:][:len(t.weights)*blockBytes], t.weights, blockBytes)
		}
		transpose(part, fewer, len(columns), count, len(columns), most)
		top += count
	}
}
