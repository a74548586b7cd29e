package pass

import (
	"github.com/qatkit/qatkit/kernels"
)

type Floats struct {
	ISA                 kernels.ISA
	Clip                func(dst, src []float32, lo, hi float32)
	AddFloats           func(dst, a, b []float32, lo, hi float32)
	SubFloats           func(dst, a, b []float32, lo, hi float32)
	MulFloats           func(dst, a, b []float32, lo, hi float32)
	DivFloats           func(dst, a, b []float32, lo, hi float32)
	AffineFloats        func(dst, src, a, b []float32, lo, hi float32)
	PReLUFloats         func(dst, src, slopes []float32)
	HardSigmoid         func(dst, src []float32, alpha, beta float32)
	HardSwish           func(dst, src []float32)
	Exp                 func(dst, src []float32)
	Sigmoid             func(dst, src []float32)
	SiLU                func(dst, src []float32)
	Tanh                func(dst, src []float32)
	MaxPoolFloats       func(dst, src []float32, offsets []int, pixels, step, channels int)
	AvgPoolFloats       func(dst, src []float32, offsets []int, pixels, step, channels int, divisor float32)
	TransposeFloats     func(dst, src []float32, rows, cols, dstStride, srcStride int)
	InterleaveFloats2   func(dst, src []float32, n, stride int)
	InterleaveFloats3   func(dst, src []float32, n, stride int)
	InterleaveFloats4   func(dst, src []float32, n, stride int)
	DeinterleaveFloats2 func(dst, src []float32, n, stride int)
	DeinterleaveFloats3 func(dst, src []float32, n, stride int)
	DeinterleaveFloats4 func(dst, src []float32, n, stride int)
}

func FloatsFor(kernels.ISA) *Floats {
	return &Floats{
		Clip:                clip,
		AddFloats:           addFloats,
		SubFloats:           subFloats,
		MulFloats:           mulFloats,
		DivFloats:           divFloats,
		AffineFloats:        affineFloats,
		PReLUFloats:         preluFloats,
		HardSigmoid:         hardSigmoid,
		HardSwish:           hardSwish,
		Exp:                 exp,
		Sigmoid:             sigmoid,
		SiLU:                silu,
		Tanh:                tanh,
		MaxPoolFloats:       maxPoolFloats,
		AvgPoolFloats:       avgPoolFloats,
		TransposeFloats:     transpose[float32],
		InterleaveFloats2:   interleave2[float32],
		InterleaveFloats3:   interleave3[float32],
		InterleaveFloats4:   interleave4[float32],
		DeinterleaveFloats2: deinterleave2[float32],
		DeinterleaveFloats3: deinterleave3[float32],
		DeinterleaveFloats4: deinterleave4[float32],
	}
}
