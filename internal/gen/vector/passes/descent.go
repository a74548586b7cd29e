package passes

import "github.com/qatkit/qatkit/internal/gen/vector"

var descentSet = vector.Set{Dir: "internal/descent", Name: "Kernels", Passes: []vector.Pass{
	row("Adam", adam),
	row("Momentum", momentum),
	row("Dot", dot),
	row("AddScaled", addScaled),
	row("Dropout", dropout),
	row("LeakySlope", leakySlope),
	{Name: "PReLUSlope", Portable: "preluSlope", Build: preluSlope},
	row("NegativeProduct", slope("x", negativeProduct)),
	row("HardSigmoidSlope", hardSigmoidSlope),
	row("HardSwishSlope", slope("x", hardSwishSlope)),
	row("SigmoidSlope", slope("y", sigmoidSlope)),
	row("TanhSlope", slope("y", tanhSlope)),
	{Name: "SiLUSlope", Portable: "siluSlope", Build: siluSlope},
}}

// momentFloor is the floor of package descent.
const momentFloor = 0x1p-80

func adam(b *vector.Builder) {
	// The letter g names a register in Go's assembly.
	weights, gradient := b.Buffer("w", vector.F32), b.Buffer("dw", vector.F32)
	means, squares := b.Buffer("mean", vector.F32), b.Buffer("square", vector.F32)
	scale, decay, meanRate, squareRate := b.Float("scale"), b.Float("decay"), b.Float("meanRate"), b.Float("squareRate")
	keep, rate, epsilon := b.Float("keep"), b.Float("rate"), b.Float("epsilon")
	b.Each(weights.Len(), func(i vector.Int) {
		w := weights.Load(i)
		slope := gradient.Load(i).Mul(scale).Add(w.Mul(decay))
		approach := func(moments vector.Buffer, goal, rate vector.Value) vector.Value {
			moment := moments.Load(i)
			moment = moment.Add(goal.Sub(moment).Mul(rate)).Add(b.Const(momentFloor))
			moments.Store(i, moment)
			return moment
		}
		mean, square := approach(means, slope, meanRate), approach(squares, slope.Mul(slope), squareRate)
		weights.Store(i, w.Mul(keep).Sub(mean.Mul(rate).Div(square.Sqrt().Add(epsilon))))
	})
}

func momentum(b *vector.Builder) {
	weights, gradient, velocities := b.Buffer("w", vector.F32), b.Buffer("dw", vector.F32), b.Buffer("velocity", vector.F32)
	scale, decay, inertia, rate := b.Float("scale"), b.Float("decay"), b.Float("inertia"), b.Float("rate")
	b.Each(weights.Len(), func(i vector.Int) {
		w := weights.Load(i)
		slope := gradient.Load(i).Mul(scale).Add(w.Mul(decay))
		velocity := velocities.Load(i).Mul(inertia).Add(slope).Add(b.Const(momentFloor))
		velocities.Store(i, velocity)
		weights.Store(i, w.Sub(velocity.Mul(rate)))
	})
}

func dot(b *vector.Builder) {
	x, y := b.Buffer("a", vector.F32), b.Buffer("b", vector.F32)
	sum := b.Var(b.Const(0))
	b.Each(x.Len(), func(i vector.Int) { sum.Set(sum.Get().Add(x.Load(i).Mul(y.Load(i)))) })
	b.Return("sum", sum.Reduce(vector.Value.Add))
}

func addScaled(b *vector.Builder) {
	dst, src, weight := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32), b.Float("weight")
	b.Each(dst.Len(), func(i vector.Int) { dst.Store(i, dst.Load(i).Add(src.Load(i).Mul(weight))) })
}

