// Package tiles holds the inner loops of float convolutions, for every instruction set. Package tile
// says what they compute, and kernels/internal/gen writes the assembly.
package tiles

import (
	"unsafe"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
	"github.com/qatkit/qatkit/quant/function"
)

// Sets holds the kernels of each instruction set in this build.
var Sets = map[kernels.ISA]*tile.Set{kernels.Generic: {
	Dense:     tile.Portable("dense-f32", tile.Floats, 1, false, dense),
	Depthwise: tile.Portable("depthwise-f32", tile.Floats, 1, true, depthwise),
}}

// Fused holds the portable families that round as the vector kernels do, by whether they are depthwise.
var Fused = map[bool]*tile.Family{
	false: tile.Portable("dense-f32-fused", tile.Floats, 1, false, func(c *tile.Call) { fused(c, 0) }),
	true:  tile.Portable("depthwise-f32-fused", tile.Floats, 1, true, func(c *tile.Call) { fused(c, 4) }),
}

// fused uses fused multiply-adds. apart is the distance in bytes between the inputs of neighbouring columns.
func fused(c *tile.Call, apart int32) {
	steps := tile.WeightsOf[[tile.PortableWidth]float32](c)
	for _, p := range c.Pixels {
		sums := *(*[tile.PortableWidth]float32)(c.Bias)
		for s, offset := range c.Steps {
			for i := range int32(c.Columns) {
				sums[i] = function.MulAdd32(*tile.At[float32](c.Src, p.Src+offset+i*apart), steps[s][i], sums[i])
			}
		}
		finish(c, p, &sums)
	}
}

func dense(c *tile.Call) {
	steps := tile.WeightsOf[[tile.PortableWidth]float32](c)
	for _, p := range c.Pixels {
		b := (*[tile.PortableWidth]float32)(c.Bias)
		s0, s1, s2, s3, s4, s5, s6, s7 := b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7]
		for s, offset := range c.Steps {
			x, w := *tile.At[float32](c.Src, p.Src+offset), &steps[s]
			s0, s1, s2, s3 = s0+x*w[0], s1+x*w[1], s2+x*w[2], s3+x*w[3]
			s4, s5, s6, s7 = s4+x*w[4], s5+x*w[5], s6+x*w[6], s7+x*w[7]
		}
		finish(c, p, &[tile.PortableWidth]float32{s0, s1, s2, s3, s4, s5, s6, s7})
	}
}

func depthwise(c *tile.Call) {
	steps := tile.WeightsOf[[tile.PortableWidth]float32](c)
	for _, p := range c.Pixels {
		sums := *(*[tile.PortableWidth]float32)(c.Bias)
		for s, offset := range c.Steps {
			x, w := tile.At[[tile.PortableWidth]float32](c.Src, p.Src+offset), &steps[s]
			for i := range sums {
				sums[i] += x[i] * w[i]
			}
		}
		finish(c, p, &sums)
	}
}

func finish(c *tile.Call, p tile.Pixel, sums *[tile.PortableWidth]float32) {
	dst := unsafe.Slice(tile.At[float32](c.Dst, p.Dst), c.Columns)
	for i := range dst {
		if c.Mode == tile.Accumulate {
			sums[i] += dst[i]
		}
		dst[i] = function.Clamp32(sums[i], c.Lo, c.Hi)
	}
}
