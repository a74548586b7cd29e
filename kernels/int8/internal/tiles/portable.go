// Package tiles holds the inner loops of integer convolutions, for every instruction set. Package tile
// says what they compute, and kernels/internal/gen writes the assembly.
package tiles

import (
	"math"
	"unsafe"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/quant/function"
)

// Sets holds the kernels of each instruction set in this build.
var Sets = map[kernels.ISA]*tile.Set{kernels.Generic: {
	Dense:     &tile.Family{Name: "generic/dense", Element: tile.Bytes, Depth: 4, Kernels: []tile.Kernel{denseOf(widest), denseOf(16), denseOf(group)}},
	Depthwise: tile.Portable("depthwise", tile.Bytes, 1, true, depthwise),
}}

// The dense kernel keeps three pixels in the lanes of an int64, so that one multiplication serves them all.
const (
	lanes, laneBits = 3, 21
	// The sum of laneSteps steps stays within ±laneMiddle. A lane starts at laneMiddle, so it never borrows from the
	// next.
	laneSteps  = 8
	laneMiddle = 1 << (laneBits - 1)
	laneMask   = 1<<laneBits - 1

	group, widest = tile.PortableWidth, 32
)

func denseOf(columns int) tile.Kernel {
	return tile.Kernel{Rows: lanes, Columns: columns, Run: func(c *tile.Call) { dense(c, columns) }}
}

func dense(c *tile.Call, columns int) {
	var f finisher
	f.start(c, columns)
	var sums [lanes][widest]int32
	var packed [widest]int64
	bias := unsafe.Slice((*int32)(c.Bias), columns)
	for pixels := c.Pixels; len(pixels) > 0; pixels = pixels[min(lanes, len(pixels)):] {
		var rows [lanes]int32
		for i := range rows {
			rows[i] = pixels[min(i, len(pixels)-1)].Src
			copy(sums[i][:], bias)
		}
		for first := 0; first < len(c.Steps); first += laneSteps {
			for i := range packed[:columns] {
				packed[i] = laneMiddle * (1 + 1<<laneBits + 1<<(2*laneBits))
			}
			multiply(packed[:columns], c.Src, &rows, c.Steps[first:min(first+laneSteps, len(c.Steps))], unsafe.Add(c.Weights, 4*first*columns))
			for i, sum := range packed[:columns] {
				sums[0][i] += int32(sum&laneMask) - laneMiddle
				sums[1][i] += int32(sum>>laneBits&laneMask) - laneMiddle
				sums[2][i] += int32(sum>>(2*laneBits)) - laneMiddle
			}
		}
		for i, p := range pixels[:min(lanes, len(pixels))] {
			f.store(p, sums[i][:c.Columns])
		}
	}
}

// multiply is unrolled by hand, since loop overhead is high in WebAssembly.
func multiply(packed []int64, src unsafe.Pointer, rows *[lanes]int32, steps []int32, weights unsafe.Pointer) {
	for s, offset := range steps {
		a, b, c := tile.At[[4]uint8](src, rows[0]+offset), tile.At[[4]uint8](src, rows[1]+offset), tile.At[[4]uint8](src, rows[2]+offset)
		input := func(i int) int64 { return int64(a[i]) | int64(b[i])<<laneBits | int64(c[i])<<(2*laneBits) }
		x0, x1, x2, x3 := input(0), input(1), input(2), input(3)
		dot := func(w *[4]int8) int64 { return x0*int64(w[0]) + x1*int64(w[1]) + x2*int64(w[2]) + x3*int64(w[3]) }
		for first := 0; first < len(packed); first += group {
			sums, w := (*[group]int64)(packed[first:]), (*[group][4]int8)(unsafe.Add(weights, 4*(s*len(packed)+first)))
			sums[0] += dot(&w[0])
			sums[1] += dot(&w[1])
			sums[2] += dot(&w[2])
			sums[3] += dot(&w[3])
			sums[4] += dot(&w[4])
			sums[5] += dot(&w[5])
			sums[6] += dot(&w[6])
			sums[7] += dot(&w[7])
		}
	}
}

func depthwise(c *tile.Call) {
	var f finisher
	f.start(c, group)
	steps, b := tile.WeightsOf[[group]int8](c), (*[group]int32)(c.Bias)
	for _, p := range c.Pixels {
		s0, s1, s2, s3, s4, s5, s6, s7 := b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7]
		for s, offset := range c.Steps {
			x, w := tile.At[[group]uint8](c.Src, p.Src+offset), &steps[s]
			product := func(i int) int32 { return int32(x[i]) * int32(w[i]) }
			s0, s1, s2, s3 = s0+product(0), s1+product(1), s2+product(2), s3+product(3)
			s4, s5, s6, s7 = s4+product(4), s5+product(5), s6+product(6), s7+product(7)
		}
		f.store(p, []int32{s0, s1, s2, s3, s4, s5, s6, s7}[:c.Columns])
	}
}

// finisher holds the multiplier and the codes of each column of a call.
type finisher struct {
	*tile.Call
	columns [widest]quant.Params
}

func (f *finisher) start(c *tile.Call, width int) {
	f.Call = c
	out := quant.Params{Zero: uint8(c.Zero), Lo: c.Lowest, Hi: uint8(int16(c.Hi) + c.Zero)}
	for i, scale := range unsafe.Slice(c.Scale, c.Columns) {
		if c.Mode == tile.ChannelCodes {
			bounds := unsafe.Slice(c.Bounds, 3*width)
			zero := int32(math.Float32bits(bounds[2*width+i]))
			out = quant.Params{Zero: uint8(zero), Lo: uint8(int32(bounds[i]) + zero), Hi: uint8(int32(bounds[width+i]) + zero)}
		}
		out.Scale = scale
		f.columns[i] = out
	}
}

func (f *finisher) store(p tile.Pixel, sums []int32) {
	columns := f.columns[:len(sums)]
	if f.Mode == tile.Store || f.Mode == tile.PlainStore {
		dst := unsafe.Slice(tile.At[float32](f.Dst, p.Dst), len(sums))
		for i, sum := range sums {
			dst[i] = function.Clamp32(float32(sum)*columns[i].Scale, f.Lo, f.Hi)
		}
		return
	}
	dst := unsafe.Slice(tile.At[uint8](f.Dst, p.Dst), len(sums))
	for i, sum := range sums {
		dst[i] = columns[i].Requantize(sum, columns[i].Scale)
	}
}
