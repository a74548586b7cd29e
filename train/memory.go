package train

import (
	"fmt"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
)

// ErrMemory means that work was refused because it would not fit in memory. It is infer.ErrMemory.
var ErrMemory = memory.ErrMemory

// checkMemory refuses a batch before the first step, with one that would fit. The arena checks again as it grows.
func (r *run) checkMemory() error {
	shapes, err := r.shapesFor(r.feed.set, r.feed.share())
	if err != nil {
		return err
	}
	var fixed, batch int64
	inputs := map[string][]int{}
	for _, n := range r.graph.Nodes {
		switch size := int64(graph.Elements(shapes[n])); {
		case n.Op == graph.Input: // two batches, and that of the trial
			batch, inputs[n.Name] = batch+12*size, shapes[n]
		case n.Op == graph.Param && n.Trainable: // gradients, moments, units, packed weights and copies
			fixed += 32 * size
		case n.Op == graph.Param:
			fixed += 16 * size
		}
	}
	plan, err := r.model.Plan(inputs, autograd.Training, r.hinted()...)
	if err != nil {
		return err
	}
	for _, out := range plan.Outputs { // each with its gradient and its target, in training and in validation
		batch += 24 * int64(out.Size())
	}
	batch += plan.Footprint() * 21 / 20 // for the kernels' own buffers
	need := fixed + batch - r.model.ArenaBytes()
	room := memory.Find(need)
	if need <= room.Bytes {
		return nil
	}
	advice := "use smaller inputs or a smaller model, or allow more memory"
	if fits := int(0.8 * float64(room.Bytes-need+batch) / float64(batch) * float64(r.feed.share())); fits > 0 && r.fixedBatch == 0 {
		advice = fmt.Sprintf("lower the batch to %d, and accumulate more batches to keep the size of a step", fits*r.group.Size())
	}
	return room.Refuse(fmt.Sprintf("training on a batch of %d", r.feed.size), need, advice)
}
