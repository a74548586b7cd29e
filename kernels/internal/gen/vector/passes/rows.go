package passes

import "github.com/qatkit/qatkit/kernels/internal/gen/vector"

var rowSet = vector.Set{Dir: "kernels/pass", Name: "Rows", Passes: []vector.Pass{
	row("ToFloats", rowsToFloats),
	row("ToCodes", rowsToCodes),
	row("AddToCodes", addToCodes),
	row("GateToCodes", gateToCodes),
	row("AverageToFloats", averageToFloats),
	{Name: "DivideToCodes", Portable: "quantize", Build: quantize},
	row("AddRow", withRow(func(_ *vector.Builder, x, y vector.Value) vector.Value { return x.Add(y) })),
	row("MulRow", withRow(func(_ *vector.Builder, x, y vector.Value) vector.Value { return x.Mul(y) })),
	row("PreluRow", withRow(prelu)),
	row("LowBytes", lowBytes),
	{Name: "Clamp", Portable: "clip", Build: clip},
}}

// alongRows runs body on every row of dst and src, which are as wide as row.
func alongRows(b *vector.Builder, dst, src, row vector.Buffer, body func(dst, src vector.Buffer, c vector.Int)) {
	b.For(dst.Len(), row.Len(), func(start vector.Int) {
		dst, src := dst.From(start), src.From(start)
		b.Each(row.Len(), func(c vector.Int) { body(dst, src, c) })
	})
}

func withRow(op func(b *vector.Builder, x, y vector.Value) vector.Value) func(*vector.Builder) {
	return func(b *vector.Builder) {
		x, row := b.Buffer("x", vector.F32), b.Buffer("row", vector.F32)
		alongRows(b, x, x, row, func(x, _ vector.Buffer, c vector.Int) { x.Store(c, op(b, x.Load(c), row.Load(c))) })
	}
}

// dequantizer declares the rows of scales and zero points.
func dequantizer(b *vector.Builder) (vector.Buffer, func(codes vector.Buffer, c vector.Int) vector.Value) {
	scales, zeros := b.Buffer("scales", vector.F32), b.Buffer("zeros", vector.F32)
	return scales, func(codes vector.Buffer, c vector.Int) vector.Value {
		return codes.Load(c).ToFloat().Sub(zeros.Load(c)).Mul(scales.Load(c))
	}
}

// quantizer declares the rows of pass.ChannelCode, and the highest code.
func quantizer(b *vector.Builder) (vector.Buffer, func(x vector.Value, c vector.Int) vector.Value) {
	inverses, zeros, hi := b.Buffer("inverses", vector.F32), b.Buffer("outZeros", vector.F32), b.Float("hi")
	return inverses, func(x vector.Value, c vector.Int) vector.Value {
		return x.MulAdd(inverses.Load(c), zeros.Load(c)).ToByte(hi)
	}
}

func rowsToFloats(b *vector.Builder) {
	dst, src := b.Buffer("dst", vector.F32), b.Buffer("src", vector.U8)
	row, value := dequantizer(b)
	alongRows(b, dst, src, row, func(dst, src vector.Buffer, c vector.Int) { dst.Store(c, value(src, c)) })
}

func rowsToCodes(b *vector.Builder) {
	dst, src := b.Buffer("dst", vector.U8), b.Buffer("src", vector.F32)
	row, code := quantizer(b)
	alongRows(b, dst, src, row, func(dst, src vector.Buffer, c vector.Int) { dst.Store(c, code(src.Load(c), c)) })
}

func addToCodes(b *vector.Builder) {
	dst, src, codes := b.Buffer("dst", vector.U8), b.Buffer("src", vector.F32), b.Buffer("codes", vector.U8)
	_, value := dequantizer(b)
	row, code := quantizer(b)
	b.For(dst.Len(), row.Len(), func(start vector.Int) {
		dst, src, codes := dst.From(start), src.From(start), codes.From(start)
		b.Each(row.Len(), func(c vector.Int) { dst.Store(c, code(src.Load(c).Add(value(codes, c)), c)) })
	})
}

func gateToCodes(b *vector.Builder) {
	dst, codes, gates := b.Buffer("dst", vector.U8), b.Buffer("codes", vector.U8), b.Buffer("gates", vector.F32)
	_, value := dequantizer(b)
	row, code := quantizer(b)
	alongRows(b, dst, codes, row, func(dst, codes vector.Buffer, c vector.Int) {
		dst.Store(c, code(value(codes, c).Mul(gates.Load(c)), c))
	})
}

func averageToFloats(b *vector.Builder) {
	dst, src, offsets := b.Buffer("dst", vector.F32), b.Buffer("src", vector.U8), b.Buffer("offsets", vector.Index)
	scales, zeros := b.Buffer("scales", vector.F32), b.Buffer("zeros", vector.F32)
	pixels, step, divisor := b.Int("pixels"), b.Int("step"), b.Float("divisor")
	b.Each(scales.Len(), func(c vector.Int) {
		dst, src, scale, zero := dst.From(c), src.From(c), scales.Load(c), zeros.Load(c)
		b.Range(pixels, func(i vector.Int) {
			sum := foldTaps(b, src.From(i.Mul(step)), offsets, b.Const(0), func(sum, code vector.Value) vector.Value {
				return sum.Add(code.ToFloat().Sub(zero).Mul(scale))
			})
			dst.Store(i.Mul(scales.Len()), sum.Div(divisor))
		})
	})
}

func lowBytes(b *vector.Builder) {
	dst, src := b.Buffer("dst", vector.U8), b.Buffer("src", vector.I16)
	rows, width, dstStep, srcStep := b.Int("rows"), b.Int("width"), b.Int("dstStep"), b.Int("srcStep")
	b.Range(rows, func(r vector.Int) {
		dst, src := dst.From(r.Mul(dstStep)), src.From(r.Mul(srcStep))
		b.Each(width, func(c vector.Int) { dst.Store(c, src.Load(c).And(b.ConstInt(0xff))) })
	})
}
