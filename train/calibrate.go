package train

import (
	"context"
	"slices"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/runner"
)

// calibrationSamples is about how many a run calibrates on, if its model comes to it uncalibrated.
const calibrationSamples = 256

// calibrate gives scales to a model that has none, so that its start can be scored. A network whose batch norms
// are new gets them from its first step instead. Its channels are all alike, so it keeps one scale a tensor
// unless it was told otherwise.
func (r *run) calibrate(ctx context.Context) error {
	mustSplit := slices.ContainsFunc(r.graph.Nodes, func(n *graph.Node) bool { return n.Observer != nil && n.Observer.Split == graph.SplitAlways })
	if mustSplit || !r.untrained && r.unobserved() != nil {
		calibrated, err := convert.Calibrate(ctx, r.Graph(), r.calibrationBatches, convert.Calibration{CorrectBias: true, Threads: r.options.Threads})
		if err != nil {
			return err
		}
		return r.replace(calibrated)
	}
	for _, n := range r.graph.Nodes {
		if n.Observer != nil {
			n.Observer.Split = ""
		}
	}
	return nil
}

func (r *run) calibrationBatches(yield func([]convert.Input, error) bool) {
	f := newFeed(r.Trainer, r.feed.set, streamStatistics, r.Batch, Augmentation{})
	f.shuffle(0)
	size := f.share() // every rank calibrates on the same samples, and so alike
	runner.Calibration(f.set, f.order[:min((calibrationSamples-1)/size+1, f.set.Len()/size)*size], size)(yield)
}

// replace makes the trainer's graph a form of it that has other observers. Nodes that stay keep their
// identity and their tensors, which callers may hold.
func (t *Trainer) replace(g *graph.Graph) error {
	old := map[string]*graph.Node{}
	for _, n := range t.graph.Nodes {
		old[n.Name] = n
	}
	err := g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		kept := old[n.Name]
		if kept == nil || kept.Op != n.Op {
			return n, nil
		}
		if n.Value != nil && len(kept.Value.Floats) == len(n.Value.Floats) {
			copy(kept.Value.Floats, n.Value.Floats)
			n.Value = kept.Value
		}
		*kept = *n
		return kept, nil
	})
	if err != nil {
		return err
	}
	*t.graph = *g
	return t.start()
}
