package train

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
)

// Score holds a model's metrics on a set.
type Score struct {
	// Loss is the mean of the training loss.
	Loss float64 `json:"loss"`
	// Accuracy is the top-1 accuracy over the Labels of all outputs, and Balanced the mean recall of the classes. Both are
	// zero without labels.
	Accuracy float64 `json:"accuracy"`
	Balanced float64 `json:"balanced_accuracy"`
	Labels   int     `json:"labels"`
	// MAP is a detector's mean average precision. Boxes counts its ground truth: the labelled boxes, or else the
	// teacher's.
	MAP   float64 `json:"map,omitempty"`
	Boxes int     `json:"boxes,omitempty"`
}

// A set is scored in minBlocks to maxBlocks blocks, or fewer if it has fewer samples.
const minBlocks, maxBlocks = 16, 64

// measurement is a Score with each block's contribution to Loss and to Balanced or MAP. Their variance estimates its noise.
type measurement struct {
	Score
	Losses     []float64 `json:"losses"`
	Accuracies []float64 `json:"rights"`
}

// Evaluate scores the model on every sample of a set, in batches of at most that size. Like Forward, it changes no state.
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
	m, counts := measurement{Losses: make([]float64, min(len(batches), maxBlocks))}, blockCounts{}
	var scenes blockScenes
	for number := first; number < end && ctx.Err() == nil; number++ {
		batch, err := l.next()
		if err != nil {
			return m, err
		}
		p, err := t.forwardLoss(batch, autograd.Evaluation)
		if err != nil {
			return m, err
		}
		m.Losses[number%maxBlocks] += p.loss * float64(batch.Len()) / float64(set.Len())
		counts.addBatch(number%maxBlocks, p.heads)
		if err := scenes.addBatch(number%maxBlocks, p, batch); err != nil {
			return m, err
		}
	}
	group.Sum(m.Losses)
	m.Loss = total(m.Losses)
	err := counts.fill(&m, group)
	if err == nil && t.detector.layout != nil {
		err = scenes.fill(&m, group)
	}
	return m, cmp.Or(err, interrupted(ctx, group))
}

// batchesOf assigns the samples round-robin, so that the batches of a sorted set have the same mix of classes.
func (t *Trainer) batchesOf(set data.Set, size int) [][]int {
	if smaller := max(set.Len()/minBlocks, 1); smaller < size && t.takesBatch(set, smaller) {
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

// takesBatch reports whether the model runs at this batch size, and its outputs do not depend on the batch.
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

// forwardLoss runs a batch forward, and gives the program that holds its outputs and loss.
func (t *Trainer) forwardLoss(batch *data.Batch, mode autograd.Mode) (*program, error) {
	p, err := t.boundProgram(batch, mode)
	if err != nil {
		return nil, err
	}
	if err := p.forward(batch.Inputs, 0); err != nil {
		return nil, err
	}
	return p, p.blame(p.sumLosses())
}

// blockCounts holds the labels and the correct predictions of each block, output and class.
type blockCounts map[[3]int][2]float64

func (c blockCounts) add(key [3]int, labels, correct float64) {
	c[key] = [2]float64{c[key][0] + labels, c[key][1] + correct}
}

// addBatch scores the outputs whose targets are class labels, or that have a binary loss.
func (c blockCounts) addBatch(block int, heads []head) {
	for output := range heads {
		h := &heads[output]
		if h.supervised.target == nil || !h.supervised.labels && !h.cachedLoss.binary {
			continue
		}
		scorer := eval.Scorer{Kind: h.kind, Binary: h.cachedLoss.binary, CountsOnly: true}
		scorer.Add(data.Array{Shape: h.shape, Floats: h.values}, data.Array{Shape: h.supervised.shape, Floats: h.supervised.target})
		for class, count := range scorer.Classes {
			if count.Labels > 0 {
				c.add([3]int{block, output, class}, float64(count.Labels), float64(count.Correct))
			}
		}
	}
}

// fill sets the accuracies of a measurement from the counts of all ranks. It divides and adds in one order, so that equal
// counts give equal bits.
func (c blockCounts) fill(m *measurement, group *ranks.Group) error {
	byRank, err := gatherAll(group, c)
	all, byClass, right := blockCounts{}, map[[2]int][2]float64{}, 0.0
	for _, counts := range byRank {
		for key, count := range counts {
			all.add(key, count[0], count[1])
			class := [2]int(key[1:])
			byClass[class] = [2]float64{byClass[class][0] + count[0], byClass[class][1] + count[1]}
			m.Labels, right = m.Labels+int(count[0]), right+count[1]
		}
	}
	m.Accuracy, m.Accuracies = right/float64(max(m.Labels, 1)), make([]float64, len(m.Losses))
	for _, class := range slices.SortedFunc(maps.Keys(byClass), func(a, b [2]int) int { return slices.Compare(a[:], b[:]) }) {
		share := byClass[class][0] * float64(len(byClass))
		m.Balanced += byClass[class][1] / share
		for block := range m.Accuracies {
			m.Accuracies[block] += all[[3]int{block, class[0], class[1]}][1] / share
		}
	}
	return err
}
