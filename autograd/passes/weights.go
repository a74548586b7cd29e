package passes

import (
	"github.com/qatkit/qatkit/kernels/pass"
)

// QuantizeWeights gives the code of each weight, from lo to hi, at the step of its channel.
func (s *Passes) QuantizeWeights(codes []int8, weights, steps []float32, lo, hi int8) {
	pass.CheckLengths(len(weights), len(codes))
	j := job{signed: codes, weights: weights, columns: columns{steps}, scalars: [4]float32{float32(lo), float32(hi)}}
	s.run(len(weights), len(steps), j, func(j *job, b block) {
		j.QuantizeWeights(j.signed[b.lo:b.hi], j.weights[b.lo:b.hi], j.columns[0], b.rows, b.width, j.scalars[0], j.scalars[1])
	})
}

// DequantizeWeights multiplies each code by the scale of its channel.
func (s *Passes) DequantizeWeights(weights []float32, codes []int8, scales []float32) {
	pass.CheckLengths(len(weights), len(codes))
	s.run(len(weights), len(scales), job{dst: weights, signed: codes, columns: columns{scales}}, func(j *job, b block) {
		j.DequantizeWeights(j.dst[b.lo:b.hi], j.signed[b.lo:b.hi], j.columns[0], b.rows, b.width)
	})
}

// WeightSums holds, by channel, what the gradients of γ and of a learned scale need.
type WeightSums struct {
	// Weights is Σ gradient·weight over the weights that were not clamped, and Codes is Σ gradient·code.
	Weights, Codes []float64
}

// QuantizeWeightsBackward takes a gradient back through QuantizeWeights, in place: it becomes 0 where the
// weight was clamped, and is multiplied by the gain of its channel elsewhere.
func (s *Passes) QuantizeWeightsBackward(sums WeightSums, gradient, weights []float32, codes []int8, steps, gains []float32, lo, hi int8) {
	pass.CheckLengths(len(weights), len(gradient), len(codes))
	j := job{
		dst: gradient, weights: weights, signed: codes, initialSums: zeros[:2],
		columns: columns{steps, gains}, scalars: [4]float32{(float32(hi) + float32(lo)) / 2, (float32(hi) - float32(lo) + 1) / 2},
	}
	s.run(len(weights), len(steps), j, func(j *job, b block) {
		j.ThroughWeights(b.sums[0], b.sums[1], j.dst[b.lo:b.hi], j.weights[b.lo:b.hi], j.signed[b.lo:b.hi], j.columns[0], j.columns[1], b.rows, b.width,
			j.scalars[0], j.scalars[1])
	})
	s.reduceSums(sums.Weights, 0)
	s.reduceSums(sums.Codes, 1)
}
