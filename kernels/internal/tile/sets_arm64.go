//go:build !purego

package tile

import "github.com/qatkit/qatkit/kernels"

var floatWinogradNEON = []*Winograd{&winograd2F32NEON, &winograd4F32NEON}

// Assembly holds the kernels of this architecture. A dot product of bytes takes at least four times the
// products of a multiplication of words, so where the CPU has it, an integer Winograd gains nothing.
var Assembly = map[kernels.ISA]*Set{
	kernels.NEON: {
		Dense: &denseNEON, Depthwise: &depthwiseNEON, Stage: stageNEON, RegisterLoop: registerLoopNEON,
		FloatDense: &denseF32NEON, FloatDepthwise: &depthwiseF32NEON,
		Special:       []*Family{&shortNEON},
		Winograd:      []*Winograd{&winograd2NEON, &winograd4NEON},
		FloatWinograd: floatWinogradNEON,
	},
	kernels.DotProd: {
		Dense: &denseDotProd, Depthwise: &depthwiseDotProd, Stage: stageDotProd, RegisterLoop: registerLoopDotProd,
		Special:    []*Family{&slide1DotProd, &slide2DotProd},
		FloatDense: &denseF32NEON, FloatDepthwise: &depthwiseF32NEON,
		FloatWinograd: floatWinogradNEON,
	},
	kernels.I8MM: {
		Dense: &denseI8MM, Depthwise: &depthwiseI8MM, RegisterLoop: registerLoopI8MM,
		Special:    []*Family{&slide1I8MM, &slide2I8MM},
		FloatDense: &denseF32NEON, FloatDepthwise: &depthwiseF32NEON,
		FloatWinograd: floatWinogradNEON,
	},
}
