package nn

import (
	"math"

	"github.com/qatkit/qatkit/graph"
)

// ReLU gives max(x, 0).
func ReLU() *Layer { return newLayer(graph.Clip, graph.Attrs{Clip: graph.ReLU()}) }

// ReLU6 clamps to [0, 6].
func ReLU6() *Layer { return newLayer(graph.Clip, graph.Attrs{Clip: graph.ReLU6()}) }

// Clamp is torch.clamp. Either bound may be infinite. The gradient passes at the bounds too, except that Clamp(0, +Inf)
// and Clamp(0, 6) train as ReLU and ReLU6, which block it there.
func Clamp(lo, hi float32) *Layer {
	const open = math.MaxFloat32
	return newLayer(graph.Clip, graph.Attrs{Clip: &graph.Bounds{Lo: max(lo, -open), Hi: min(hi, open)}})
}

// LeakyReLU multiplies negative values by a slope.
func LeakyReLU(slope float32) *Layer {
	return built("LeakyReLU", newLayer(graph.LeakyReLU, graph.Attrs{Alpha: slope}), checkFinite("slope", slope))
}

// PReLU multiplies negative values by learned slopes, which start at 0.25: one for each channel, or
// one for all if slopes is 1.
func PReLU(slopes int) *Layer {
	if err := checkChannels(slopes); err != nil {
		return broken("PReLU", err)
	}
	l := newLayer(graph.PReLU, graph.Attrs{})
	l.Weight = newParameter(filled(0.25), slopes)
	return l
}

// HardSigmoid clamps x/6 + 1/2 to [0, 1].
func HardSigmoid() *Layer {
	return newLayer(graph.HardSigmoid, graph.Attrs{Alpha: 1.0 / 6, Beta: 0.5})
}

// HardSwish gives x · HardSigmoid(x).
func HardSwish() *Layer { return newLayer(graph.HardSwish, graph.Attrs{}) }

// Sigmoid gives 1 / (1 + exp(−x)).
func Sigmoid() *Layer { return newLayer(graph.Sigmoid, graph.Attrs{}) }

// SiLU gives x · Sigmoid(x).
func SiLU() *Layer { return newLayer(graph.SiLU, graph.Attrs{}) }

// GELU gives x·Φ(x), where Φ is the standard normal CDF.
func GELU() *Layer { return newLayer(graph.GELU, graph.Attrs{}) }

// GELUTanh is PyTorch's GELU(approximate="tanh").
func GELUTanh() *Layer { return newLayer(graph.GELUTanh, graph.Attrs{}) }

// ELU gives alpha·(exp(x) − 1) below zero.
func ELU(alpha float32) *Layer {
	return built("ELU", newLayer(graph.ELU, graph.Attrs{Alpha: alpha}), checkFinite("alpha", alpha))
}

// Softplus gives log(1 + exp(x)).
func Softplus() *Layer { return newLayer(graph.Softplus, graph.Attrs{}) }

// Mish gives x · Tanh(Softplus(x)).
func Mish() *Layer { return newLayer(graph.Mish, graph.Attrs{}) }

// Tanh gives the hyperbolic tangent.
func Tanh() *Layer { return newLayer(graph.Tanh, graph.Attrs{}) }

// Exp gives the exponential.
func Exp() *Layer { return newLayer(graph.Exp, graph.Attrs{}) }

// Softmax normalizes along an axis. It stays in float when the model is quantized. Positions masked with −∞ get no
// gradient. A fully masked row is NaN, which is an error in training unless the model replaces it.
func Softmax(axis int) *Layer { return newLayer(graph.Softmax, graph.Attrs{Axis: axis}) }

// LogSoftmax gives the logarithm of Softmax. It stays in float too.
func LogSoftmax(axis int) *Layer { return newLayer(graph.LogSoftmax, graph.Attrs{Axis: axis}) }

// Dropout zeroes each value with the probability rate in training, and scales up the others. Otherwise it does nothing.
func Dropout(rate float32) *Layer { return newLayer(graph.Dropout, graph.Attrs{Alpha: rate}) }
