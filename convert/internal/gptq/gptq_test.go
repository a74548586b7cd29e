package gptq

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
)

func noise(random *rand.Rand, count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

// The layers have so few positions that all are taken.
func TestMomentsAreThoseOfAPlainLoop(t *testing.T) {
	const samples, channels, length = 5, 4, 7
	x := noise(rand.New(rand.NewPCG(1, 2)), samples*channels*length)
	for i := range x {
		x[i] += 3
	}
	window := &graph.Window{Size: []int{3}, Stride: []int{2}, Before: []int{1}, After: []int{1}}
	for op, positions := range map[graph.Op]int{graph.Conv: 4, graph.ConvTranspose: 13} {
		c := NewCovariance(&graph.Node{Op: op, Attrs: graph.Attrs{Window: window, Groups: 2}}, 6, 4)
		require.NoError(t, c.Add(x[:2*channels*length], 2, channels, length))
		require.NoError(t, c.Add(x[2*channels*length:], samples-2, channels, length))
		input := func(sample, position, feature int) float64 {
			for at := range length {
				if tap := feature % 3; op == graph.Conv && at == 2*position+tap-1 || op == graph.ConvTranspose && position == 2*at+tap-1 {
					return float64(x[(sample*channels+feature/3)*length+at])
				}
			}
			return 0
		}
		for pair := range 4 * 3 * 3 {
			block, i, j := pair/9, pair/3%3, pair%3
			var product, first, second float64
			for k := range samples * positions {
				a, b := input(k/positions, k%positions, 3*block+i), input(k/positions, k%positions, 3*block+j)
				product, first, second = product+a*b, first+a, second+b
			}
			count := float64(samples * positions)
			require.InDelta(t, product/count, c.moment(block, i, j, false), 1e-4, op)
			require.InDelta(t, product/count-first*second/count/count, c.moment(block, i, j, true), 1e-4, op)
		}
	}
}

func TestErrorsCancelWhereInputsAreCorrelated(t *testing.T) {
	const samples, inputs, step = 2000, 24, 0.5
	random := rand.New(rand.NewPCG(3, 4))
	x, common := noise(random, samples*inputs), noise(random, samples*2)
	for i := range x {
		x[i] = x[i]/10 + common[i/inputs*2+i%2]
	}
	c := NewCovariance(&graph.Node{Op: graph.Linear}, inputs, inputs)
	require.NoError(t, c.Add(x, samples, inputs))
	rounder, err := c.Rounder(0, slices.Repeat([]float32{1}, inputs), false)
	require.NoError(t, err)
	squaredError := func(weights, goals []float32) (sum float64) {
		for sample := range slices.Chunk(x, inputs) {
			var off float64
			for i, goal := range goals {
				off += (math.RoundToEven(float64(goal)/step)*step - float64(weights[i])) * float64(sample[i])
			}
			sum += off * off / samples
		}
		return sum
	}
	var nearest, chosen float64
	for range 20 {
		weights, goals := noise(random, inputs), make([]float32, inputs)
		require.GreaterOrEqual(t, rounder.Round(goals, weights, step, -127, 127), squaredError(weights, goals), "the cost counts the damping too")
		nearest, chosen = nearest+squaredError(weights, weights), chosen+squaredError(weights, goals)
	}
	require.Less(t, chosen, nearest/5)
}
