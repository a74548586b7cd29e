package passes

import "github.com/qatkit/qatkit/kernels/internal/gen/vector"

var pixelSet = vector.Set{Dir: "kernels/pixel", Name: "Kernels", Passes: []vector.Pass{
	row("BlendChroma", blendChroma),
	row("WidenChroma", widenChroma),
	row("FromYCbCr", fromYCbCr),
	row("Luma", luma),
	row("Resample", resample),
	row("Normalize", normalize),
}}

func blendChroma(b *vector.Builder) {
	dst := b.Buffer("dst", vector.I32)
	cb, cr, farCb, farCr := b.Buffer("cb", vector.U8), b.Buffer("cr", vector.U8), b.Buffer("farCb", vector.U8), b.Buffer("farCr", vector.U8)
	near, far := b.Int32("near"), b.Int32("far")
	b.Each(dst.Len(), func(i vector.Int) {
		pair := func(cb, cr vector.Buffer) vector.Value { return cb.Load(i).Or(cr.Load(i).ShiftLeft(16)) }
		dst.Store(i, pair(cb, cr).Mul(near).Add(pair(farCb, farCr).Mul(far)))
	})
}

func widenChroma(b *vector.Builder) {
	dst, src, n := b.Buffer("dst", vector.I32), b.Buffer("src", vector.I32), b.Int("n")
	own, next := src.From(b.Index(1)), src.From(b.Index(2))
	b.Each(n, func(i vector.Int) {
		most := own.Load(i).Mul(b.ConstInt(3))
		dst.StoreInterleaved(i, most.Add(src.Load(i)).Add(b.ConstInt(0x80008)), most.Add(next.Load(i)).Add(b.ConstInt(0x70007)))
	})
}

func byteAt(b *vector.Builder, v vector.Value, bit int) vector.Value {
	return v.ShiftRight(bit).And(b.ConstInt(0xff))
}

func fromYCbCr(b *vector.Builder) {
	dst, luma, chroma := b.Buffer("dst", vector.I32), b.Buffer("y", vector.U8), b.Buffer("chroma", vector.I32)
	b.Each(dst.Len(), func(i vector.Int) {
		y, pair := luma.Load(i).Mul(b.ConstInt(0x10101)), chroma.Load(i)
		cb, cr := byteAt(b, pair, 4).Sub(b.ConstInt(128)), pair.ShiftRight(20).Sub(b.ConstInt(128))
		level := func(v vector.Value) vector.Value {
			return y.Add(v).ShiftRight(16).Clamp(b.ConstInt(0), b.ConstInt(255))
		}
		rgba := level(cr.Mul(b.ConstInt(91881))).Or(b.ConstInt(-1 << 24))
		rgba = rgba.Or(level(cb.Mul(b.ConstInt(-22554)).Add(cr.Mul(b.ConstInt(-46802)))).ShiftLeft(8))
		dst.Store(i, rgba.Or(level(cb.Mul(b.ConstInt(116130))).ShiftLeft(16)))
	})
}

func luma(b *vector.Builder) {
	dst, src := b.Buffer("dst", vector.U8), b.Buffer("src", vector.I32)
	b.Each(dst.Len(), func(i vector.Int) {
		rgba, sum := src.Load(i), b.ConstInt(1<<15)
		for c, weight := range []int32{19595, 38470, 7471} {
			sum = sum.Add(byteAt(b, rgba, 8*c).Mul(b.ConstInt(weight)))
		}
		dst.Store(i, sum.ShiftRight(16))
	})
}

func resample(b *vector.Builder) {
	const fractionBits = 22
	dst, src, weights, stride := b.Buffer("dst", vector.U8), b.Buffer("src", vector.U8), b.Buffer("weights", vector.I32), b.Int("stride")
	b.Each(dst.Len(), func(i vector.Int) {
		sum, column := b.Var(b.ConstInt(1<<(fractionBits-1))), src.From(i)
		b.Range(weights.Len(), func(j vector.Int) { sum.Set(sum.Get().Add(column.Load(j.Mul(stride)).Mul(weights.Splat(j)))) })
		dst.Store(i, sum.Get().ShiftRight(fractionBits).Clamp(b.ConstInt(0), b.ConstInt(255)))
	})
}

func normalize(b *vector.Builder) {
	dst, src, mean, deviation := b.Buffer("dst", vector.F32), b.Buffer("src", vector.U8), b.Float("mean"), b.Float("deviation")
	b.Each(dst.Len(), func(i vector.Int) { dst.Store(i, src.Load(i).ToFloat().Div(b.Const(255)).Sub(mean).Div(deviation)) })
}
