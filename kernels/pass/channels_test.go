package pass

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/quant/function"
)

func TestChannelCodeRoundsTheFusedSum(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	check := func(x, inverse, zero, hi float32) {
		want := min(max(math.RoundToEven(float64(function.MulAdd32(x, inverse, zero))), 0), float64(hi))
		if got := ChannelCode(x, inverse, zero, hi); got != uint8(want) {
			require.Equal(t, uint8(want), got, "%v·%v + %v", x, inverse, zero)
		}
	}
	for range 100_000 {
		inverse, zero, hi := 1+100*r.Float32(), float32(r.IntN(256)), [...]float32{15, 255}[r.IntN(2)]
		tie := (float32(r.IntN(300)-20) + 0.5 - zero) / inverse
		check(math.Float32frombits(math.Float32bits(tie)+r.Uint32N(17)-8), inverse, zero, hi)
		if x := math.Float32frombits(r.Uint32()); !math.IsNaN(float64(x)) {
			check(x, inverse, zero, hi)
		}
	}
	check(float32(math.Inf(1)), 1, 3, 255)
	check(float32(math.Inf(-1)), 1, 3, 255)
	require.Zero(t, ChannelCode(float32(math.NaN()), 1, 3, 255))
}
