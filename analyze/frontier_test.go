package analyze

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func randomLayers(random *rand.Rand, count, largest int) (layers []Layer) {
	for range count {
		layer := Layer{Weights: 8 * (1 + random.IntN(largest)), LeastBits: 2 + random.IntN(5)/4}
		for _, bits := range widths {
			layer.Trials = append(layer.Trials, Trial{bits, int64(layer.Weights * bits / 8), (1 + random.Float64()) * float64(8-bits) / float64(int(1)<<bits)})
		}
		layers = append(layers, layer)
	}
	return layers
}

// leastNoise tries every mixture.
func leastNoise(layers []Layer, bytes int64) float64 {
	if bytes < 0 {
		return math.Inf(1)
	}
	if len(layers) == 0 {
		return 0
	}
	least := math.Inf(1)
	for _, t := range layers[0].Trials {
		if t.Bits >= layers[0].LeastBits {
			least = min(least, t.Error*t.Error+leastNoise(layers[1:], bytes-t.Bytes))
		}
	}
	return least
}

func TestFrontierAgreesWithTryingEverything(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		layers := randomLayers(random, 5, 9)
		s := study{frontier: frontier(layers, 10)}
		require.True(t, math.IsInf(leastNoise(layers, s.frontier[0].bytes-11), 1))
		for bytes := s.frontier[0].bytes; bytes < 400; bytes++ {
			best, noise := s.frontier[s.within(bytes)-1], 0.0
			for i, bits := range best.widths() {
				noise += math.Pow(layers[i].Trials[slices.Index(widths, bits)].Error, 2)
			}
			require.InDelta(t, leastNoise(layers, bytes-10), noise, 1e-9)
			require.Equal(t, best.bytes, 10+weightBytes(layers, best.widths()))
		}
	}
}

func TestLuckyTrialsDoNotEndTheFrontier(t *testing.T) {
	best := frontier([]Layer{{Trials: []Trial{{2, 2, 0.09}, {3, 3, 0.11}, {4, 4, 0.1}, {8, 8, 0.1}}}}, 0)
	require.Len(t, best, 4)
}

func TestFrontierOfADeepModelIsBoundedAndKeepsItsEnds(t *testing.T) {
	layers := randomLayers(rand.New(rand.NewPCG(1, 2)), 150, 100_000)
	best := frontier(layers, 0)
	require.Len(t, best, maxFrontier)
	for i, layer := range layers {
		require.Equal(t, layer.LeastBits, best[0].widths()[i])
		require.Equal(t, 8, best[maxFrontier-1].widths()[i])
	}
}
