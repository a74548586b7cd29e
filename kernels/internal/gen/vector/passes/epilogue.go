package passes

import (
	"math"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

var trainingSet = vector.Set{Dir: "kernels/training", Name: "Kernels", Passes: []vector.Pass{
	row("Moments", moments),
	row("ToCodes", toCodes(false)),
	row("ToChannelCodes", toCodes(true)),
	row("ToFloats", toFloats),
	row("AddCodes", addCodesToFloats),
	row("MaskedSums", maskedSums),
	row("ScaleSums", scaleSums(false)),
	row("ChannelScaleSums", scaleSums(true)),
	row("Propagate", propagate),
	row("QuantizeWeights", quantizeWeights),
	row("DequantizeWeights", dequantizeWeights),
	row("ThroughWeights", throughWeights),
	{Name: "PoolCodes", Portable: "ArgMaxPool[uint8, uint8]", Build: poolCodes},
	{Name: "PoolFloats", Portable: "ArgMaxPool[float32, uint8]", Build: poolFloats},
	{Name: "Unpool", Portable: "Unpool[uint8]", Build: unpool},
	row("Adam", adam),
	row("Momentum", momentum),
	row("Dot", dot),
	row("AddScaled", addScaled),
	row("Dropout", dropout),
	row("PreluSlope", preluSlope),
	row("NegativeProduct", negativeProduct),
}}

// matrix is a block of rows. Passes walk down its columns, so that per-channel operands and sums
// stay in registers.
type matrix struct {
	b           *vector.Builder
	rows, width vector.Int
}

func declareMatrix(b *vector.Builder) matrix { return matrix{b, b.Int("rows"), b.Int("width")} }

func (m matrix) columns(body func(c vector.Int)) { m.b.Each(m.width, body) }

// down gives body the index of column c in each row.
func (m matrix) down(c vector.Int, body func(i vector.Int)) {
	m.b.For(m.rows.Mul(m.width), m.width, func(start vector.Int) { body(start.Add(c)) })
}

// total is a row of sums, held in a variable while a column is walked.
type total struct {
	*vector.Var
	row vector.Buffer
	c   vector.Int
}

func (m matrix) total(row vector.Buffer, c vector.Int) total {
	return total{m.b.Var(row.Load(c)), row, c}
}

func (t total) add(v vector.Value) { t.Set(t.Get().Add(v)) }

func storeTotals(totals ...total) {
	for _, t := range totals {
		t.row.Store(t.c, t.Get())
	}
}

// channelLine is a pair of per-channel operands, for x·a + b.
type channelLine struct{ a, b vector.Buffer }

func declareLine(b *vector.Builder, gain, offset string) channelLine {
	return channelLine{b.Buffer(gain, vector.F32), b.Buffer(offset, vector.F32)}
}

func (l channelLine) at(c vector.Int) func(vector.Value) vector.Value {
	a, b := l.a.Load(c), l.b.Load(c)
	return func(x vector.Value) vector.Value { return x.Mul(a).Add(b) }
}

// between selects then where lo < v < hi.
func between(v, lo, hi, then, otherwise vector.Value) vector.Value {
	return v.Less(hi).Select(v.Greater(lo).Select(then, otherwise), otherwise)
}

func markOf(b *vector.Builder, magnitude, v, lo, hi vector.Value) vector.Value {
	mark := magnitude.Max(b.Const(1)).Min(b.Const(math.MaxInt16))
	return between(v, lo, hi, mark, mark.Neg()).ToInt()
}

func unmark(b *vector.Builder, dz, marks vector.Buffer, i vector.Int) (g, magnitude vector.Value) {
	mark := marks.Load(i).ToFloat()
	return mark.Greater(b.Const(0)).Select(dz.Load(i), b.Const(0)), mark.Abs()
}

func moments(b *vector.Builder) {
	sums, squares := b.Buffer("sums", vector.F32), b.Buffer("squares", vector.F32)
	lo, hi := b.Buffer("lo", vector.F32), b.Buffer("hi", vector.F32)
	y, pivots, m := b.Buffer("y", vector.F32), b.Buffer("pivots", vector.F32), declareMatrix(b)
	m.columns(func(c vector.Int) {
		sum, square, least, most, pivot := m.total(sums, c), m.total(squares, c), m.total(lo, c), m.total(hi, c), pivots.Load(c)
		m.down(c, func(i vector.Int) {
			v := y.Load(i)
			least.Set(v.Min(least.Get()))
			most.Set(v.Max(most.Get()))
			d := v.Sub(pivot)
			sum.add(d)
			square.add(d.Mul(d))
		})
		storeTotals(sum, square, least, most)
	})
}

// declareBounds declares two intervals and a zero point, for the tensor or as rows, and gives their loader.
func declareBounds(b *vector.Builder, byChannel bool, names ...string) func(c vector.Int) (bounds [4]vector.Value, zero vector.Value) {
	var operands [5]func(vector.Int) vector.Value
	for i, name := range append(names, "zero") {
		switch {
		case byChannel:
			operands[i] = b.Buffer(name, vector.F32).Load
		case name == "zero":
			zero := b.Int32(name)
			operands[i] = func(vector.Int) vector.Value { return zero }
		default:
			bound := b.Float(name)
			operands[i] = func(vector.Int) vector.Value { return bound }
		}
	}
	return func(c vector.Int) (bounds [4]vector.Value, zero vector.Value) {
		for i := range bounds {
			bounds[i] = operands[i](c)
		}
		if zero = operands[4](c); byChannel {
			zero = zero.ToInt()
		}
		return bounds, zero
	}
}

func toCodes(byChannel bool) func(*vector.Builder) {
	return func(b *vector.Builder) {
		codes, marks, y := b.Buffer("codes", vector.U8), b.Buffer("marks", vector.I16), b.Buffer("y", vector.F32)
		values, magnitudes, m := declareLine(b, "a", "b"), declareLine(b, "markA", "markB"), declareMatrix(b)
		load := declareBounds(b, byChannel, "passLo", "passHi", "lo", "hi")
		m.columns(func(c vector.Int) {
			value, magnitude := values.at(c), magnitudes.at(c)
			bounds, zero := load(c)
			m.down(c, func(i vector.Int) {
				x := y.Load(i)
				v := value(x)
				codes.Store(i, v.Max(bounds[2]).Min(bounds[3]).ToInt().Add(zero))
				marks.Store(i, markOf(b, magnitude(x), v, bounds[0], bounds[1]))
			})
		})
	}
}

func toFloats(b *vector.Builder) {
	z, marks, y := b.Buffer("z", vector.F32), b.Buffer("marks", vector.I16), b.Buffer("y", vector.F32)
	values, magnitudes, m := declareLine(b, "a", "b"), declareLine(b, "markA", "markB"), declareMatrix(b)
	lo, hi := b.Float("lo"), b.Float("hi")
	m.columns(func(c vector.Int) {
		value, magnitude := values.at(c), magnitudes.at(c)
		m.down(c, func(i vector.Int) {
			x := y.Load(i)
			v := value(x)
			z.Store(i, v.Clamp(lo, hi))
			marks.Store(i, markOf(b, magnitude(x), v, lo, hi))
		})
	})
}

func addCodesToFloats(b *vector.Builder) {
	y, first, second := b.Buffer("y", vector.F32), b.Buffer("a", vector.U8), b.Buffer("b", vector.U8)
	zeroA, scaleA, zeroB, scaleB := b.Float("zeroA"), b.Float("scaleA"), b.Float("zeroB"), b.Float("scaleB")
	b.Each(y.Len(), func(i vector.Int) {
		y.Store(i, first.Load(i).ToFloat().Sub(zeroA).Mul(scaleA).Add(second.Load(i).ToFloat().Sub(zeroB).Mul(scaleB)))
	})
}

func maskedSums(b *vector.Builder) {
	plains, markeds := b.Buffer("plain", vector.F32), b.Buffer("marked", vector.F32)
	dz, marks, m := b.Buffer("dz", vector.F32), b.Buffer("marks", vector.I16), declareMatrix(b)
	m.columns(func(c vector.Int) {
		plain, marked := m.total(plains, c), m.total(markeds, c)
		m.down(c, func(i vector.Int) {
			g, magnitude := unmark(b, dz, marks, i)
			plain.add(g)
			marked.add(g.Mul(magnitude))
		})
		storeTotals(plain, marked)
	})
}

func scaleSums(byChannel bool) func(*vector.Builder) {
	return func(b *vector.Builder) {
		sums, dz := b.Buffer("sums", vector.F32), b.Buffer("dz", vector.F32)
		marks, codes := b.Buffer("marks", vector.I16), b.Buffer("codes", vector.U8)
		values, m := declareLine(b, "a", "b"), declareMatrix(b)
		load := declareBounds(b, byChannel, "clipLo", "clipHi", "lo", "hi")
		m.columns(func(c vector.Int) {
			sum, value := m.total(sums, c), values.at(c)
			bounds, zero := load(c)
			m.down(c, func(i vector.Int) {
				v := value(marks.Load(i).ToFloat().Abs()).Max(bounds[0]).Min(bounds[1])
				v = between(v, bounds[2], bounds[3], v, b.Const(0))
				sum.add(dz.Load(i).Mul(codes.Load(i).Sub(zero).ToFloat().Sub(v)))
			})
			storeTotals(sum)
		})
	}
}

func propagate(b *vector.Builder) {
	dz, marks, gains := b.Buffer("dz", vector.F32), b.Buffer("marks", vector.I16), b.Buffer("gains", vector.F32)
	corrections, m := declareLine(b, "a", "b"), declareMatrix(b)
	m.columns(func(c vector.Int) {
		gain, correction := gains.Load(c), corrections.at(c)
		m.down(c, func(i vector.Int) {
			g, magnitude := unmark(b, dz, marks, i)
			dz.Store(i, g.Mul(gain).Add(correction(magnitude)))
		})
	})
}

func quantizeWeights(b *vector.Builder) {
	codes, weights, steps := b.Buffer("codes", vector.I8), b.Buffer("weights", vector.F32), b.Buffer("steps", vector.F32)
	m, lo, hi := declareMatrix(b), b.Float("lo"), b.Float("hi")
	m.columns(func(c vector.Int) {
		step := steps.Load(c)
		m.down(c, func(i vector.Int) { codes.Store(i, weights.Load(i).Div(step).Max(lo).Min(hi).ToInt()) })
	})
}

func dequantizeWeights(b *vector.Builder) {
	weights, codes, scales := b.Buffer("weights", vector.F32), b.Buffer("codes", vector.I8), b.Buffer("scales", vector.F32)
	m := declareMatrix(b)
	m.columns(func(c vector.Int) {
		scale := scales.Load(c)
		m.down(c, func(i vector.Int) { weights.Store(i, codes.Load(i).ToFloat().Mul(scale)) })
	})
}

func throughWeights(b *vector.Builder) {
	weightSums, codeSums := b.Buffer("weightSums", vector.F32), b.Buffer("codeSums", vector.F32)
	gradient, weights, codes := b.Buffer("gradient", vector.F32), b.Buffer("weights", vector.F32), b.Buffer("codes", vector.I8)
	steps, gains, m := b.Buffer("steps", vector.F32), b.Buffer("gains", vector.F32), declareMatrix(b)
	middle, reach := b.Float("middle"), b.Float("reach")
	m.columns(func(c vector.Int) {
		byWeight, byCode := m.total(weightSums, c), m.total(codeSums, c)
		bound, gain := steps.Load(c).Abs().Mul(reach), gains.Load(c)
		center := steps.Load(c).Max(b.Const(-math.MaxFloat32)).Min(b.Const(math.MaxFloat32)).Mul(middle)
		m.down(c, func(i vector.Int) {
			g := gradient.Load(i)
			byCode.add(g.Mul(codes.Load(i).ToFloat()))
			w := weights.Load(i)
			g = w.Sub(center).Abs().Less(bound).Select(g, b.Const(0))
			byWeight.add(g.Mul(w))
			gradient.Store(i, g.Mul(gain))
		})
		storeTotals(byWeight, byCode)
	})
}

// strip is the arguments that end a pooling with winners.
type strip struct {
	b                      *vector.Builder
	offsets                vector.Buffer
	pixels, step, channels vector.Int
}

func declareStrip(b *vector.Builder) strip {
	return strip{b, b.Buffer("offsets", vector.Index), b.Int("pixels"), b.Int("step"), b.Int("channels")}
}

// each gives body the index of each output, and its window in a buffer of inputs.
func (s strip) each(inputs vector.Buffer, body func(i vector.Int, window vector.Buffer)) {
	s.b.Each(s.channels, func(c vector.Int) {
		s.b.Range(s.pixels, func(p vector.Int) { body(p.Mul(s.channels).Add(c), inputs.From(p.Mul(s.step).Add(c))) })
	})
}

// taps gives body the place of each tap and its number, in every lane.
func (s strip) taps(body func(offset vector.Int, tap vector.Value)) {
	s.b.Range(s.offsets.Len(), func(k vector.Int) { body(s.offsets.Int(k), k.Splat()) })
}

// poolCodes finds the code and the winner with one maximum, of code·256 + 255 − tap.
func poolCodes(b *vector.Builder) {
	dst, winners, src, s := b.Buffer("dst", vector.U8), b.Buffer("winners", vector.U8), b.Buffer("src", vector.U8), declareStrip(b)
	low := b.ConstInt(math.MaxUint8)
	s.each(src, func(i vector.Int, window vector.Buffer) {
		best := b.Var(b.ConstInt(0))
		s.taps(func(offset vector.Int, tap vector.Value) {
			best.Set(window.Load(offset).ShiftLeft(8).Or(tap.Xor(low)).Max(best.Get()))
		})
		dst.Store(i, best.Get().ShiftRight(8))
		winners.Store(i, best.Get().And(low).Xor(low))
	})
}

func poolFloats(b *vector.Builder) {
	dst, winners, src, s := b.Buffer("dst", vector.F32), b.Buffer("winners", vector.U8), b.Buffer("src", vector.F32), declareStrip(b)
	s.each(src, func(i vector.Int, window vector.Buffer) {
		best, winner := b.Var(b.Const(float32(math.Inf(-1)))), b.Var(b.ConstInt(0))
		s.taps(func(offset vector.Int, tap vector.Value) {
			v := window.Load(offset)
			winner.Set(v.IsNaN().Select(tap, v.Greater(best.Get()).Select(tap, winner.Get())))
			best.Set(v.IsNaN().Select(v, v.Max(best.Get())))
		})
		dst.Store(i, best.Get())
		winners.Store(i, winner.Get())
	})
}

func unpool(b *vector.Builder) {
	dx, dy, winners, s := b.Buffer("dx", vector.F32), b.Buffer("dy", vector.F32), b.Buffer("winners", vector.U8), declareStrip(b)
	s.each(dx, func(i vector.Int, window vector.Buffer) {
		gradient, winner := dy.Load(i), winners.Load(i)
		s.taps(func(offset vector.Int, tap vector.Value) {
			window.Store(offset, window.Load(offset).Add(winner.Equal(tap).Select(gradient, b.Const(0))))
		})
	})
}
