package dsp

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/testkit"
)

func TestTurnAndLogAgreeWithPackageMath(t *testing.T) {
	for x := -3.0; x < 3; x += 0.0137 {
		cos, sin := Turn(x)
		require.InDelta(t, math.Cos(2*math.Pi*x), cos, 1e-14)
		require.InDelta(t, math.Sin(2*math.Pi*x), sin, 1e-14)
		require.InDelta(t, 20*x, Log(math.Exp(20*x)), 1e-13)
	}
}

func TestPowerIsThatOfTheDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, length := range []int{2, 3, 8, 35, 97, 400, 512} {
		signal, want, got := make([]float64, length), make([]float64, length/2+1), make([]float64, length/2+1)
		for i := range signal {
			signal[i] = random.NormFloat64()
		}
		for k := range want {
			var sum complex128
			for i, v := range signal {
				sum += cmplx.Rect(v, -2*math.Pi*float64(i*k)/float64(length))
			}
			want[k] = real(sum * cmplx.Conj(sum))
		}
		NewFFT(length).Power(got, signal)
		testkit.Close(t, want, got, 1e-8, length)
	}
}
