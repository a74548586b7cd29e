package train

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
)

// Score is how well a model does on a set.
type Score struct {
	// Loss is the mean of the training loss.
	Loss float64 `json:"loss"`
	// Accuracy is the share of the Labels, over all outputs, whose class has the highest score. Balanced is the
	// mean of that share within each class, so that a rare class counts like any other. Both are zero without labels.
	Accuracy float64 `json:"accuracy"`
	Balanced float64 `json:"balanced_accuracy"`
	Labels   int     `json:"labels"`
}

// A set is scored in at least leastBlocks parts, if it has so many samples, and in at most mostBlocks.
const leastBlocks, mostBlocks = 16, 64

// measurement is a Score with what each block of the set adds to its Loss and to Balanced. How those vary shows its noise.
type measurement struct {
	Score
	Losses []float64 `json:"losses"`
	Rights []float64 `json:"rights"`
}

// Evaluate scores the model on every sample of a set, in batches of at most a size, as Forward runs it.
func (t *Trainer) Evaluate(ctx context.Context, set data.Set, batch int) (Score, error) {
	if batch < 1 {
		return Score{}, fmt.Errorf("a batch needs at least one sample, not %d", batch)
	}
	set, err := t.match(set)
	if err != nil {
		return Score{}, err
	}
	m, err := t.evaluate(ctx, nil, set, batch)
	return m.Score, err
}

// evaluate gives each rank of a group some of the batches.
func (t *Trainer) evaluate(ctx context.Context, group *ranks.Group, set data.Set, size int) (measurement, error) {
	batches := t.batchesOf(set, size)
	first, end := group.Share(len(batches))
	l := loadAhead(first, end, func(batch *data.Batch, number int) error { return batch.Gather(set, batches[number]) })
	defer l.stop()
	m, counts := measurement{Losses: make([]float64, min(len(batches), mostBlocks))}, labelCounts{}
	for number := first; number < end && ctx.Err() == nil; number++ {
		batch, err := l.next()
		if err != nil {
			return m, err
		}
		p, err := t.judge(batch, autograd.Evaluation)
		if err != nil {
			return m, err
		}
		m.Losses[number%mostBlocks] += p.loss * float64(batch.Len()) / float64(set.Len())
		counts.add(number%mostBlocks, p.heads)
	}
	group.Sum(m.Losses)
	m.Loss = total(m.Losses)
	counts.pooled(group).fill(&m)
	return m, interrupted(ctx, group)
}

// batchesOf deals the samples out, so that the batches of a sorted set are alike.
func (t *Trainer) batchesOf(set data.Set, size int) [][]int {
	if smaller := max(set.Len()/leastBlocks, 1); smaller < size && t.takesBatch(set, smaller) {
		size = smaller
	}
	full := set.Len() / size
	batches := make([][]int, (set.Len()-1)/size+1)
	for i := range set.Len() {
		number := full
		if i < full*size {
			number = i % full
		}
		batches[number] = append(batches[number], i)
	}
	return batches
}

// takesBatch reports whether the model gives a sample in a batch of this size what it gives it in any other.
func (t *Trainer) takesBatch(set data.Set, size int) bool {
	_, err := t.shapesFor(set, size)
	return err == nil && !slices.ContainsFunc(t.graph.Nodes, func(n *graph.Node) bool { return n.Normalizes() && !n.KeepsStatistics() })
}

func (t *Trainer) shapesFor(set data.Set, size int) (map[*graph.Node][]int, error) {
	inputs := map[string][]int{}
	for i, name := range t.inputs {
		inputs[name] = set.Fields()[i].BatchShape(size)
	}
	return t.graph.Fit(inputs)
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

// labelCounts holds the labels and the right answers of each block, output and class.
type labelCounts map[[3]int][2]float64

func (c labelCounts) add(block int, heads []head) {
	for output := range heads {
		h := &heads[output]
		table, seen := scores.Of(h.values, h.scored), map[int]*[2]float64{}
		for position, label := range h.truth.target {
			class := int(label)
			var right bool
			switch {
			case h.truth.labels && len(h.truth.target) == table.Positions() && label != Unlabeled:
				right = table.Best(position) == class
			case h.chosen.binary && len(h.truth.target) == len(h.values) && (label == 0 || label == 1):
				if right = h.kind.Yes(h.values[position]) == (label == 1); !scores.Alone(h.scored) {
					class += 2 * (position / table.Pixels % table.Classes)
				}
			default:
				continue
			}
			if seen[class] == nil {
				seen[class] = new(c[[3]int{block, output, class}])
			}
			if seen[class][0]++; right {
				seen[class][1]++
			}
		}
		for class, count := range seen {
			c[[3]int{block, output, class}] = *count
		}
	}
}

// pooled gives the counts of all ranks together.
func (c labelCounts) pooled(group *ranks.Group) labelCounts {
	var own []float64
	for key, count := range c {
		own = append(own, float64(key[0]), float64(key[1]), float64(key[2]), count[0], count[1])
	}
	all := labelCounts{}
	ranks.Gather(group, own, func(theirs []float64) {
		for entry := range slices.Chunk(theirs, 5) {
			key := [3]int{int(entry[0]), int(entry[1]), int(entry[2])}
			all[key] = [2]float64{all[key][0] + entry[3], all[key][1] + entry[4]}
		}
	})
	return all
}

// fill sets the accuracies of a measurement. It adds in one order, so that equal counts give equal bits.
func (c labelCounts) fill(m *measurement) {
	byClass, right := map[[2]int][2]float64{}, 0.0
	for key, count := range c {
		class := [2]int(key[1:])
		byClass[class] = [2]float64{byClass[class][0] + count[0], byClass[class][1] + count[1]}
		m.Labels, right = m.Labels+int(count[0]), right+count[1]
	}
	m.Accuracy, m.Rights = right/float64(max(m.Labels, 1)), make([]float64, len(m.Losses))
	for _, class := range slices.SortedFunc(maps.Keys(byClass), func(a, b [2]int) int { return slices.Compare(a[:], b[:]) }) {
		share := byClass[class][0] * float64(len(byClass))
		m.Balanced += byClass[class][1] / share
		for block := range m.Rights {
			m.Rights[block] += c[[3]int{block, class[0], class[1]}][1] / share
		}
	}
}
