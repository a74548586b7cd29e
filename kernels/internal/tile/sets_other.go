package tile

import "github.com/qatkit/qatkit/kernels"

var assembly = map[kernels.ISA]*Set{kernels.AVX2: &portable, kernels.AVXVNNI: &portable, kernels.AVX512VNNI: &portable}
