package autograd

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/kernels/training"
	"github.com/qatkit/qatkit/quant/function"
)

// The derivatives of operations that work element by element, or along one axis.

func functionGradient(f *formula, _ int) *expr {
	slope, n := training.SlopesFor(f.isa()).Kernels[function.Index(f.Node.Op)], f.Node
	return f.elementwise(pass.Grain, func(_ int, dx []float32, in [3][]float32) { slope(dx, in[0], in[1], in[2], n.Alpha, n.Beta) }, f.dy, f.x[0], f.y)
}

func combinationGradient(f *formula, slot int) *expr {
	index := function.CombinationIndex(f.Node.Op)
	if function.Combinations[index].Slopes[slot] == nil {
		return zeros(f.x[slot].shape)
	}
	var operands []*expr
	for _, x := range f.x {
		operands = append(operands, f.expanded(x, f.y.shape))
	}
	partial, last := training.PartialsFor(f.isa()).Kernels[function.SlopeIndex(index, slot)], len(operands)-1
	slope := f.elementwise(pass.Grain, func(_ int, dst []float32, in [3][]float32) { partial(dst, in[0], in[1], in[last]) }, operands...)
	return f.sumTo(f.apply(graph.Mul, f.dy, slope), f.x[slot].shape)
}

// slopesSpan is about the length to which a PReLU's slopes are repeated, so that few channels still fill vectors.
const slopesSpan = 2048

func preluGradient(f *formula, slot int) *expr {
	slopes := f.x[graph.SlotWeight].values
	if slot == graph.SlotWeight {
		product := func(_ int, dst []float32, in [3][]float32) { f.kernels.NegativeProduct(dst, in[0], in[1]) }
		return f.perChannel(f.elementwise(pass.Grain, product, f.dy, f.x[0]), len(slopes))
	}
	repeated := slices.Repeat(slopes, max(slopesSpan/len(slopes), 1))
	t := f.elementwise(len(repeated), func(_ int, dx []float32, in [3][]float32) { f.kernels.PreluSlope(dx, in[0], in[1], repeated) }, f.dy, f.x[0])
	run := t.compute
	t.compute = func(dx []float32, operands [][]float32) {
		pass.Repeat(repeated, slopes)
		run(dx, operands)
	}
	return t
}

func affineGradient(f *formula, slot int) *expr {
	gains := f.x[graph.SlotWeight]
	channels := len(gains.values)
	switch slot {
	case graph.SlotWeight:
		return f.perChannel(f.apply(graph.Mul, f.dy, f.x[0]), channels)
	case graph.SlotBias:
		return f.perChannel(f.dy, channels)
	default:
		return f.apply(graph.Affine, f.dy, gains, &expr{shape: gains.shape, values: make([]float32, channels)})
	}
}

// perChannel sums t to one value a channel, or to one in all.
func (f *formula) perChannel(t *expr, channels int) *expr {
	shape := slices.Repeat([]int{1}, len(t.shape))
	if channels > 1 {
		shape[1] = channels
	}
	return f.sumTo(t, shape)
}

// sumGradient serves Add, Sub and Expand.
func sumGradient(f *formula, slot int) *expr {
	sum := f.sumTo(f.dy, f.x[slot].shape)
	if f.Node.Op == graph.Sub && slot == 1 {
		return f.negated(sum)
	}
	return sum
}

func productGradient(f *formula, slot int) *expr {
	return f.sumTo(f.apply(graph.Mul, f.dy, f.x[1-slot]), f.x[slot].shape)
}

func quotientGradient(f *formula, slot int) *expr {
	divisor := f.x[1]
	if slot == 0 {
		return f.sumTo(f.apply(graph.Div, f.dy, divisor), f.x[0].shape)
	}
	return f.negated(f.apply(graph.Div, f.sumTo(f.apply(graph.Mul, f.dy, f.y), divisor.shape), divisor))
}

// moduloGradient sees y as a − q·b, where the integer q is constant.
func moduloGradient(f *formula, slot int) *expr {
	if slot == 0 {
		return f.sumTo(f.dy, f.x[0].shape)
	}
	minusQ := f.apply(graph.RoundToEven, f.apply(graph.Div, f.apply(graph.Sub, f.y, f.x[0]), f.x[1]))
	return f.sumTo(f.apply(graph.Mul, f.dy, minusQ), f.x[1].shape)
}

// softmaxGradient gives a zero gradient to a fully masked row. Its result is NaN, which PyTorch's attention replaces by
// zeros.
func softmaxGradient(f *formula, _ int) *expr {
	mean := f.sumAlong(f.apply(graph.Mul, f.dy, f.y), f.Node.Axis)
	gradient := f.apply(graph.Mul, f.apply(graph.Sub, f.dy, mean), f.y)
	return newExpr(gradient.shape, func(dx []float32, _ [][]float32) {
		if gradient.evaluate(f.model, dx); !f.model.floats.HasNaN(f.y.values) {
			return
		}
		for i, y := range f.y.values {
			if math.IsNaN(float64(y)) {
				dx[i] = 0
			}
		}
	})
}

func logSoftmaxGradient(f *formula, _ int) *expr {
	return f.apply(graph.Sub, f.dy, f.apply(graph.Mul, f.apply(graph.Exp, f.y), f.sumAlong(f.dy, f.Node.Axis)))
}

// newDropout keeps no mask: the backward pass draws the same one again from the seed.
func newDropout(u *Unit) (operation, error) {
	f := newFormula(u)
	if f.result = f.x[0]; u.training() {
		f.result = f.dropout(f.x[0])
	}
	return f.derive(func(f *formula, _ int) *expr { return f.dropout(f.dy) })
}

func (f *formula) dropout(t *expr) *expr {
	rate := f.Node.Alpha
	if f.model.NoDropout {
		rate = 0
	}
	threshold := int32(int64(float64(rate)*(1<<32)) + math.MinInt32)
	return f.elementwise(pass.Grain, func(from int, dst []float32, in [3][]float32) {
		key := (f.seed() + uint64(from)) * (f.seed() | 1) >> 32
		f.kernels.Dropout(dst, in[0], training.Counters(), int32(key), threshold, 1/(1-rate))
	}, t)
}
