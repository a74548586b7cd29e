package training

import "math"

// floor keeps a moment from decaying into subnormal numbers, each of which costs a hundred cycles, once its gradient
// stays zero. It is far too small to change any weight but 0.
const floor = 0x1p-80

// floored leaves a moment of zero alone, so that a weight that never has a gradient, such as padding, never moves.
func floored(moment float32) float32 {
	if moment == 0 {
		return moment
	}
	return moment + floor
}

// adam takes a step for the gradient g·scale + w·decay. unit scales the learning rate of each weight. The bias
// corrections are part of rate and epsilon.
func adam(w, g, mean, square, unit []float32, scale, decay, meanRate, squareRate, keep, rate, epsilon float32) {
	for i := range w {
		slope := float32(g[i]*scale) + float32(w[i]*decay)
		mean[i] = floored(mean[i] + float32((slope-mean[i])*meanRate))
		square[i] = floored(square[i] + float32((float32(slope*slope)-square[i])*squareRate))
		w[i] = float32(w[i]*keep) - float32(float32(mean[i]*rate)*unit[i])/(float32(math.Sqrt(float64(square[i])))+epsilon)
	}
}

// momentum takes a step for the gradient g·scale + w·decay.
func momentum(w, g, velocity []float32, scale, decay, inertia, rate float32) {
	for i := range w {
		slope := float32(g[i]*scale) + float32(w[i]*decay)
		velocity[i] = floored(float32(velocity[i]*inertia) + slope)
		w[i] -= float32(velocity[i] * rate)
	}
}

// dot adds in an order that depends on the instruction set.
func dot(a, b []float32) (sum float32) {
	for i := range a {
		sum += float32(a[i] * b[i])
	}
	return sum
}

func addScaled(dst, src []float32, weight float32) {
	for i := range dst {
		dst[i] += float32(src[i] * weight)
	}
}
