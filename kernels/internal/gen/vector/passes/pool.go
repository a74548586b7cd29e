package passes

import (
	"math"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

// windows is the arguments that every pooling starts with.
type windows struct {
	b                      *vector.Builder
	dst, src, offsets      vector.Buffer
	pixels, step, channels vector.Int
}

func declareWindows(b *vector.Builder, e vector.Elem) windows {
	return windows{b, b.Buffer("dst", e), b.Buffer("src", e), b.Buffer("offsets", vector.Index), b.Int("pixels"), b.Int("step"), b.Int("channels")}
}

// pool stores what reduce makes of each window. Channels are the outer loop, so that a width is
// chosen once for the whole run of pixels.
func (w windows) pool(each func(vector.Int, func(vector.Int)), reduce func(window vector.Buffer) vector.Value) {
	each(w.channels, func(c vector.Int) {
		dst, src := w.dst.From(c), w.src.From(c)
		w.b.Range(w.pixels, func(i vector.Int) {
			v := reduce(src.From(i.Mul(w.step)))
			dst.Store(i.Mul(w.channels), v)
		})
	})
}

// foldTaps combines the taps of a window in order.
func foldTaps(b *vector.Builder, window, offsets vector.Buffer, start vector.Value, combine func(sofar, x vector.Value) vector.Value) vector.Value {
	result := b.Var(start)
	b.Range(offsets.Len(), func(k vector.Int) { result.Set(combine(result.Get(), window.Load(offsets.Int(k)))) })
	return result.Get()
}

func maxPoolCodes(b *vector.Builder) {
	w := declareWindows(b, vector.U8)
	w.pool(b.EachByte, func(window vector.Buffer) vector.Value {
		return foldTaps(b, window, w.offsets, b.ConstByte(0), vector.Value.Max)
	})
}

func avgPoolCodes(b *vector.Builder) {
	w, start, m, out := declareWindows(b, vector.U8), b.Int32("start"), b.Float("m"), b.Params("out")
	w.pool(b.Each, func(window vector.Buffer) vector.Value {
		return out.Out(foldTaps(b, window, w.offsets, start, vector.Value.Add).ToFloat().Mul(m))
	})
}

func sumCodes(b *vector.Builder) {
	dst, src, offsets := b.Buffer("dst", vector.I32), b.Buffer("src", vector.U8), b.Buffer("offsets", vector.Index)
	b.Each(dst.Len(), func(c vector.Int) {
		dst.Store(c, foldTaps(b, src.From(c), offsets, b.ConstInt(0), vector.Value.Add))
	})
}

func maxPoolFloats(b *vector.Builder) {
	w := declareWindows(b, vector.F32)
	w.pool(b.Each, func(window vector.Buffer) vector.Value {
		return foldTaps(b, window, w.offsets, b.Const(float32(math.Inf(-1))), func(best, x vector.Value) vector.Value {
			return x.IsNaN().Select(x, x.Max(best))
		})
	})
}

func avgPoolFloats(b *vector.Builder) {
	w, divisor := declareWindows(b, vector.F32), b.Float("divisor")
	w.pool(b.Each, func(window vector.Buffer) vector.Value {
		return foldTaps(b, window, w.offsets, b.Const(0), vector.Value.Add).Div(divisor)
	})
}
