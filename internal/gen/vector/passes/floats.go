package passes

import (
	"math"

	"github.com/qatkit/qatkit/internal/gen/vector"
)

var floatSet = vector.Set{Dir: "kernels/internal/pass", Name: "Floats", Passes: append([]vector.Pass{
	row("FindNaN", findNaN),
	row("Clip", clip),
	row("AddFloats", arithmetic(vector.Value.Add)),
	row("SubFloats", arithmetic(vector.Value.Sub)),
	row("MulFloats", arithmetic(vector.Value.Mul)),
	row("DivFloats", arithmetic(vector.Value.Div)),
	row("AffineFloats", affineFloats),
	row("PreluFloats", preluFloats),
	row("HardSigmoid", hardSigmoid),
	row("HardSwish", unary(hardSwish)),
	row("Exp", unary(exp)),
	row("Sigmoid", unary(sigmoid)),
	row("Silu", unary(silu)),
	row("Tanh", unary(tanh)),
	row("ExpRows", expRows),
	row("ShiftRows", shiftRows),
	row("DivideRows", divideRows),
	row("Blend", blend),
	row("BlendPixels", blendPixels),
	row("MaxPoolFloats", maxPoolFloats),
	row("AvgPoolFloats", avgPoolFloats),
}, transposes("Floats", vector.F32)...)}

func findNaN(b *vector.Builder) {
	src, nan := b.Buffer("src", vector.F32), watchNaN(b)
	b.Each(src.Len(), func(i vector.Int) { nan.see(src.Load(i)) })
	nan.report()
}

func clip(b *vector.Builder) {
	dst, src, lo, hi := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32), b.Float("lo"), b.Float("hi")
	b.Each(src.Len(), func(i vector.Int) { dst.Store(i, src.Load(i).Clamp(lo, hi)) })
}

func arithmetic(op func(x, y vector.Value) vector.Value) func(*vector.Builder) {
	return func(b *vector.Builder) {
		dst, x, y := b.Buffer("dst", vector.F32), b.Buffer("a", vector.F32), b.Buffer("b", vector.F32)
		lo, hi := b.Float("lo"), b.Float("hi")
		b.Each(dst.Len(), func(i vector.Int) { dst.Store(i, op(x.Load(i), y.Load(i)).Clamp(lo, hi)) })
	}
}

func affineFloats(b *vector.Builder) {
	dst, src := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32)
	gain, offset, lo, hi := b.Buffer("a", vector.F32), b.Buffer("b", vector.F32), b.Float("lo"), b.Float("hi")
	b.Each(src.Len(), func(i vector.Int) {
		dst.Store(i, src.Load(i).Mul(gain.Load(i)).Add(offset.Load(i)).Clamp(lo, hi))
	})
}

func preluFloats(b *vector.Builder) {
	dst, src, slopes := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32), b.Buffer("slopes", vector.F32)
	b.Each(src.Len(), func(i vector.Int) {
		x := src.Load(i)
		dst.Store(i, x.Less(b.Const(0)).Select(x.Mul(slopes.Load(i)), x))
	})
}

func hardSigmoid(b *vector.Builder) {
	dst, src, alpha, beta := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32), b.Float("alpha"), b.Float("beta")
	b.Each(src.Len(), func(i vector.Int) {
		dst.Store(i, src.Load(i).Mul(alpha).Add(beta).Clamp(b.Const(0), b.Const(1)))
	})
}

func unary(f func(*vector.Builder, vector.Value) vector.Value) func(*vector.Builder) {
	return func(b *vector.Builder) {
		dst, src := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32)
		b.Each(src.Len(), func(i vector.Int) { dst.Store(i, f(b, src.Load(i))) })
	}
}

func hardSwish(b *vector.Builder, x vector.Value) vector.Value {
	return x.Mul(x.Mul(b.Const(1.0/6)).Add(b.Const(0.5)).Clamp(b.Const(0), b.Const(1)))
}

// splitExp gives Ints n and Floats p such that eˣ = 2ⁿ·(1 + p).
func splitExp(b *vector.Builder, x vector.Value) (n, p vector.Value) {
	const ln2High = 0x1.62e4p-1 // short enough that its product with n is exact
	n = x.Mul(b.Const(math.Log2E)).ToInt()
	whole := n.ToFloat()
	r := whole.MulAdd(b.Const(ln2High-math.Ln2), whole.MulAdd(b.Const(-ln2High), x))
	// With |r| ≤ ln 2 / 2, the series past r⁷ adds less than a quarter of the last bit.
	p = b.Const(1.0 / 5040)
	for _, factorial := range []float32{720, 120, 24, 6, 2, 1} {
		p = p.MulAdd(r, b.Const(1/factorial))
	}
	return n, p.Mul(r)
}

