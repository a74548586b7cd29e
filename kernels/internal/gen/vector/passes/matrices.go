package passes

import "github.com/qatkit/qatkit/kernels/internal/gen/vector"

// Each of these works down the columns of a matrix, so that no sum depends on the width of a vector.
var matrixSet = vector.Set{Dir: "kernels/pass", Name: "Matrices", Passes: []vector.Pass{
	row("SumColumns", foldColumns(vector.Value.Add)),
	row("MinColumns", foldColumns(vector.Value.Min)),
	row("MaxColumns", foldColumns(vector.Value.Max)),
	row("SquareColumns", squareColumns),
	row("Standardize", standardize),
	row("MultiplyRow", multiplyRows(1)),
	row("MultiplyFourRows", multiplyRows(4)),
	row("MultiplyCodes", multiplyCodes),
}}

func foldColumns(combine func(sofar, x vector.Value) vector.Value) func(*vector.Builder) {
	return func(b *vector.Builder) {
		dst, src, stride := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32), b.Int("stride")
		b.Each(dst.Len(), func(c vector.Int) {
			result, column := b.Var(dst.Load(c)), src.From(c)
			b.For(src.Len(), stride, func(at vector.Int) { result.Set(combine(result.Get(), column.Load(at))) })
			dst.Store(c, result.Get())
		})
	}
}

func squareColumns(b *vector.Builder) {
	dst, src, mean := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32), b.Float("mean")
	b.Each(dst.Len(), func(c vector.Int) {
		sum, column := b.Var(dst.Load(c)), src.From(c)
		b.For(src.Len(), dst.Len(), func(at vector.Int) {
			d := column.Load(at).Sub(mean)
			sum.Set(sum.Get().Add(d.Mul(d)))
		})
		dst.Store(c, sum.Get())
	})
}

func standardize(b *vector.Builder) {
	dst, src, mean, scale := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32), b.Float("mean"), b.Float("scale")
	b.Each(dst.Len(), func(i vector.Int) { dst.Store(i, src.Load(i).Sub(mean).Mul(scale)) })
}

func multiplyRows(rows int) func(*vector.Builder) {
	return func(b *vector.Builder) {
		dst, left, right := b.Buffer("dst", vector.F32), b.Buffer("a", vector.F32), b.Buffer("b", vector.F32)
		depth, width := b.Int("depth"), b.Int("width")
		b.Each(width, func(c vector.Int) {
			var sums []*vector.Var
			for range rows {
				sums = append(sums, b.Var(b.Const(0)))
			}
			column := right.From(c)
			b.Range(depth, func(k vector.Int) {
				x, at := column.Load(k.Mul(width)), k
				for r, sum := range sums {
					if sum.Set(left.Splat(at).MulAdd(x, sum.Get())); r+1 < rows {
						at = at.Add(depth)
					}
				}
			})
			at := c
			for r, sum := range sums {
				if dst.Store(at, sum.Get()); r+1 < rows {
					at = at.Add(width)
				}
			}
		})
	}
}

func multiplyCodes(b *vector.Builder) {
	dst, left, right := b.Buffer("dst", vector.F32), b.Buffer("a", vector.I32), b.Buffer("b", vector.I8)
	scales, scale := b.Buffer("scales", vector.F32), b.Float("scale")
	b.Each(dst.Len(), func(c vector.Int) {
		sum, column := b.Var(b.ConstInt(0)), right.From(c)
		b.Range(left.Len(), func(k vector.Int) { sum.Set(sum.Get().Add(left.Splat(k).Mul(column.Load(k.Mul(dst.Len()))))) })
		dst.Store(c, sum.Get().ToFloat().Mul(scales.Load(c).Mul(scale)))
	})
}
