package quant_test

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/quant"
)

func TestPortableFunctionsAreAccurateAndFixed(t *testing.T) {
	var bits []byte
	for i := -4000; i <= 4000; i++ {
		for _, x := range []float64{float64(i) / 7, float64(i) / 997, float64(i) / 1e12} {
			require.InEpsilon(t, math.Exp(x), quant.Exp(x), 1e-15, "exp(%v)", x)
			require.InDelta(t, math.Tanh(x), quant.Tanh(x), 4e-15*math.Abs(math.Tanh(x)), "tanh(%v)", x)
			for _, y := range []float64{quant.Exp(x), 1 / (1 + quant.Exp(-x)), quant.Tanh(x)} {
				bits = binary.LittleEndian.AppendUint64(bits, math.Float64bits(y))
			}
		}
	}
	assert.Equal(t, uint32(0xb2d5639c), crc32.ChecksumIEEE(bits), "every architecture must give the same bits")
	assert.Equal(t, []float64{0, math.Inf(1), -1, 1}, []float64{quant.Exp(-1e300), quant.Exp(1e300), quant.Tanh(-1e300), quant.Tanh(1e300)})
}

func TestTableMapsEveryCode(t *testing.T) {
	in, out := quant.Params{Scale: 0.5, Zero: 100, Hi: 255}, quant.Params{Scale: 1, Zero: 2, Hi: 15}
	table := quant.Table(in, out, func(x float64) float64 { return -x })
	assert.Equal(t, []uint8{15, 4, 3, 2, 2, 2, 1, 0}, []uint8{table[0], table[97], table[98], table[99], table[100], table[101], table[102], table[255]})
}
