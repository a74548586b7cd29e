package train

import (
	"context"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/internal/autograd"
	"github.com/qatkit/qatkit/internal/ranks"
	"github.com/qatkit/qatkit/internal/runner"
	"github.com/qatkit/qatkit/internal/scores"
)

// Score is how well a model does on a set.
type Score struct {
	// Loss is the mean of the training loss.
	Loss float64 `json:"loss"`
	// Accuracy is the share of the Labels, over all outputs, whose class has the highest score. It
	// is zero if there are none.
	Accuracy float64 `json:"accuracy"`
	Labels   int     `json:"labels"`
}

// Evaluate scores the model on every sample of a set, in batches of a size, as Forward runs it.
func (t *Trainer) Evaluate(ctx context.Context, set data.Set, batch int) (Score, error) {
	if batch < 1 {
		return Score{}, fmt.Errorf("a batch needs at least one sample, not %d", batch)
	}
	set, err := t.match(set)
	if err != nil {
		return Score{}, err
	}
	return t.evaluate(ctx, nil, set, batch)
}

// evaluate gives each rank of a group some of the batches.
func (t *Trainer) evaluate(ctx context.Context, group *ranks.Group, set data.Set, size int) (Score, error) {
	batches := slices.Collect(slices.Chunk(runner.Count(set.Len()), size))
	first, end := group.Share(len(batches))
	batches = batches[first:end]
	l := loadAhead(0, len(batches), func(batch *data.Batch, number int) error { return batch.Gather(set, batches[number]) })
	defer l.stop()
	var sums Score
	for range batches {
		if ctx.Err() != nil {
			break
		}
		batch, err := l.next()
		if err != nil {
			return Score{}, err
		}
		if err := t.score(&sums, batch); err != nil {
			return Score{}, err
		}
	}
	all := []float64{sums.Loss, sums.Accuracy, float64(sums.Labels)}
	group.Sum(all)
	if err := interrupted(ctx, group); err != nil {
		return Score{}, err
	}
	return Score{all[0] / float64(set.Len()), all[1] / max(all[2], 1), int(all[2])}, nil
}

// judge gives the program that has the outputs and the loss of a batch.
func (t *Trainer) judge(batch *data.Batch, mode autograd.Mode) (*program, error) {
	p, err := t.programFor(batch.Inputs, mode)
	if err != nil {
		return nil, err
	}
	if err := p.bind(batch); err != nil {
		return nil, err
	}
	if err := p.forward(batch.Inputs, 0); err != nil {
		return nil, err
	}
	return p, p.blame(p.sumLosses())
}

// score adds the losses of a batch's samples and its correct labels to sums.
func (t *Trainer) score(sums *Score, batch *data.Batch) error {
	p, err := t.judge(batch, autograd.Evaluation)
	if err != nil {
		return err
	}
	sums.Loss += p.loss * float64(batch.Len())
	for i := range p.heads {
		h := &p.heads[i]
		table := scores.Of(h.values, h.scored)
		for position, label := range h.truth.target {
			var right bool
			switch {
			case h.truth.labels && len(h.truth.target) == table.Positions() && label != Unlabeled:
				right = table.Best(position) == int(label)
			case h.chosen.binary && len(h.truth.target) == len(h.values) && (label == 0 || label == 1):
				right = h.kind.Yes(h.values[position]) == (label == 1)
			default:
				continue
			}
			if sums.Labels++; right {
				sums.Accuracy++
			}
		}
	}
	return nil
}
