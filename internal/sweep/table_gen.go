package sweep

import "github.com/qatkit/qatkit/kernels"

type table struct {
	ISA               kernels.ISA
	Moments           func(sums, squares, lo, hi, y, pivots []float32, rows, width int)
	ToCodes           func(codes []uint8, marks []int16, y, a, b, markA, markB []float32, rows, width int, passLo, passHi, lo, hi float32, zero int32)
	ToFloats          func(z []float32, marks []int16, y, a, b, markA, markB []float32, rows, width int, lo, hi float32)
	AddCodes          func(y []float32, a, b []uint8, zeroA, scaleA, zeroB, scaleB float32)
	MaskedSums        func(plain, marked, dz []float32, marks []int16, rows, width int)
	ScaleSums         func(sums, dz []float32, marks []int16, codes []uint8, a, b []float32, rows, width int, clipLo, clipHi, lo, hi float32, zero int32)
	Propagate         func(dz []float32, marks []int16, gains, a, b []float32, rows, width int)
	QuantizeWeights   func(codes []int8, weights, steps []float32, rows, width int, lo, hi float32)
	DequantizeWeights func(weights []float32, codes []int8, scales []float32, rows, width int)
	ThroughWeights    func(weightSums, codeSums, gradient, weights []float32, codes []int8, steps, gains []float32, rows, width int, reach float32)
	PoolCodes         func(dst, winners, src []uint8, offsets []int, pixels, step, channels int)
	PoolFloats        func(dst []float32, winners []uint8, src []float32, offsets []int, pixels, step, channels int)
	Unpool            func(dx, dy []float32, winners []uint8, offsets []int, pixels, step, channels int)
}

func tableFor(kernels.ISA) *table {
	return &table{
		kernels.Generic, moments, toCodes, toFloats, addCodes, maskedSums, scaleSums, propagate,
		quantizeWeights, dequantizeWeights, throughWeights, pool[uint8, uint8], pool[float32, uint8], unpool[uint8],
	}
}
