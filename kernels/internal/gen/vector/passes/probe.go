package passes

import "github.com/qatkit/qatkit/kernels/internal/gen/vector"

// probeSet uses what the language offers beyond the inference passes, so that a back end is tested whole.
var probeSet = vector.Set{Dir: "kernels/internal/probe", Name: "probes", Passes: []vector.Pass{
	{Name: "integers", Portable: "integers", Build: probeIntegers},
	{Name: "floats", Portable: "floats", Build: probeFloats},
	{Name: "words", Portable: "words", Build: probeWords},
	{Name: "bytes", Portable: "bytes", Build: probeBytes},
}}

func probeIntegers(b *vector.Builder) {
	dst, x, y := b.Buffer("dst", vector.I8), b.Buffer("x", vector.I8), b.Buffer("y", vector.I32)
	from, to := b.Int("from"), b.Int("to")
	n, sum := to.Sub(from), b.Var(b.ConstInt(0))
	b.Each(n, func(i vector.Int) {
		u, v := x.Load(i.Add(from)), y.Load(i)
		v = u.AtMost(v).Select(u.Mul(v), u.Equal(b.ConstInt(127)).Select(n.Splat(), u.Xor(v)))
		sum.Set(sum.Get().Add(v))
		dst.Store(i, v.ShiftRight(5).Clamp(b.ConstInt(-128), b.ConstInt(127)))
	})
	b.Return("sum", sum.Reduce(vector.Value.Add))
}

func probeFloats(b *vector.Builder) {
	dst, x, y := b.Buffer("dst", vector.F32), b.Buffer("x", vector.F32), b.Buffer("y", vector.F32)
	least := b.Var(b.Const(1e9))
	b.Each(dst.Len(), func(i vector.Int) {
		u, v := x.Load(i), y.Load(i)
		dst.Store(i, u.AtLeast(v).Select(u.Abs().Sqrt(), v.Round()))
		least.Set(u.Min(least.Get()))
	})
	b.Return("least", least.Reduce(vector.Value.Min))
}

func probeWords(b *vector.Builder) {
	dst, x := b.Buffer("dst", vector.I16), b.Buffer("x", vector.I16)
	b.Each(dst.Len(), func(i vector.Int) { dst.Store(i, x.Load(i).ShiftRight(1)) })
}

func probeBytes(b *vector.Builder) {
	dst, x := b.Buffer("dst", vector.U8), b.Buffer("x", vector.U8)
	b.EachByte(dst.Len(), func(i vector.Int) { dst.Store(i, x.Load(i).Min(b.ConstByte(200))) })
}
