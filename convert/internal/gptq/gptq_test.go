package gptq

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/testkit"
)

func noise(random *rand.Rand, count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

// filled gives a layer that has every position of its input.
func filled(t *testing.T, conv kernels.Conv, weights, shares, exact, rounded []float32, spatial []int, count int) *Layer {
	isa, err := kernels.DefaultISA()
	require.NoError(t, err)
	l, err := New(conv, weights, shares, count, isa, kernels.NewTeam(2))
	require.NoError(t, err)
	positions := make([]int, count)
	for i := range positions {
		positions[i] = i
	}
	require.NoError(t, l.Add(exact, rounded, spatial, positions, slices.Repeat([]float32{1}, count)))
	return l
}

func rounded(t *testing.T, l *Layer, step float32, centered bool) *Result {
	grid := Grid{Steps: slices.Repeat([]float32{step}, l.conv.Out), Lowest: -127, Limit: 127, Stretches: func(int) []float32 { return []float32{1} }}
	result, err := l.Round(t.Context(), grid, centered)
	require.NoError(t, err)
	return result
}

// squaredError is that of one output, less a shift.
func squaredError(want, exact, got, rounded []float32, shift float32) (sum float64) {
	for first := 0; first < len(exact); first += len(want) {
		off := -shift
		for i := range want {
			off += got[i]*rounded[first+i] - want[i]*exact[first+i]
		}
		sum += float64(off*off) / float64(len(exact)/len(want))
	}
	return sum
}

func TestPatchesAreThoseOfAPlainLoop(t *testing.T) {
	const samples, channels, length = 5, 4, 7
	random, shares := rand.New(rand.NewPCG(1, 2)), []float32{1, 0.5, 0.25, 1}
	exact, z, weights := noise(random, samples*length*channels), noise(random, samples*length*channels), noise(random, 2*6)
	window := graph.Window{Size: []int{3}, Stride: []int{2}, Before: []int{1}, After: []int{1}}
	for transposed, positions := range map[bool]int{false: 4, true: 13} {
		l := filled(t, kernels.Conv{Window: window, In: channels, Out: 2, Groups: 2, Transposed: transposed}, weights, shares, exact, z, []int{length}, samples*positions)
		for row := range samples * positions {
			input := func(x []float32, feature int) float32 {
				for at := range length {
					if tap, position := feature%3, row%positions; !transposed && at == 2*position+tap-1 || transposed && position == 2*at+tap-1 {
						return x[(row/positions*length+at)*channels+feature/3]
					}
				}
				return 0
			}
			var lacks [2]float32
			for feature, w := range weights {
				require.Equal(t, input(z, feature)/shares[feature/3], l.blocks[0][row*12+feature])
				lacks[feature/6] += w * (input(exact, feature) - input(z, feature))
			}
			testkit.Close(t, lacks[:], l.residual[2*row:][:2], 1e-4)
		}
	}
}

func TestErrorsCancelWhereInputsAreCorrelatedAlsoAcrossBlocks(t *testing.T) {
	const samples, step = 3000, 0.5
	for _, inputs := range []int{24, maxBlock + 25} {
		random := rand.New(rand.NewPCG(3, 4))
		x, common, weights := noise(random, samples*inputs), noise(random, samples*2), noise(random, 8*inputs)
		for i := range x {
			x[i] = x[i]/10 + common[i/inputs*2+i%inputs%2]
		}
		result := rounded(t, filled(t, kernels.Conv{In: inputs, Out: 8, Groups: 1}, weights, nil, x, x, nil, samples), step, false)
		var plain, chosen float64
		for c := range 8 {
			own, nearest := weights[c*inputs:][:inputs], make([]float32, inputs)
			for i, w := range own {
				nearest[i] = float32(math.RoundToEven(float64(w)/step) * step)
				require.Zero(t, math.Mod(float64(result.Weights[c*inputs+i]), step))
			}
			plain, chosen = plain+squaredError(own, x, nearest, x, 0), chosen+squaredError(own, x, result.Weights[c*inputs:][:inputs], x, 0)
		}
		require.Less(t, chosen, plain/5, inputs)
	}
}

func TestALayerUndoesTheErrorsBeforeIt(t *testing.T) {
	const samples = 2000
	for _, inputs := range []int{16, maxBlock + 2} {
		random := rand.New(rand.NewPCG(5, 6))
		x, weights := noise(random, samples*inputs), noise(random, inputs)
		z := slices.Clone(x)
		for i := range z { // earlier layers have shrunk and shifted it
			z[i] = 0.8*x[i] + 0.3
		}
		result := rounded(t, filled(t, kernels.Conv{In: inputs, Out: 1, Groups: 1}, weights, nil, x, z, nil, samples), 0.05, true)
		gain := map[bool]float64{true: 100, false: 5}[inputs == 16] // few samples an input are trusted less
		require.Less(t, squaredError(weights, x, result.Weights, z, result.Shifts[0]), 0.04*float64(inputs)/gain, inputs)
	}
}

func TestInputsThatNeverVaryLeaveTheNearestCodes(t *testing.T) {
	x := slices.Repeat([]float32{0, 0.1, 7}, 50)
	result := rounded(t, filled(t, kernels.Conv{In: 3, Out: 1, Groups: 1}, []float32{1.2, -0.7, 0.4}, nil, x, x, nil, 50), 1, true)
	require.Equal(t, []float32{1, -1, 0}, result.Weights)
	require.InDelta(t, -0.3*0.1-0.4*7, result.Shifts[0], 1e-5)
}
