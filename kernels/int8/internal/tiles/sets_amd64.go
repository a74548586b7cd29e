//go:build !purego

package tiles

import (
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

// Dot products of words are half as fast as those of bytes, so where the CPU has both, F(2, 3) gains nothing.
func init() {
	Sets[kernels.AVX2] = &tile.Set{
		Dense: &denseAVX2, Depthwise: &depthwiseAVX2, Stage: widenAVX2,
		Special: []*tile.Family{
			&shortAVX2, &quadsAVX2, &guardedAVX2, &pairsAVX2,
			&shortslide1AVX2, &shortslide2AVX2, &slide1AVX2, &slide2AVX2, &wideslide1AVX2, &wideslide2AVX2,
		},
		Winograd: tile.Winograds(&denseAVX2, winograd2AVX2, winograd4AVX2),
	}
	Sets[kernels.AVXVNNI] = &tile.Set{
		Dense: &denseAVXVNNI, Depthwise: &depthwiseAVXVNNI,
		Special:  []*tile.Family{&slide1AVXVNNI, &slide2AVXVNNI, &wideslide1AVXVNNI, &wideslide2AVXVNNI},
		Winograd: tile.Winograds(&wordsAVXVNNI, winograd4AVX2),
	}
	Sets[kernels.AVX512VNNI] = &tile.Set{
		Dense: &denseAVX512VNNI, Depthwise: &depthwiseAVX512VNNI,
		Special:  []*tile.Family{&slide1AVX512VNNI, &slide2AVX512VNNI, &wideslide1AVX512VNNI, &wideslide2AVX512VNNI},
		Winograd: tile.Winograds(&wordsAVX512VNNI, winograd4AVX512VNNI),
	}
	Sets[kernels.AMX] = new(*Sets[kernels.AVX512VNNI])
	Sets[kernels.AMX].Matrix = &tile.Matrix{Name: "amx/dense", Run: productsAMX, Finish: &wordsAVX512VNNI, Permit: permitAMX}
}
