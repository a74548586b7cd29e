//go:build !purego

package tile

import "github.com/qatkit/qatkit/kernels"

var floatWinogradAVX2 = []*Winograd{winograd2F32AVX2.with(&denseF32AVX2), winograd4F32AVX2.with(&denseF32AVX2)}

func (w Winograd) with(products *Family) *Winograd {
	w.Products = products
	return &w
}

// Assembly holds the kernels of this architecture. Dot products of words are half as fast as those of
// bytes, so where the CPU has both, F(2, 3) gains nothing.
var Assembly = map[kernels.ISA]*Set{
	kernels.AVX2: {
		Dense: &denseAVX2, Depthwise: &depthwiseAVX2, Stage: widenAVX2, RegisterLoop: registerLoopAVX2,
		Special:    []*Family{&shortAVX2, &guardedAVX2, &pairsAVX2, &shortslide1AVX2, &shortslide2AVX2, &slide1AVX2, &slide2AVX2},
		FloatDense: &denseF32AVX2, FloatDepthwise: &depthwiseF32AVX2,
		Winograd:      []*Winograd{winograd2AVX2.with(&denseAVX2), winograd4AVX2.with(&denseAVX2)},
		FloatWinograd: floatWinogradAVX2,
	},
	kernels.AVXVNNI: {
		Dense: &denseAVXVNNI, Depthwise: &depthwiseAVXVNNI, RegisterLoop: registerLoopAVXVNNI,
		Special:    []*Family{&slide1AVXVNNI, &slide2AVXVNNI},
		FloatDense: &denseF32AVX2, FloatDepthwise: &depthwiseF32AVX2,
		Winograd:      []*Winograd{winograd4AVX2.with(&wordsAVXVNNI)},
		FloatWinograd: floatWinogradAVX2,
	},
	kernels.AVX512VNNI: {
		Dense: &denseAVX512VNNI, Depthwise: &depthwiseAVX512VNNI, RegisterLoop: registerLoopAVX512VNNI,
		Special:    []*Family{&slide1AVX512VNNI, &slide2AVX512VNNI},
		FloatDense: &denseF32AVX512VNNI, FloatDepthwise: &depthwiseF32AVX512VNNI,
		Winograd:      []*Winograd{winograd4AVX512VNNI.with(&wordsAVX512VNNI)},
		FloatWinograd: []*Winograd{winograd2F32AVX512VNNI.with(&denseF32AVX512VNNI), winograd4F32AVX512VNNI.with(&denseF32AVX512VNNI)},
	},
}