func powerOfTwo(b *vector.Builder, n vector.Value) vector.Value {
	return n.Add(b.ConstInt(127)).ShiftLeft(23).As(vector.Floats)
}

func exp(b *vector.Builder, x vector.Value) vector.Value {
	// Past these bounds the result is 0 or infinite. Two factors reach both, which one cannot.
	n, p := splitExp(b, x.Clamp(b.Const(-104), b.Const(89)))
	half := n.ShiftRight(1)
	rest, scale := n.Sub(half), powerOfTwo(b, half)
	return p.MulAdd(scale, scale).Mul(powerOfTwo(b, rest))
}

func sigmoid(b *vector.Builder, x vector.Value) vector.Value {
	return b.Const(1).Div(exp(b, x.Neg()).Add(b.Const(1)))
}

func silu(b *vector.Builder, x vector.Value) vector.Value {
	return x.Div(exp(b, x.Neg()).Add(b.Const(1)))
}

// tanh works from e²ˣ − 1, which keeps its precision near 0.
func tanh(b *vector.Builder, x vector.Value) vector.Value {
	n, p := splitExp(b, x.Add(x).Clamp(b.Const(-20), b.Const(20)))
	scale := powerOfTwo(b, n)
	e := p.MulAdd(scale, scale.Sub(b.Const(1)))
	return e.Div(e.Add(b.Const(2)))
}

// eachRow runs body on the rows of dst and src, one for each element of perRow.
func eachRow(b *vector.Builder, dst, src, perRow vector.Buffer, width vector.Int, body func(r vector.Int, dst, src vector.Buffer)) {
	b.Range(perRow.Len(), func(r vector.Int) {
		start := r.Mul(width)
		body(r, dst.From(start), src.From(start))
	})
}

func expRows(b *vector.Builder) {
	dst, src := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32)
	peaks, sums, width := b.Buffer("peaks", vector.F32), b.Buffer("sums", vector.F32), b.Int("width")
	eachRow(b, dst, src, sums, width, func(r vector.Int, dst, src vector.Buffer) {
		largest := b.Var(b.Const(float32(math.Inf(-1))))
		b.Each(width, func(i vector.Int) { largest.Set(src.Load(i).Max(largest.Get())) })
		peak := largest.Reduce(vector.Value.Max).Keep()
		sum := b.Var(b.Const(0))
		b.Each(width, func(i vector.Int) {
			e := exp(b, src.Load(i).Sub(peak))
			dst.Store(i, e)
			sum.Set(sum.Get().Add(e))
		})
		peaks.Store(r, peak)
		sums.Store(r, sum.Reduce(vector.Value.Add))
	})
}

func divideRows(b *vector.Builder) {
	dst, sums, width := b.Buffer("dst", vector.F32), b.Buffer("sums", vector.F32), b.Int("width")
	eachRow(b, dst, dst, sums, width, func(r vector.Int, dst, _ vector.Buffer) {
		sum := sums.Splat(r)
		b.Each(width, func(i vector.Int) { dst.Store(i, dst.Load(i).Div(sum)) })
	})
}

func shiftRows(b *vector.Builder) {
	dst, src := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32)
	peaks, logs, width := b.Buffer("peaks", vector.F32), b.Buffer("logs", vector.F32), b.Int("width")
	eachRow(b, dst, src, logs, width, func(r vector.Int, dst, src vector.Buffer) {
		peak, log := peaks.Splat(r), logs.Splat(r)
		b.Each(width, func(i vector.Int) { dst.Store(i, src.Load(i).Sub(peak).Sub(log)) })
	})
}

func blend(b *vector.Builder) {
	dst, x, y, w := b.Buffer("dst", vector.F32), b.Buffer("a", vector.F32), b.Buffer("b", vector.F32), b.Float("w")
	rest := b.Const(1).Sub(w)
	b.Each(dst.Len(), func(i vector.Int) { dst.Store(i, x.Load(i).Mul(rest).Add(y.Load(i).Mul(w))) })
}

func blendPixels(b *vector.Builder) {
	dst, src := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32)
	lows, highs := b.Buffer("lows", vector.Index), b.Buffer("highs", vector.Index)
	weights, channels := b.Buffer("weights", vector.F32), b.Int("channels")
	b.Each(channels, func(c vector.Int) {
		dst, src := dst.From(c), src.From(c)
		b.Range(weights.Len(), func(i vector.Int) {
			w := weights.Splat(i)
			v := src.Load(lows.Int(i)).Mul(b.Const(1).Sub(w)).Add(src.Load(highs.Int(i)).Mul(w))
			dst.Store(i.Mul(channels), v)
		})
	})
}
