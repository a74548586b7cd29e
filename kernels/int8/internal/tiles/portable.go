// Package tiles holds the inner loops of integer convolutions, for every instruction set. Package tile
// says what they compute, and kernels/internal/gen writes the assembly.
package tiles

import (
	"math"
	"unsafe"

	"github.com/qatkit/qatkit/internal/function"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
	"github.com/qatkit/qatkit/quant"
)

// Sets holds the kernels of each instruction set in this build.
var Sets = map[kernels.ISA]*tile.Set{kernels.Generic: {
	Dense:     tile.Portable("dense", tile.Bytes, 4, false, dense),
	Depthwise: tile.Portable("depthwise", tile.Bytes, 1, true, depthwise),
}}

func dense(c *tile.Call) {
	steps := tile.WeightsOf[[tile.PortableWidth][4]int8](c)
	for _, p := range c.Pixels {
		sums := *(*[tile.PortableWidth]int32)(c.Bias)
		for s, offset := range c.Steps {
			x := tile.At[[4]uint8](c.Src, p.Src+offset)
			x0, x1, x2, x3 := int32(x[0]), int32(x[1]), int32(x[2]), int32(x[3])
			for i := range sums {
				w := &steps[s][i]
				sums[i] += x0*int32(w[0]) + x1*int32(w[1]) + x2*int32(w[2]) + x3*int32(w[3])
			}
		}
		finish(c, p, &sums)
	}
}

func depthwise(c *tile.Call) {
	steps := tile.WeightsOf[[tile.PortableWidth]int8](c)
	for _, p := range c.Pixels {
		sums := *(*[tile.PortableWidth]int32)(c.Bias)
		for s, offset := range c.Steps {
			x, w := tile.At[[tile.PortableWidth]uint8](c.Src, p.Src+offset), &steps[s]
			for i := range sums {
				sums[i] += int32(x[i]) * int32(w[i])
			}
		}
		finish(c, p, &sums)
	}
}

func finish(c *tile.Call, p tile.Pixel, sums *[tile.PortableWidth]int32) {
	scales := unsafe.Slice(c.Scale, c.Columns)
	if c.Mode == tile.Store || c.Mode == tile.PlainStore {
		dst := unsafe.Slice(tile.At[float32](c.Dst, p.Dst), c.Columns)
		for i, scale := range scales {
			dst[i] = function.Clamp32(float32(sums[i])*scale, c.Lo, c.Hi)
		}
		return
	}
	out := quant.Params{Zero: uint8(c.Zero), Lo: c.Lowest, Hi: uint8(int16(c.Hi) + c.Zero)}
	dst := unsafe.Slice(tile.At[uint8](c.Dst, p.Dst), c.Columns)
	for i, scale := range scales {
		if c.Mode == tile.ChannelCodes {
			bounds := (*[3][tile.PortableWidth]float32)(unsafe.Pointer(c.Bounds))
			zero := int32(math.Float32bits(bounds[2][i]))
			out = quant.Params{Zero: uint8(zero), Lo: uint8(int32(bounds[0][i]) + zero), Hi: uint8(int32(bounds[1][i]) + zero)}
		}
		dst[i] = out.Requantize(sums[i], scale)
	}
}
