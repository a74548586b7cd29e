package train

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// leastUnit keeps the weights of a small input channel from standing still.
const leastUnit = 0.1

// measureUnits scales each parameter's learning rate in Adam by the magnitude of its channel. Once batch norms are folded,
// channels differ a hundredfold, and a step that the large ones need would wipe out the small.
func (t *Trainer) measureUnits() {
	mean := t.meanWeight()
	if t.options.Optimizer.Kind == kindSGD || mean == 0 {
		return
	}
	for i, p := range t.params {
		sizes := typicalSizes(p.Node.Value)
		for j, size := range sizes {
			if sizes[j] = size / float32(mean); !(sizes[j] > 0 && sizes[j] <= math.MaxFloat32) {
				sizes[j] = 1
			}
		}
		t.solver.slots[i].units = p.Reordered(sizes)
	}
}

// typicalSizes gives, for a weight, the mean magnitude in its output channel, times how much its input channel's
// tends to exceed that. For any other value it gives its own magnitude, or the median if that is more.
func typicalSizes(t *graph.Tensor) []float32 {
	sizes := make([]float32, len(t.Floats))
	for i, v := range t.Floats {
		sizes[i] = max(v, -v)
	}
	if len(t.Shape) < 2 || slices.Max(t.Shape) == len(sizes) && t.Shape[0] > 1 {
		median := slices.Sorted(slices.Values(sizes))[len(sizes)/2]
		for i, size := range sizes {
			sizes[i] = max(size, median)
		}
		return sizes
	}
	fanIn, taps := len(sizes)/t.Shape[0], graph.Elements(t.Shape[2:])
	rows, columns := make([]float64, t.Shape[0]), make([]float64, t.Shape[1])
	for i, size := range sizes {
		rows[i/fanIn] += float64(size) / float64(fanIn)
	}
	for i, size := range sizes {
		if row := rows[i/fanIn]; row > 0 {
			columns[i%fanIn/taps] += float64(size) / row / float64(len(rows)*taps)
		}
	}
	for i := range sizes {
		sizes[i] = float32(rows[i/fanIn] * max(columns[i%fanIn/taps], leastUnit))
	}
	return sizes
}
