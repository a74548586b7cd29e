package convert

import (
	"slices"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
)

// Calibration holds its first batches, until they have maxHeld samples or would take heldBytes on their way through the model.
const maxHeld, heldBytes = 1024, 768 << 20

// heldSamples are those to which the layers are refitted.
type heldSamples struct {
	batches []autograd.Batch
	samples int
	bytes   int64
}

// add copies a batch if there is room, and otherwise does nothing, as on nil.
func (h *heldSamples) add(g *graph.Graph, ports []engine.Port, inputs []engine.Tensor) error {
	if h == nil || h.samples >= maxHeld || h.bytes > heldBytes {
		return nil
	}
	var b autograd.Batch
	given, samples := map[string][]int{}, 1
	for i, in := range g.Inputs() {
		if err := memory.Check("a sample that is held", 4*int64(graph.Elements(inputs[i].Shape))); err != nil {
			return err
		}
		given[in.Name], b.Shapes, b.Values = inputs[i].Shape, append(b.Shapes, slices.Clone(inputs[i].Shape)), append(b.Values, inputs[i].AppendValues(nil, ports[i].Codes))
		if h.bytes += 4 * int64(len(b.Values[i])); in.Axis < len(b.Shapes[i]) {
			samples = b.Shapes[i][in.Axis]
		}
	}
	shapes, err := g.Shapes(given)
	// A value is a float in one model and a code in the other.
	if h.bytes += 5 * mostAlive(g, shapes); h.bytes <= heldBytes || h.batches == nil {
		h.batches, h.samples = append(h.batches, b), h.samples+samples
	}
	return err
}

// mostAlive gives the most elements that are still needed when a layer is about to run.
func mostAlive(g *graph.Graph, shapes map[*graph.Node][]int) (most int64) {
	alive, seen := int64(0), map[*graph.Node]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		if seen[n] {
			alive -= int64(graph.Elements(shapes[n]))
		}
		for _, x := range n.Activations() {
			if !seen[x] && x.Op != graph.Param {
				alive, seen[x] = alive+int64(graph.Elements(shapes[x])), true
			}
		}
		if n.Op.Weighted() {
			most = max(most, alive)
		}
	}
	return most
}

// replay yields the batches again.
func (h *heldSamples) replay(g *graph.Graph) Batches {
	return func(yield func([]Input, error) bool) {
		for _, b := range h.batches {
			var inputs []Input
			for i, in := range g.Inputs() {
				inputs = append(inputs, Input{in.Name, b.Shapes[i], b.Values[i]})
			}
			if !yield(inputs, nil) {
				return
			}
		}
	}
}
