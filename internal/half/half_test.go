package half

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEveryValueAndEveryTie(t *testing.T) {
	for _, f := range []struct {
		name           string
		fraction, bias int
		from           func(uint16) float32
		to             func(float32) uint16
	}{{"f16", 10, 15, FromF16, ToF16}, {"bf16", 7, 127, FromBF16, ToBF16}} {
		value := func(h uint16) float64 {
			exponent, fraction := int(h>>f.fraction), float64(h&(1<<f.fraction-1))
			if exponent > 0 {
				fraction += float64(int(1) << f.fraction)
			}
			return math.Ldexp(fraction, max(exponent, 1)-f.bias-f.fraction)
		}
		inf := uint16(2*f.bias+1) << f.fraction
		for h := range inf {
			x, tie := float32(value(h)), float32((value(h)+value(h+1))/2)
			below, above := math.Nextafter32(tie, 0), math.Nextafter32(tie, math.MaxFloat32)
			if f.from(h) != x || f.from(h|0x8000) != -x || f.to(x) != h || f.to(-x) != h|0x8000 ||
				f.to(below) != h || f.to(tie) != h+h&1 || f.to(above) != h+1 {
				t.Fatalf("%s: wrong at or after %#04x", f.name, h)
			}
		}
		assert.Equal(t, float32(math.Inf(1)), f.from(inf))
		assert.Equal(t, inf, f.to(math.MaxFloat32))
		assert.Equal(t, inf|0x8000, f.to(float32(math.Inf(-1))))
		assert.True(t, math.IsNaN(float64(f.from(f.to(math.Float32frombits(0x7f800001))))))
	}
}