func dropout(b *vector.Builder) {
	dst, src, counters := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32), b.Buffer("counters", vector.I32)
	key, threshold, gain := b.Int32("key"), b.Int32("threshold"), b.Float("gain")
	mix := func(hash vector.Value, shift int, factor int32) vector.Value {
		return hash.Xor(hash.ShiftRight(shift).And(b.ConstInt(1<<(32-shift) - 1))).Mul(b.ConstInt(factor))
	}
	b.Each(dst.Len(), func(i vector.Int) {
		hash := mix(mix(counters.Load(i).Add(key), 16, 0x21f0aaad), 15, 0x735a2d97)
		dst.Store(i, hash.Less(threshold).Select(b.ConstInt(0), src.Load(i).Mul(gain).As(vector.Ints)).As(vector.Floats))
	})
}

// slope makes a pass that gives dx from dy and one more operand.
func slope(name string, f func(b *vector.Builder, dy, v vector.Value) vector.Value) func(*vector.Builder) {
	return func(b *vector.Builder) {
		dx, dy, v := b.Buffer("dx", vector.F32), b.Buffer("dy", vector.F32), b.Buffer(name, vector.F32)
		b.Each(dx.Len(), func(i vector.Int) { dx.Store(i, f(b, dy.Load(i), v.Load(i))) })
	}
}

func leak(b *vector.Builder, dy, x, slope vector.Value) vector.Value {
	return x.Greater(b.Const(0)).Select(dy, dy.Mul(slope))
}

func leakySlope(b *vector.Builder) {
	dx, dy, x, slope := b.Buffer("dx", vector.F32), b.Buffer("dy", vector.F32), b.Buffer("x", vector.F32), b.Float("slope")
	b.Each(dx.Len(), func(i vector.Int) { dx.Store(i, leak(b, dy.Load(i), x.Load(i), slope)) })
}

func preluSlope(b *vector.Builder) {
	dx, dy, x, slopes := b.Buffer("dx", vector.F32), b.Buffer("dy", vector.F32), b.Buffer("x", vector.F32), b.Buffer("slopes", vector.F32)
	b.Each(dx.Len(), func(i vector.Int) { dx.Store(i, leak(b, dy.Load(i), x.Load(i), slopes.Load(i))) })
}

func negativeProduct(b *vector.Builder, dy, x vector.Value) vector.Value {
	return x.Greater(b.Const(0)).Select(b.Const(0), dy.Mul(x))
}

func hardSigmoidSlope(b *vector.Builder) {
	dx, dy, y, alpha := b.Buffer("dx", vector.F32), b.Buffer("dy", vector.F32), b.Buffer("y", vector.F32), b.Float("alpha")
	b.Each(dx.Len(), func(i vector.Int) {
		value, zero := y.Load(i), b.Const(0)
		dx.Store(i, value.Greater(zero).Select(value.Less(b.Const(1)).Select(dy.Load(i).Mul(alpha), zero), zero))
	})
}

func hardSwishSlope(b *vector.Builder, dy, x vector.Value) vector.Value {
	middle := x.Mul(b.Const(1.0 / 3)).Add(b.Const(0.5))
	return dy.Mul(x.Greater(b.Const(-3)).Select(x.Less(b.Const(3)).Select(middle, b.Const(1)), b.Const(0)))
}

func sigmoidSlope(b *vector.Builder, dy, y vector.Value) vector.Value {
	return dy.Mul(y.Mul(b.Const(1).Sub(y)))
}

func tanhSlope(b *vector.Builder, dy, y vector.Value) vector.Value {
	return dy.Mul(b.Const(1).Sub(y.Mul(y)))
}

func siluSlope(b *vector.Builder) {
	dx, dy, y, sigmoids := b.Buffer("dx", vector.F32), b.Buffer("dy", vector.F32), b.Buffer("y", vector.F32), b.Buffer("sigmoid", vector.F32)
	b.Each(dx.Len(), func(i vector.Int) {
		sigmoid := sigmoids.Load(i)
		dx.Store(i, dy.Load(i).Mul(sigmoid.Add(y.Load(i).Mul(b.Const(1).Sub(sigmoid)))))
	})
}
