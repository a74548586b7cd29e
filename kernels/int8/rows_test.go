package i8_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/testkit/kerneltest"
)

// columns draws a row of scales, or their inverses, and one of zero points.
func columns(t kerneltest.Trial, width int) (scales, zeros []float32) {
	scales, zeros = t.Floats(width, 1), t.Floats(width, 1)
	for c := range scales {
		p := t.Params(1)
		scales[c], zeros[c] = p.Scale, float32(p.Zero)
	}
	return scales, zeros
}

func TestRowsEqualTheirFormulas(t *testing.T) {
	kerneltest.Each(t, func(t kerneltest.Trial) {
		k := pass.RowsFor(t.ISA)
		require.Equal(t, t.ISA == kernels.Generic, k.ISA == kernels.Generic, "assembly must serve every other set")
		for _, width := range kerneltest.Lengths() {
			if width == 0 {
				continue
			}
			n, hi := width*(1+width%3), []uint8{255, 15}[width%5/4]
			scales, zeros := columns(t, width)
			inverses, outZeros := columns(t, width)
			x, row, src, dst := t.Extremes(n, 150), t.Floats(width, 2), t.Codes(n), t.Codes(n)
			value := func(i int) float32 { return (float32(src[i]) - zeros[i%width]) * scales[i%width] }
			code := func(v float32, i int) uint8 {
				return out(float32(math.FMA(float64(v), float64(inverses[i%width]), float64(outZeros[i%width]))), quant.Params{Hi: hi})
			}

			k.ToCodes(dst, x, inverses, outZeros, float32(hi))
			kerneltest.Equal(t, dst, func(i int) uint8 { return code(x[i], i) }, "to codes")
			k.AddToCodes(dst, x, src, scales, zeros, inverses, outZeros, float32(hi))
			kerneltest.Equal(t, dst, func(i int) uint8 { return code(x[i]+float32(value(i)), i) }, "add to codes")
			k.GateToCodes(dst, src, row, scales, zeros, inverses, outZeros, float32(hi))
			kerneltest.Equal(t, dst, func(i int) uint8 { return code(value(i)*row[i%width], i) }, "gate to codes")
			p := t.Params(1)
			k.DivideToCodes(dst, x, p)
			kerneltest.Equal(t, dst, func(i int) uint8 { return out(x[i]/p.Scale, p) }, "divide to codes")

			words := t.Codes(2 * n)
			k.LowBytes(dst, rawbytes.View[int16](words), n/width, width, width, width)
			kerneltest.Equal(t, dst, func(i int) uint8 { return words[2*i] }, "low bytes")

			y := t.Floats(n, 1)
			k.ToFloats(y, src, scales, zeros)
			kerneltest.Equal(t, y, value, "to floats")
			k.Clamp(y, x, -3, 6)
			kerneltest.Equal(t, y, func(i int) float32 { return min(max(x[i], -3), 6) }, "clamp")
			for name, c := range map[string]struct {
				kernel  func(x, row []float32)
				formula func(x, y float32) float32
			}{
				"add":   {k.AddRow, func(x, y float32) float32 { return x + y }},
				"mul":   {k.MulRow, func(x, y float32) float32 { return x * y }},
				"prelu": {k.PreluRow, func(x, y float32) float32 { return map[bool]float32{true: x * y, false: x}[x < 0] }},
			} {
				copy(y, x)
				c.kernel(y, row)
				kerneltest.Equal(t, y, func(i int) float32 { return c.formula(x[i], row[i%width]) }, name)
			}

			src = t.Codes(n + 2*width)
			offsets := []int{0, width, 2 * width}
			k.AverageToFloats(y, src, offsets, scales, zeros, n/width, width, 3)
			kerneltest.Equal(t, y, func(i int) float32 {
				return (float32(value(i)) + float32(value(i+width)) + float32(value(i+2*width))) / 3
			}, "average")
		}
	})
}
