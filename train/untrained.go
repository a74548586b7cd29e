package train

import (
	"errors"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/autograd"
)

// staleRatio is by how much the variance of a batch norm's median channel may differ from that of a batch.
const staleRatio = 10

// looksUntrained reports whether some batch norm has statistics that are new, or far from those of the data. Such a
// model has no answers to keep, and gives nonsense until its batch norms have been live for a while.
func (r *run) looksUntrained(held map[string]bool) (bool, error) {
	norms := slices.DeleteFunc(slices.Clone(r.graph.Nodes), func(n *graph.Node) bool { return !keepsStatistics(n) || n.Frozen || held[n.Name] })
	var running [][]float32
	for _, n := range norms {
		variances := n.Inputs[graph.SlotVariance].Value.Floats
		if slices.Min(variances) == 1 && slices.Max(variances) == 1 {
			return true, nil
		}
		running = append(running, slices.Clone(variances))
	}
	if len(norms) == 0 || r.feed.size < 2 {
		return false, nil
	}
	start := r.Graph().Clone()
	// A batch that fails says nothing here, and the run will meet it again.
	stale := false
	if r.group.Try(r.measureNorms(norms)) == nil {
		for i, n := range norms {
			for c, variance := range n.Inputs[graph.SlotVariance].Value.Floats {
				running[i][c] = (running[i][c] + n.Epsilon) / (variance + n.Epsilon)
			}
			slices.Sort(running[i])
			median := running[i][len(running[i])/2]
			stale = stale || median > staleRatio || median < 1.0/staleRatio
		}
	}
	return stale, errors.Join(r.group.Err(), r.adopt(start))
}

// measureNorms gives batch norms the statistics of one batch.
func (r *run) measureNorms(norms []*graph.Node) (err error) {
	defer catch(&err)
	for _, n := range norms {
		defer func(momentum float32) { n.Momentum = momentum }(n.Momentum)
		n.Momentum = 1
	}
	var batch data.Batch
	if err := newFeed(r.Trainer, r.feed.set, streamStatistics, r.Batch, Augmentation{}).load(&batch, 0); err != nil {
		return err
	}
	p, err := r.programFor(batch.Inputs, autograd.Training)
	if err != nil {
		return err
	}
	return p.forward(batch.Inputs, 0)
}
