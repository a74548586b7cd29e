package convert

import (
	"math"
	"math/rand/v2"
)

// evenShare of a layer's attention goes to all positions alike, since the samples show only some of what will matter.
const evenShare = 0.2

// picker chooses about count of a layer's output positions, the more important ones more often.
type picker struct {
	count int
	// weights says how much each position of each batch counts. Their mean is 1.
	weights [][]float32
	// rate is the probability of a position of weight 1.
	rate   float64
	random *rand.Rand
}

// newPicker weighs by the root of the importance. The importance itself would leave too few positions that count.
func newPicker(importance [][]float32, count int) *picker {
	p := &picker{random: rand.New(rand.NewPCG(1, 0))}
	sum, positions := 0.0, 0
	for _, batch := range importance {
		roots := make([]float32, len(batch))
		for i, square := range batch {
			roots[i] = float32(math.Sqrt(float64(square)))
			sum += float64(roots[i])
		}
		p.weights, positions = append(p.weights, roots), positions+len(roots)
	}
	for _, roots := range p.weights {
		for i, root := range roots {
			if roots[i] = 1; sum > 0 && sum <= math.MaxFloat64 {
				roots[i] = float32(evenShare + (1-evenShare)*float64(root)/sum*float64(positions))
			}
		}
	}
	p.count, p.rate = min(count, positions), float64(count)/float64(positions)
	return p
}

// pick gives some positions of a batch, and how much each counts now that others are left out.
func (p *picker) pick(batch int) (positions []int, weights []float32) {
	for i, weight := range p.weights[batch] {
		if chance := min(float64(weight)*p.rate, 1); p.random.Float64() < chance {
			positions, weights = append(positions, i), append(weights, weight/float32(chance))
		}
	}
	return positions, weights
}
