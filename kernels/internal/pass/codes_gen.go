package pass

import (
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
)

type Codes struct {
	ISA                kernels.ISA
	Quantize           func(dst []uint8, src []float32, out quant.Params) (nan int32)
	QuantizePlanes3    func(dst []uint8, src []float32, n, stride int, out quant.Params) (nan int32)
	Dequantize         func(dst []float32, src []uint8, in quant.Params)
	Requantize         func(dst, src []uint8, m float32, in, out quant.Params)
	AddCodes           func(dst, a, b []uint8, ma, mb float32, pa, pb, out quant.Params)
	MulCodes           func(dst, a, b []uint8, m float32, pa, pb, out quant.Params)
	AffineCodes        func(dst, src []uint8, a, b []float32, in, out quant.Params)
	PReLUCodes         func(dst, src []uint8, below []float32, above float32, in, out quant.Params)
	Lookup             func(dst, src, table []uint8)
	MaxPoolCodes       func(dst, src []uint8, offsets []int, pixels, step, channels int)
	AvgPoolCodes       func(dst, src []uint8, offsets []int, pixels, step, channels int, start int32, m float32, out quant.Params)
	SumCodes           func(dst []int32, src []uint8, offsets []int)
	TransposeCodes     func(dst, src []uint8, rows, cols, dstStride, srcStride int)
	InterleaveCodes2   func(dst, src []uint8, n, stride int)
	InterleaveCodes3   func(dst, src []uint8, n, stride int)
	InterleaveCodes4   func(dst, src []uint8, n, stride int)
	DeinterleaveCodes2 func(dst, src []uint8, n, stride int)
	DeinterleaveCodes3 func(dst, src []uint8, n, stride int)
	DeinterleaveCodes4 func(dst, src []uint8, n, stride int)
}

func CodesFor(kernels.ISA) *Codes {
	return &Codes{
		Quantize:           quantize,
		QuantizePlanes3:    quantizePlanes3,
		Dequantize:         dequantize,
		Requantize:         requantize,
		AddCodes:           addCodes,
		MulCodes:           mulCodes,
		AffineCodes:        affineCodes,
		PReLUCodes:         preluCodes,
		Lookup:             lookup,
		MaxPoolCodes:       maxPoolCodes,
		AvgPoolCodes:       avgPoolCodes,
		SumCodes:           sumCodes,
		TransposeCodes:     transpose[uint8],
		InterleaveCodes2:   interleave2[uint8],
		InterleaveCodes3:   interleave3[uint8],
		InterleaveCodes4:   interleave4[uint8],
		DeinterleaveCodes2: deinterleave2[uint8],
		DeinterleaveCodes3: deinterleave3[uint8],
		DeinterleaveCodes4: deinterleave4[uint8],
	}
}
