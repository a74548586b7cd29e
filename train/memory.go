package train

import (
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/train/internal/memory"
)

// ErrMemory is the cause of a run that was refused because its batch would not fit.
var ErrMemory = errors.New("the batch is too large for the memory")

// checkMemory is needed because Go cannot recover from an allocation that fails.
func (r *run) checkMemory(shapes map[*graph.Node][]int) error {
	var fixed, batch, largest, read, layers float64
	for _, n := range r.graph.Nodes {
		size := float64(graph.Elements(shapes[n]))
		if n.Op.Weighted() {
			read, layers = read+float64(graph.Elements(shapes[n.Inputs[graph.SlotX]])), layers+1
		}
		switch {
		case n.Op == graph.Param: // gradients, moments, units, packed weights and copies
			fixed += 32 * size
		case n.Op == graph.Input: // two batches, and one in the kernels' order
			batch += 12 * size
		case n.Op == graph.Observe:
		case r.model.Lowering.Grid(n) != nil: // codes, and 16 bits for the backward pass
			batch, largest = batch+3*size, max(largest, size)
		case n.Op.Weighted() || r.graph.Stage == graph.Float:
			batch, largest = batch+6*size, max(largest, size)
		default: // floats between quantized layers keep their operands as floats too
			batch, largest = batch+12*size, max(largest, size)
		}
	}
	if batch += 12 * largest; r.teacher != nil {
		batch += 12 * largest
	}
	if r.teacher != nil && !r.labelled() { // each hint of both models, and its gradient
		batch += 24 * read * hintedLayers / max(layers, hintedLayers)
	}
	batch *= 1.2 // for gaps, and the kernels' own buffers
	free := float64(memory.Available()) / float64(ranks.Neighbours())
	if fixed+batch <= free {
		return nil
	}
	return fmt.Errorf("%w: %d samples need about %.1f GB, and %.1f GB are free, which would hold about %d", ErrMemory,
		r.feed.share(), (fixed+batch)/1e9, free/1e9, int(max(free-fixed, 0)/batch*float64(r.feed.share())*0.8))
}
