package passes

import (
	"math"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

var floatSet = vector.Set{Dir: "kernels/pass", Name: "Floats", Passes: append([]vector.Pass{
	row("FindNaN", findNaN),
	row("Clip", clip),
	row("AddFloats", arithmetic(vector.Value.Add)),
	row("SubFloats", arithmetic(vector.Value.Sub)),
	row("MulFloats", arithmetic(vector.Value.Mul)),
	row("DivFloats", arithmetic(vector.Value.Div)),
	row("AffineFloats", affineFloats),
	row("PreluFloats", preluFloats),
	row("ExpRows", expRows),
	row("SumFours", sumFours),
	row("ShiftRows", shiftRows),
	row("DivideRows", divideRows),
	row("Blend", blend),
	row("BlendPixels", blendPixels),
	{Name: "Mix3To6", Portable: "mixer(3, 6, false)", Build: mix(3, 6, false)},
	{Name: "Mix4To6", Portable: "mixer(4, 6, false)", Build: mix(4, 6, false)},
	{Name: "Mix6To3", Portable: "mixer(6, 3, false)", Build: mix(6, 3, false)},
	{Name: "Mix6Onto3", Portable: "mixer(6, 3, true)", Build: mix(6, 3, true)},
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
	b.Each(src.Len(), func(i vector.Int) { dst.Store(i, prelu(b, src.Load(i), slopes.Load(i))) })
}

func prelu(b *vector.Builder, x, slope vector.Value) vector.Value {
	return x.Less(b.Const(0)).Select(x.Mul(slope), x)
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
	peaks, width := b.Buffer("peaks", vector.F32), b.Int("width")
	eachRow(b, dst, src, peaks, width, func(r vector.Int, dst, src vector.Buffer) {
		largest := b.Var(b.Const(float32(math.Inf(-1))))
		b.Each(width, func(i vector.Int) { largest.Set(src.Load(i).Max(largest.Get())) })
		peak := largest.Reduce(vector.Value.Max).Keep()
		b.Each(width, func(i vector.Int) { dst.Store(i, exp(b, src.Load(i).Sub(peak))) })
		peaks.Store(r, peak)
	})
}

func sumFours(b *vector.Builder) {
	dst, src, rows, count, width := b.Buffer("dst", vector.F64), b.Buffer("src", vector.F32), b.Int("rows"), b.Int("count"), b.Int("width")
	b.Range(rows, func(r vector.Int) { b.SumFours(dst.From(r.Times(4)), src.From(r.Mul(width)), count) })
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

func mix(ins, outs int, adds bool) func(*vector.Builder) {
	return func(b *vector.Builder) {
		dst, src, matrix := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32), b.Buffer("matrix", vector.F32)
		run, dstStep, srcStep := b.Int("run"), b.Int("dstStep"), b.Int("srcStep")
		b.Each(run, func(c vector.Int) {
			var terms []vector.Value
			for i, at := 0, c; i < ins; i, at = i+1, at.Add(srcStep) {
				terms = append(terms, src.Load(at))
			}
			for o, at := 0, c; o < outs; o, at = o+1, at.Add(dstStep) {
				sum := terms[0].Mul(matrix.Splat(b.Index(o * ins)))
				for i := 1; i < ins; i++ {
					sum = terms[i].MulAdd(matrix.Splat(b.Index(o*ins+i)), sum)
				}
				if adds {
					sum = sum.Add(dst.Load(at))
				}
				dst.Store(at, sum)
			}
		})
	}
}
