package function

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMulAddRoundsOnce(t *testing.T) {
	exact := func(v float32) *big.Float { return big.NewFloat(float64(v)).SetPrec(600) }
	random, twice := rand.New(rand.NewPCG(1, 1)), 0
	for range 20_000 {
		// The product of two odd numbers of 12 and 13 bits is often midway between two floats.
		a, b := float32(random.IntN(1<<12)|1), float32(random.IntN(1<<13)|1)
		c := float32(math.Ldexp(random.NormFloat64(), -random.IntN(60)))
		sum := exact(a)
		want, _ := sum.Add(sum.Mul(sum, exact(b)), exact(c)).Float32()
		require.Equal(t, want, MulAdd32(a, b, c), "%v·%v + %v", a, b, c)
		if want != float32(math.FMA(float64(a), float64(b), float64(c))) {
			twice++
		}
	}
	require.Greater(t, twice, 100, "rounding twice must go wrong on these")
}
