// Package pixel holds the kernels that convert, resample and normalize images. Like those of package pass, they check nothing.
//
// A pixel is an int32 whose bytes in memory are red, green, blue and alpha. A chroma pair is an int32 with Cb in its low
// half and Cr in its high half, both times a weight.
package pixel

import (
	"image/color"

	"github.com/qatkit/qatkit/internal/rawbytes"
)

// FractionBits is the precision of resampling weights. It leaves a 32-bit sum room for 8-bit levels, a sign and a filter's overshoot.
const FractionBits = 22

// blendChroma weighs two rows into pairs.
func blendChroma(dst []int32, cb, cr, farCb, farCr []uint8, near, far int32) {
	for i := range dst {
		dst[i] = (int32(cb[i])|int32(cr[i])<<16)*near + (int32(farCb[i])|int32(farCr[i])<<16)*far
	}
}

// widenChroma doubles the n pairs that follow src[0], with 3 parts of each to 1 of its neighbour. It rounds as libjpeg does.
func widenChroma(dst, src []int32, n int) {
	for i := range n {
		dst[2*i], dst[2*i+1] = 3*src[i+1]+src[i]+0x80008, 3*src[i+1]+src[i+2]+0x70007
	}
}

// fromYCbCr takes pairs of the weight 16.
func fromYCbCr(dst []int32, y []uint8, chroma []int32) {
	bytes := rawbytes.View[uint8](dst)
	for i, pair := range chroma[:len(dst)] {
		red, green, blue := color.YCbCrToRGB(y[i], uint8(pair>>4), uint8(pair>>20))
		*(*[4]uint8)(bytes[4*i:]) = [4]uint8{red, green, blue, 0xff}
	}
}

// luma weighs red, green and blue as ITU-R BT.601 does, in 16-bit fixed point.
func luma(dst []uint8, src []int32) {
	bytes := rawbytes.View[uint8](src)
	for i := range dst {
		p := bytes[4*i:][:3]
		dst[i] = uint8((19595*uint32(p[0]) + 38470*uint32(p[1]) + 7471*uint32(p[2]) + 1<<15) >> 16)
	}
}

// resample gives the weighted sum of rows that are stride apart.
func resample(dst, src []uint8, weights []int32, stride int) {
	for i := range dst {
		sum := int32(1 << (FractionBits - 1))
		for j, weight := range weights {
			sum += int32(src[j*stride+i]) * weight
		}
		dst[i] = uint8(min(max(sum>>FractionBits, 0), 255))
	}
}

func normalize(dst []float32, src []uint8, mean, deviation float32) {
	for i := range dst {
		dst[i] = (float32(src[i])/255 - mean) / deviation
	}
}
