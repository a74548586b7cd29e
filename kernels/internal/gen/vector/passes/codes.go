package passes

import "github.com/qatkit/qatkit/kernels/internal/gen/vector"

var codeSet = vector.Set{Dir: "kernels/pass", Name: "Codes", Passes: append([]vector.Pass{
	row("Quantize", quantize),
	row("QuantizePlanes3", quantizePlanes3),
	row("PackTriples", packTriples),
	row("Dequantize", dequantize),
	row("Requantize", requantize),
	row("ScaleToCodes", scaleToCodes),
	row("AddCodes", addCodes),
	row("MulCodes", mulCodes),
	row("AffineCodes", affineCodes),
	row("PreluCodes", preluCodes),
	row("Lookup", lookup),
	row("MaxPoolCodes", maxPoolCodes),
	row("AvgPoolCodes", avgPoolCodes),
	row("SumCodes", sumCodes),
}, transposes("Codes", vector.U8)...)}

// nanWatch is a flag that becomes 1 when a NaN is seen.
type nanWatch struct {
	b    *vector.Builder
	flag *vector.Var
}

func watchNaN(b *vector.Builder) nanWatch { return nanWatch{b, b.Var(b.ConstInt(0))} }

func (w nanWatch) see(x vector.Value) vector.Value {
	w.flag.Set(x.IsNaN().Select(w.b.ConstInt(1), w.flag.Get()))
	return x
}

func (w nanWatch) report() { w.b.Return("nan", w.flag.Reduce(vector.Value.Or)) }

func quantize(b *vector.Builder) {
	dst, src, out := b.Buffer("dst", vector.U8), b.Buffer("src", vector.F32), b.Params("out")
	nan := watchNaN(b)
	b.Each(src.Len(), func(i vector.Int) {
		dst.Store(i, out.Out(nan.see(src.Load(i)).Div(out.Scale)))
	})
	nan.report()
}

func quantizePlanes3(b *vector.Builder) {
	dst, src := b.Buffer("dst", vector.I32), b.Buffer("src", vector.F32)
	stride, out := b.Int("stride"), b.Params("out")
	sources, nan := planes(src, 3, stride), watchNaN(b)
	b.Each(dst.Len(), func(i vector.Int) {
		code := func(plane int) vector.Value { return out.Out(nan.see(sources[plane].Load(i)).Div(out.Scale)) }
		dst.Store(i, code(0).Or(code(1).ShiftLeft(8)).Or(code(2).ShiftLeft(16)))
	})
	nan.report()
}

func packTriples(b *vector.Builder) {
	dst, src, groups := b.Buffer("dst", vector.I32), b.Buffer("src", vector.I32), b.Int("groups")
	b.Each(groups, func(i vector.Int) {
		w := src.LoadInterleaved(i, 4)
		dst.StoreInterleaved(i, w[0].Or(w[1].ShiftLeft(24)), w[1].ShiftRight(8).Or(w[2].ShiftLeft(16)), w[2].ShiftRight(16).Or(w[3].ShiftLeft(8)))
	})
}

func dequantize(b *vector.Builder) {
	dst, src, in := b.Buffer("dst", vector.F32), b.Buffer("src", vector.U8), b.Params("in")
	b.Each(src.Len(), func(i vector.Int) {
		dst.Store(i, in.Centered(src.Load(i)).Mul(in.Scale))
	})
}

func requantize(b *vector.Builder) {
	dst, src := b.Buffer("dst", vector.U8), b.Buffer("src", vector.U8)
	m, in, out := b.Float("m"), b.Params("in"), b.Params("out")
	b.Each(src.Len(), func(i vector.Int) {
		dst.Store(i, out.Out(in.Centered(src.Load(i)).Mul(m)))
	})
}

func scaleToCodes(b *vector.Builder) {
	dst, src, m, out := b.Buffer("dst", vector.U8), b.Buffer("src", vector.F32), b.Float("m"), b.Params("out")
	b.Each(src.Len(), func(i vector.Int) {
		dst.Store(i, out.Out(src.Load(i).Mul(m)))
	})
}

func addCodes(b *vector.Builder) {
	dst, x, y := b.Buffer("dst", vector.U8), b.Buffer("a", vector.U8), b.Buffer("b", vector.U8)
	ma, mb := b.Float("ma"), b.Float("mb")
	pa, pb, out := b.Params("pa"), b.Params("pb"), b.Params("out")
	b.Each(dst.Len(), func(i vector.Int) {
		dst.Store(i, out.Out(pa.Centered(x.Load(i)).Mul(ma).Add(pb.Centered(y.Load(i)).Mul(mb))))
	})
}

func mulCodes(b *vector.Builder) {
	dst, x, y := b.Buffer("dst", vector.U8), b.Buffer("a", vector.U8), b.Buffer("b", vector.U8)
	m, pa, pb, out := b.Float("m"), b.Params("pa"), b.Params("pb"), b.Params("out")
	b.Each(dst.Len(), func(i vector.Int) {
		// The product of two centered codes is exact in float.
		dst.Store(i, out.Out(pa.Centered(x.Load(i)).Mul(pb.Centered(y.Load(i))).Mul(m)))
	})
}

func affineCodes(b *vector.Builder) {
	dst, src := b.Buffer("dst", vector.U8), b.Buffer("src", vector.U8)
	gain, offset := b.Buffer("a", vector.F32), b.Buffer("b", vector.F32)
	in, out := b.Params("in"), b.Params("out")
	b.Each(src.Len(), func(i vector.Int) {
		dst.Store(i, out.Out(in.Centered(src.Load(i)).Mul(gain.Load(i)).Add(offset.Load(i))))
	})
}

func preluCodes(b *vector.Builder) {
	dst, src := b.Buffer("dst", vector.U8), b.Buffer("src", vector.U8)
	below, above := b.Buffer("below", vector.F32), b.Float("above")
	in, out := b.Params("in"), b.Params("out")
	b.Each(src.Len(), func(i vector.Int) {
		x := in.Centered(src.Load(i))
		dst.Store(i, out.Out(x.Mul(x.Less(b.Const(0)).Select(below.Load(i), above))))
	})
}

func lookup(b *vector.Builder) {
	dst, src, table := b.Buffer("dst", vector.U8), b.Buffer("src", vector.U8), b.Buffer("table", vector.U8).Table()
	b.EachByte(src.Len(), func(i vector.Int) { dst.Store(i, table(src.Load(i))) })
}
