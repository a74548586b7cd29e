package passes

import "github.com/qatkit/qatkit/kernels/internal/gen/vector"

// momentFloor is the floor of package training.
const momentFloor = 0x1p-80

// floored adds that floor to a moment that is not zero.
func floored(b *vector.Builder, moment vector.Value) vector.Value {
	return moment.Equal(b.Const(0)).Select(moment, moment.Add(b.Const(momentFloor)))
}

func adam(b *vector.Builder) {
	// The letter g names a register in Go's assembly.
	weights, gradient := b.Buffer("w", vector.F32), b.Buffer("dw", vector.F32)
	means, squares := b.Buffer("mean", vector.F32), b.Buffer("square", vector.F32)
	units := b.Buffer("unit", vector.F32)
	scale, decay, meanRate, squareRate := b.Float("scale"), b.Float("decay"), b.Float("meanRate"), b.Float("squareRate")
	keep, rate, epsilon := b.Float("keep"), b.Float("rate"), b.Float("epsilon")
	b.Each(weights.Len(), func(i vector.Int) {
		w := weights.Load(i)
		slope := gradient.Load(i).Mul(scale).Add(w.Mul(decay))
		approach := func(moments vector.Buffer, goal, rate vector.Value) vector.Value {
			moment := moments.Load(i)
			moment = floored(b, moment.Add(goal.Sub(moment).Mul(rate)))
			moments.Store(i, moment)
			return moment
		}
		mean, square := approach(means, slope, meanRate), approach(squares, slope.Mul(slope), squareRate)
		weights.Store(i, w.Mul(keep).Sub(mean.Mul(rate).Mul(units.Load(i)).Div(square.Sqrt().Add(epsilon))))
	})
}

func momentum(b *vector.Builder) {
	weights, gradient, velocities := b.Buffer("w", vector.F32), b.Buffer("dw", vector.F32), b.Buffer("velocity", vector.F32)
	scale, decay, inertia, rate := b.Float("scale"), b.Float("decay"), b.Float("inertia"), b.Float("rate")
	b.Each(weights.Len(), func(i vector.Int) {
		w := weights.Load(i)
		slope := gradient.Load(i).Mul(scale).Add(w.Mul(decay))
		velocity := floored(b, velocities.Load(i).Mul(inertia).Add(slope))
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

func preluSlope(b *vector.Builder) {
	dx, dy, x, slopes := b.Buffer("dx", vector.F32), b.Buffer("dy", vector.F32), b.Buffer("x", vector.F32), b.Buffer("slopes", vector.F32)
	b.Each(dx.Len(), func(i vector.Int) {
		dx.Store(i, dy.Load(i).Mul(x.Load(i).Greater(b.Const(0)).Select(b.Const(1), slopes.Load(i))))
	})
}

func negativeProduct(b *vector.Builder) {
	dst, dy, x := b.Buffer("dst", vector.F32), b.Buffer("dy", vector.F32), b.Buffer("x", vector.F32)
	b.Each(dst.Len(), func(i vector.Int) {
		v := x.Load(i)
		dst.Store(i, v.Greater(b.Const(0)).Select(b.Const(0), dy.Load(i).Mul(v)))
	})
}
