//go:build !purego

package tiles

import (
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

func init() {
	Sets[kernels.AVX2] = &tile.Set{
		Dense: &denseF32AVX2, Depthwise: &depthwiseF32AVX2,
		Winograd: tile.Winograds(&denseF32AVX2, winograd2F32AVX2, winograd4F32AVX2),
	}
	Sets[kernels.AVXVNNI] = Sets[kernels.AVX2]
	Sets[kernels.AVX512VNNI] = &tile.Set{
		Dense: &denseF32AVX512VNNI, Depthwise: &depthwiseF32AVX512VNNI,
		Winograd: tile.Winograds(&denseF32AVX512VNNI, winograd2F32AVX512VNNI, winograd4F32AVX512VNNI),
	}
	Sets[kernels.AMX] = Sets[kernels.AVX512VNNI]
}
