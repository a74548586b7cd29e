package tile

import (
	"unsafe"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
)

// For gives the kernels of an available instruction set.
func For(isa kernels.ISA) *Set {
	if isa == kernels.Generic {
		return &portable
	}
	return Assembly[isa]
}

// portableWidth is few enough sums for the compiler to keep in registers.
const portableWidth = 8

var portable = Set{
	Dense:          portableFamily("dense", Bytes, 4, false, dense),
	Depthwise:      portableFamily("depthwise", Bytes, 1, true, depthwise),
	FloatDense:     portableFamily("dense-f32", Floats, 1, false, floatDense),
	FloatDepthwise: portableFamily("depthwise-f32", Floats, 1, true, floatDepthwise),
}

func portableFamily(kind string, e Element, depth int, perColumn bool, run func(*Call)) *Family {
	return &Family{
		Name: "generic/" + kind, Element: e, Depth: depth, Depthwise: perColumn,
		Kernels: []Kernel{{1, portableWidth, run}},
	}
}

func at[T any](base unsafe.Pointer, offset int32) *T { return (*T)(unsafe.Add(base, offset)) }

func weights[T any](c *Call) []T { return unsafe.Slice((*T)(c.Weights), len(c.Steps)) }

func dense(c *Call) {
	steps := weights[[portableWidth][4]int8](c)
	for _, p := range c.Pixels {
		sums := *(*[portableWidth]int32)(c.Bias)
		for s, offset := range c.Steps {
			x := at[[4]uint8](c.Src, p.Src+offset)
			x0, x1, x2, x3 := int32(x[0]), int32(x[1]), int32(x[2]), int32(x[3])
			for i := range sums {
				w := &steps[s][i]
				sums[i] += x0*int32(w[0]) + x1*int32(w[1]) + x2*int32(w[2]) + x3*int32(w[3])
			}
		}
		c.finish(p, &sums)
	}
}

func depthwise(c *Call) {
	steps := weights[[portableWidth]int8](c)
	for _, p := range c.Pixels {
		sums := *(*[portableWidth]int32)(c.Bias)
		for s, offset := range c.Steps {
			x, w := at[[portableWidth]uint8](c.Src, p.Src+offset), &steps[s]
			for i := range sums {
				sums[i] += int32(x[i]) * int32(w[i])
			}
		}
		c.finish(p, &sums)
	}
}

func (c *Call) finish(p Pixel, sums *[portableWidth]int32) {
	scales := unsafe.Slice(c.Scale, c.Columns)
	if c.Mode == Store {
		dst := unsafe.Slice(at[float32](c.Dst, p.Dst), c.Columns)
		for i, scale := range scales {
			dst[i] = c.clamp(float32(sums[i]) * scale)
		}
		return
	}
	out := quant.Params{Zero: uint8(c.Zero), Lo: c.Lowest, Hi: uint8(int16(c.Hi) + c.Zero)}
	dst := unsafe.Slice(at[uint8](c.Dst, p.Dst), c.Columns)
	for i, scale := range scales {
		dst[i] = out.Requantize(sums[i], scale)
	}
}

func (c *Call) clamp(v float32) float32 {
	if v < c.Lo {
		return c.Lo
	}
	if v > c.Hi {
		return c.Hi
	}
	return v
}

func floatDense(c *Call) {
	steps := weights[[portableWidth]float32](c)
	for _, p := range c.Pixels {
		b := (*[portableWidth]float32)(c.Bias)
		s0, s1, s2, s3, s4, s5, s6, s7 := b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7]
		for s, offset := range c.Steps {
			x, w := *at[float32](c.Src, p.Src+offset), &steps[s]
			s0, s1, s2, s3 = s0+x*w[0], s1+x*w[1], s2+x*w[2], s3+x*w[3]
			s4, s5, s6, s7 = s4+x*w[4], s5+x*w[5], s6+x*w[6], s7+x*w[7]
		}
		c.finishFloats(p, &[portableWidth]float32{s0, s1, s2, s3, s4, s5, s6, s7})
	}
}

func floatDepthwise(c *Call) {
	steps := weights[[portableWidth]float32](c)
	for _, p := range c.Pixels {
		sums := *(*[portableWidth]float32)(c.Bias)
		for s, offset := range c.Steps {
			x, w := at[[portableWidth]float32](c.Src, p.Src+offset), &steps[s]
			for i := range sums {
				sums[i] += x[i] * w[i]
			}
		}
		c.finishFloats(p, &sums)
	}
}

func (c *Call) finishFloats(p Pixel, sums *[portableWidth]float32) {
	dst := unsafe.Slice(at[float32](c.Dst, p.Dst), c.Columns)
	for i := range dst {
		if c.Mode == Accumulate {
			sums[i] += dst[i]
		}
		dst[i] = c.clamp(sums[i])
	}
}
