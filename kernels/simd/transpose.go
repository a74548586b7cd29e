package simd

import "github.com/qatkit/qatkit/kernels"

// Rectangle sets dst[c·dstStride + r] to src[r·srcStride + c], for elements of some size that are given as bytes.
type Rectangle func(dst, src []byte, rows, cols, dstStride, srcStride int)

// RectangleFor gives the kernel for floats or for codes. The kernels set it.
var RectangleFor func(isa kernels.ISA, floats bool) Rectangle
