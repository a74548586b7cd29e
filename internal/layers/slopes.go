package layers

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/descent"
)

// The derivatives of operations that work element by element, or along one axis.

func leakyGradient(f *formula, _ int) *term {
	return f.slope(func(dx, dy, x []float32) { f.kernels.LeakySlope(dx, dy, x, f.Node.Alpha) }, f.x[0])
}

func hardSigmoidGradient(f *formula, _ int) *term {
	return f.slope(func(dx, dy, y []float32) { f.kernels.HardSigmoidSlope(dx, dy, y, f.Node.Alpha) }, f.y)
}

func hardSwishGradient(f *formula, _ int) *term { return f.slope(f.kernels.HardSwishSlope, f.x[0]) }

func sigmoidGradient(f *formula, _ int) *term { return f.slope(f.kernels.SigmoidSlope, f.y) }

func tanhGradient(f *formula, _ int) *term { return f.slope(f.kernels.TanhSlope, f.y) }

func expGradient(f *formula, _ int) *term { return f.apply(graph.Mul, f.dy, f.y) }

func siluGradient(f *formula, _ int) *term {
	return f.elementwise(descent.Span, func(_ int, dx []float32, in [3][]float32) { f.kernels.SiLUSlope(dx, in[0], in[1], in[2]) },
		f.dy, f.y, f.apply(graph.Sigmoid, f.x[0]))
}

// slopesSpan is about how far the slopes of a PReLU are written out, so that few channels still fill vectors.
const slopesSpan = 2048

func preluGradient(f *formula, slot int) *term {
	slopes := f.x[graph.SlotWeight].values
	if slot == graph.SlotWeight {
		return f.perChannel(f.slope(f.kernels.NegativeProduct, f.x[0]), len(slopes))
	}
	repeated := slices.Repeat(slopes, max(slopesSpan/len(slopes), 1))
	t := f.elementwise(len(repeated), func(_ int, dx []float32, in [3][]float32) { f.kernels.PReLUSlope(dx, in[0], in[1], repeated) }, f.dy, f.x[0])
	run := t.compute
	t.compute = func(dx []float32, operands [][]float32) {
		for done := copy(repeated, slopes); done < len(repeated); done *= 2 {
			copy(repeated[done:], repeated[:done])
		}
		run(dx, operands)
	}
	return t
}

func affineGradient(f *formula, slot int) *term {
	gains := f.x[graph.SlotWeight]
	channels := len(gains.values)
	switch slot {
	case graph.SlotWeight:
		return f.perChannel(f.apply(graph.Mul, f.dy, f.x[0]), channels)
	case graph.SlotBias:
		return f.perChannel(f.dy, channels)
	default:
		return f.apply(graph.Affine, f.dy, gains, &term{shape: gains.shape, values: make([]float32, channels)})
	}
}

// perChannel sums t to one value a channel, or to one in all.
func (f *formula) perChannel(t *term, channels int) *term {
	shape := slices.Repeat([]int{1}, len(t.shape))
	if channels > 1 {
		shape[1] = channels
	}
	return f.summed(t, shape)
}

func sumGradient(f *formula, slot int) *term {
	sum := f.summed(f.dy, f.x[slot].shape)
	if f.Node.Op == graph.Sub && slot == 1 {
		return f.negated(sum)
	}
	return sum
}

func productGradient(f *formula, slot int) *term {
	return f.summed(f.apply(graph.Mul, f.dy, f.x[1-slot]), f.x[slot].shape)
}

func quotientGradient(f *formula, slot int) *term {
	divisor := f.x[1]
	if slot == 0 {
		return f.summed(f.apply(graph.Div, f.dy, divisor), f.x[0].shape)
	}
	return f.negated(f.apply(graph.Div, f.summed(f.apply(graph.Mul, f.dy, f.y), divisor.shape), divisor))
}

func softmaxGradient(f *formula, _ int) *term {
	mean := f.summedAlong(f.apply(graph.Mul, f.dy, f.y), f.Node.Axis)
	return f.apply(graph.Mul, f.apply(graph.Sub, f.dy, mean), f.y)
}

func logSoftmaxGradient(f *formula, _ int) *term {
	return f.apply(graph.Sub, f.dy, f.apply(graph.Mul, f.apply(graph.Exp, f.y), f.summedAlong(f.dy, f.Node.Axis)))
}

// newDropout keeps no mask: the backward pass draws the same one again from the seed.
func newDropout(u *Unit) (operation, error) {
	f := newFormula(u)
	if f.result = f.x[0]; u.training() {
		f.result = f.dropped(f.x[0])
	}
	f, err := f.derive(func(f *formula, _ int) *term { return f.dropped(f.dy) })
	return linearFormula{f}, err
}

func (f *formula) dropped(t *term) *term {
	rate := f.Node.Alpha
	threshold := int32(int64(float64(rate)*(1<<32)) + math.MinInt32)
	return f.elementwise(descent.Span, func(from int, dst []float32, in [3][]float32) {
		key := (f.seed() + uint64(from)) * (f.seed() | 1) >> 32
		f.kernels.Dropout(dst, in[0], descent.Counters(), int32(key), threshold, 1/(1-rate))
	}, t)
}
