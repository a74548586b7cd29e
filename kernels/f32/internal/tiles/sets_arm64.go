//go:build !purego

package tiles

import (
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

func init() {
	neon := &tile.Set{
		Dense: &denseF32NEON, Depthwise: &depthwiseF32NEON,
		Winograd: tile.Winograds(&denseF32NEON, winograd2F32NEON, winograd4F32NEON),
	}
	Sets[kernels.NEON], Sets[kernels.DotProd], Sets[kernels.I8MM] = neon, neon, neon
}
