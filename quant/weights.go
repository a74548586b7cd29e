package quant

import "math"

// WeightLimit gives the largest weight code of a bit width. Weights are symmetric: −127 to 127 at 8 bits.
func WeightLimit(bits int) int8 { return int8(1<<(bits-1) - 1) }

// WeightScale gives the symmetric scale for weights whose largest absolute value is magnitude.
func WeightScale(magnitude float32, bits int) float32 {
	return usableScale(float64(magnitude) / float64(WeightLimit(bits)))
}

// QuantizeWeight gives the code of w, within ±limit.
func QuantizeWeight(w, scale float32, limit int8) int8 {
	return int8(round(w/scale, -float32(limit), float32(limit)))
}

// QuantizeBias gives the code of a bias at the accumulator's scale, sx·sw.
func QuantizeBias(bias, sx, sw float32) int32 {
	code := math.RoundToEven(float64(bias) / float64(float32(sx*sw)))
	if math.IsNaN(code) {
		return 0
	}
	return int32(min(max(code, math.MinInt32), math.MaxInt32))
}
