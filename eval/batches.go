package eval

import (
	"errors"
	"iter"
	"slices"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
)

const (
	// The default batch is the largest that keeps a model's activations within about batchElements,
	// so that 3D volumes run one at a time.
	maxBatch      = 64
	batchElements = 16 << 20
)

// Match pairs the fields of a set with a model's inputs and outputs. It also gives the batch size: size, or a default for 0.
func Match(set data.Set, g *graph.Graph, size int) (data.Set, int, error) {
	if set == nil {
		return nil, 0, errors.New("the data set is nil")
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
		shapes[in.Name] = set.Fields()[i].BatchShape(maxBatch)
	}
	all, err := g.Shapes(shapes)
	if err != nil { // as when the batch size is written into a reshape
		return slices.Concat(inputs[0].Dims, []int{1})[inputs[0].Axis]
	}
	elements, constant := int64(1), map[*graph.Node]bool{}
	for _, n := range g.Nodes {
		constant[n] = n.Op != graph.Input && !slices.ContainsFunc(n.Activations(), func(x *graph.Node) bool { return !constant[x] })
	}
	for n, shape := range all {
		if !constant[n] {
			elements += int64(graph.Elements(shape) / maxBatch)
		}
	}
	return int(min(max(batchElements/elements, 1), maxBatch))
}

// Batches yields the samples at indices, in one batch that it reuses.
func Batches(set data.Set, indices []int, size int) iter.Seq2[*data.Batch, error] {
	return func(yield func(*data.Batch, error) bool) {
		var batch data.Batch
		for chunk := range slices.Chunk(indices, size) {
			if !yield(&batch, batch.Gather(set, chunk)) {
				return
			}
		}
	}
}

// Indices gives 0, 1, ... up to n − 1.
func Indices(n int) []int { return Spread(n, n) }

// Spread gives up to count evenly spaced indices below length.
func Spread(count, length int) []int {
	indices := make([]int, min(count, length))
	for i := range indices {
		indices[i] = int(int64(i) * int64(length) / int64(len(indices)))
	}
	return indices
}

// Calibration gives Batches as convert.Calibrate takes them.
func Calibration(set data.Set, indices []int, size int) convert.Batches {
	return func(yield func([]convert.Input, error) bool) {
		for batch, err := range Batches(set, indices, size) {
			var inputs []convert.Input
			for _, a := range batch.Inputs {
				inputs = append(inputs, convert.Input{Name: a.Name, Shape: a.Shape, Floats: a.Floats})
			}
			if !yield(inputs, err) {
				return
			}
		}
	}
}

// StorePreprocessing saves the preprocessing settings of a matched set in a model, so that inference can repeat them.
func StorePreprocessing(g *graph.Graph, set data.Set) error {
	for _, f := range set.Fields() {
		if f.Settings != nil && !f.Target && len(g.Inputs()) == 1 {
			return f.Settings.Store(g)
		}
	}
	return nil
}

// Describe stores in a model the preprocessing of a matched set, and its class names if they fit. Call it before
// calibration, since they count toward a size budget.
func Describe(g *graph.Graph, set data.Set) error {
	if names, err := Classes(set, g); err == nil {
		preprocess.SetClasses(g, names)
	}
	return StorePreprocessing(g, set)
}

// CloneArrays copies arrays of floats whose memory the next batch or run will reuse.
func CloneArrays(arrays []data.Array) (kept []data.Array) {
	for _, a := range arrays {
		kept = append(kept, data.Array{Name: a.Name, Shape: slices.Clone(a.Shape), Floats: slices.Clone(a.Floats), Integer: a.Integer})
	}
	return kept
}
