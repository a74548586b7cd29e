package qat

import (
	"errors"
	"iter"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
)

const (
	// The default batch is as large as keeps all the values of a model to about batchElements, so
	// that volumes go one at a time.
	maxBatch      = 64
	batchElements = 16 << 20
)

// match lines a set up with a model, and gives the size of batch in which to run it, if size is 0.
func match(set data.Set, g *graph.Graph, size int) (data.Set, int, error) {
	if set == nil {
		return nil, 0, errNoData
	}
	set, err := data.Match(set, g)
	switch {
	case err != nil:
		return nil, 0, err
	case set.Len() == 0:
		return nil, 0, errors.New("the data set is empty")
	case size == 0:
		size = defaultBatch(set, g)
	}
	return set, size, nil
}

func defaultBatch(set data.Set, g *graph.Graph) int {
	inputs, shapes := g.Inputs(), map[string][]int{}
	for i, in := range inputs {
		shapes[in.Name] = slices.Concat([]int{maxBatch}, set.Fields()[i].Shape)
	}
	all, err := g.Shapes(shapes)
	if err != nil { // as when the batch size is written into a reshape
		return slices.Concat(inputs[0].Dims, []int{1})[0]
	}
	elements := int64(1)
	for n, shape := range all {
		if len(shape) > 0 && shape[0] == maxBatch && n.Op != graph.Param {
			elements += int64(graph.Elements(shape[1:]))
		}
	}
	return int(min(max(batchElements/elements, 1), maxBatch))
}

// batches yields the samples at indices, in one batch that it reuses.
func batches(set data.Set, indices []int, size int) iter.Seq2[*data.Batch, error] {
	return func(yield func(*data.Batch, error) bool) {
		var batch data.Batch
		for chunk := range slices.Chunk(indices, size) {
			if !yield(&batch, batch.Gather(set, chunk)) {
				return
			}
		}
	}
}

func everySample(set data.Set) []int {
	indices := make([]int, set.Len())
	for i := range indices {
		indices[i] = i
	}
	return indices
}
