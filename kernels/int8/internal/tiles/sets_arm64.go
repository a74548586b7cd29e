//go:build !purego

package tiles

import (
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

// A dot product of bytes takes at least four times the products of a multiplication of words, so where
// the CPU has it, Winograd gains nothing.
func init() {
	Sets[kernels.NEON] = &tile.Set{
		Dense: &denseNEON, Depthwise: &depthwiseNEON, Stage: stageNEON,
		Special: []*tile.Family{&shortNEON}, Winograd: tile.Winograds(&denseNEON, winograd2NEON, winograd4NEON),
	}
	Sets[kernels.DotProd] = &tile.Set{
		Dense: &denseDotProd, Depthwise: &depthwiseDotProd, Stage: stageDotProd,
		Special: []*tile.Family{&slide1DotProd, &slide2DotProd},
	}
	Sets[kernels.I8MM] = &tile.Set{
		Dense: &denseI8MM, Depthwise: &depthwiseI8MM,
		Special: []*tile.Family{&slide1I8MM, &slide2I8MM},
	}
}
