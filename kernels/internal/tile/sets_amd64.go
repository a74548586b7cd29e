//go:build !purego

package tile

import "github.com/qatkit/qatkit/kernels"

// Assembly holds the kernels of this architecture.
var Assembly = map[kernels.ISA]*Set{
	kernels.AVX2:       {&denseAVX2, &depthwiseAVX2, &denseF32AVX2, &depthwiseF32AVX2, widenAVX2},
	kernels.AVXVNNI:    {&denseAVXVNNI, &depthwiseAVXVNNI, &denseF32AVX2, &depthwiseF32AVX2, nil},
	kernels.AVX512VNNI: {&denseAVX512VNNI, &depthwiseAVX512VNNI, &denseF32AVX512VNNI, &depthwiseF32AVX512VNNI, nil},
}
