package quant_test

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/quant"
)

func TestQuantizeRoundsHalvesToEvenAndSaturates(t *testing.T) {
	p, inf := quant.Params{Scale: 1, Zero: 129, Hi: 255}, float32(math.Inf(1))
	var codes []uint8
	for _, x := range []float32{0.5, 1.5, 2.5, -0.5, -1.5, 1e10, -1e10, inf, -inf} {
		codes = append(codes, p.Quantize(x))
	}
	assert.Equal(t, []uint8{129, 131, 131, 129, 127, 255, 0, 255, 0}, codes)
}

func TestQuantizeDivides(t *testing.T) {
	r, differing := rand.New(rand.NewPCG(1, 2)), 0
	for range 2000 {
		p := quant.Params{Scale: 0.01 + r.Float32(), Hi: 255}
		x := (float32(r.IntN(255)) + 0.5) * p.Scale
		require.Equal(t, uint8(math.RoundToEven(float64(rounded(float64(x)/float64(p.Scale))))), p.Quantize(x))
		if p.Out(x*(1/p.Scale)) != p.Quantize(x) {
			differing++
		}
	}
	assert.Positive(t, differing, "these inputs should tell a division from a multiplication")
}

// rounded gives the nearest float32 in a way that no compiler can fuse with its neighbours.
func rounded(v float64) float32 {
	f, _ := big.NewFloat(v).Float32()
	return f
}

// A fused multiply-add keeps the product's low bits, which matters where the sum is near a half.
func TestProductsAreRoundedBeforeTheyAreAdded(t *testing.T) {
	r, p, differing := rand.New(rand.NewPCG(3, 4)), quant.Params{Scale: 1, Zero: 128, Hi: 255}, 0
	for range 2000 {
		a, m := 100+r.Int32N(100), 1+r.Float32()
		product := rounded(float64(a) * float64(m))
		rest := 0.5 - product
		want := p.Out(product + rest)
		require.Equal(t, want, p.Affine(float32(a), m, rest))
		require.Equal(t, want, p.Add(a, m, 1, rest))
		require.Equal(t, want, p.Add(1, rest, a, m))
		if p.Out(float32(math.FMA(float64(a), float64(m), float64(rest)))) != want {
			differing++
		}
		// The rounding inside Out is a sum too.
		half := rounded(20.5 / float64(a))
		require.Equal(t, 128+uint8(math.RoundToEven(float64(rounded(float64(a)*float64(half))))), p.Requantize(a, half))
	}
	assert.Positive(t, differing, "these inputs should tell a fused sum from a plain one")
}

func TestRangesHoldZeroExactly(t *testing.T) {
	for _, r := range [][2]float32{{0, 0}, {2, 5}, {-5, -2}, {-1, 3}, {0, 1e-40}, {-math.MaxFloat32, math.MaxFloat32}} {
		for bits := quant.MinBits; bits <= quant.MaxBits; bits++ {
			p := quant.ForRange(r[0], r[1], bits)
			require.NoError(t, p.Validate(), r)
			assert.Zero(t, p.Dequantize(p.Quantize(0)), r)
			assert.EqualValues(t, 1<<bits-1, p.Hi)
		}
	}
}

func TestClipOnlyNarrowsTheCodes(t *testing.T) {
	p := quant.Params{Scale: 0.5, Zero: 128, Hi: 255}
	assert.Equal(t, quant.Params{Scale: 0.5, Zero: 128, Lo: 128, Hi: 140}, p.Clip(0, 6))
}

func TestWeightsAreSymmetric(t *testing.T) {
	scale := quant.WeightScale(14, 4)
	assert.EqualValues(t, 2, scale)
	assert.EqualValues(t, -7, quant.QuantizeWeight(-100, scale, quant.WeightLimit(4)))
	assert.EqualValues(t, 2, quant.QuantizeWeight(5, scale, quant.WeightLimit(4)))
	assert.EqualValues(t, math.MaxInt32, quant.QuantizeBias(1, 1e-6, 1e-6))
}
