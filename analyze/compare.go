package analyze

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
)

const (
	maxCompareBatch = 64
	// compareElements bounds the reference's values for one batch, which are all held at once.
	compareElements = 16 << 20
)

// CompareOptions says how Compare goes over the data.
type CompareOptions struct {
	// Batch is the number of samples run at once. If it is 0, as many are as fit in about 64 MB.
	Batch int
	// Threads is one per processor if it is not positive.
	Threads int
	// Progress, unless nil, is told after each batch how many samples have been seen.
	Progress func(samples int)
}

// Comparison is how far a model is from its reference.
type Comparison struct {
	Samples int `json:"samples"`
	// Layers holds the values that have the same name and shape in both models, in the order in which
	// the second computes them. An error is that of the layer and of all before it.
	Layers  []LayerDifference  `json:"layers"`
	Outputs []OutputDifference `json:"outputs"`
}

// LayerDifference is how far the results of one layer are apart.
type LayerDifference struct {
	Name string `json:"name"`
	// Kind is the operation in the second model.
	Kind string `json:"operation"`
	Difference
	// Clipped is the share of one model's values that are beyond the range of the other's codes.
	Clipped float64 `json:"clipped"`
	// Range holds the finite values of the reference, and 0.
	Range graph.Bounds `json:"range"`
	// Bounds are the values of the second model's lowest and highest code, or nil if it gives floats.
	Bounds *graph.Bounds `json:"bounds,omitempty"`
}

// OutputDifference is how far one output is apart.
type OutputDifference struct {
	Name string `json:"name"`
	Difference
	// Predictions counts the places at which the output picks an index of axis 1, where it has several:
	// one for each sample of a classifier, or each pixel of a segmentation. In Changed of them, the
	// two models pick another.
	Predictions int `json:"predictions"`
	Changed     int `json:"changed"`
}

// Compare runs two models of any stage on the inputs of a set, a batch at a time. The first is the
// reference: usually the float model from which the other was made. Inputs and outputs pair up by name,
// or else in order.
func Compare(ctx context.Context, reference, other *graph.Graph, set data.Set, options CompareOptions) (*Comparison, error) {
	if options.Batch < 0 {
		return nil, fmt.Errorf("a batch needs at least one sample, not %d", options.Batch)
	}
	if set.Len() == 0 {
		return nil, errors.New("the data has no samples")
	}
	c := comparer{layers: map[string]*layerTally{}}
	var err error
	if c.reference, err = newSubject("the first model", reference, options.Threads); err != nil {
		return nil, err
	}
	if c.other, err = newSubject("the second model", other, options.Threads); err != nil {
		return nil, err
	}
	if set, err = data.Match(set, c.reference.graph); err != nil {
		return nil, err
	}
	if err := c.pair(); err != nil {
		return nil, err
	}
	size := cmp.Or(options.Batch, min(c.reference.batchFor(set), c.other.batchFor(set)))
	var batch data.Batch
	var indices []int
	for first := 0; first < set.Len(); first += size {
		indices = indices[:0]
		for i := range min(size, set.Len()-first) {
			indices = append(indices, first+i)
		}
		if err := batch.Gather(set, indices); err != nil {
			return nil, err
		}
		if err := c.add(ctx, batch.Inputs); err != nil {
			return nil, err
		}
		if options.Progress != nil {
			options.Progress(first + len(indices))
		}
	}
	return c.result(set.Len()), nil
}

// comparer adds up the differences of one batch after another.
type comparer struct {
	reference, other *subject
	// layers goes by the name that both models give a value.
	layers  map[string]*layerTally
	order   []*layerTally
	outputs []OutputDifference
	scratch held
}

type layerTally struct {
	LayerDifference
	reference, other *graph.Node
	want             held
	values, clipped  int64
}

func (c *comparer) pair() error {
	a, b := c.reference, c.other
	if err := b.follow(a); err != nil {
		return err
	}
	for _, port := range a.engine.Outputs() {
		c.outputs = append(c.outputs, OutputDifference{Name: port.Name})
	}
	for _, n := range b.graph.Nodes {
		name := valueName(n)
		if twin := a.values[name]; twin != nil && b.values[name] == n {
			layer := &layerTally{LayerDifference: LayerDifference{Name: name, Kind: n.Kind()}, reference: twin, other: n}
			if p := n.Codes; p != nil {
				layer.Bounds = &graph.Bounds{Lo: p.Dequantize(p.Lo), Hi: p.Dequantize(p.Hi)}
			}
			c.layers[name], c.order = layer, append(c.order, layer)
		}
	}
	return nil
}

// pairNames gives, for each of the second model's names, its place among those of the first.
func pairNames(what string, second, first []string) ([]int, error) {
	if len(first) != len(second) {
		return nil, fmt.Errorf("the first model has the %s %q, and the second %q", what, first, second)
	}
	places := make([]int, len(second))
	for i, name := range second {
		if places[i] = slices.Index(first, name); places[i] < 0 {
			return count(len(second)), nil
		}
	}
	return places, nil
}

func (c *comparer) add(ctx context.Context, inputs []data.Array) error {
	err := c.reference.tap(ctx, inputs, func(n *graph.Node) *held {
		if layer := c.layers[valueName(n)]; layer != nil && layer.reference == n {
			return &layer.want
		}
		return nil
	}, nil)
	if err != nil {
		return err
	}
	err = c.other.tap(ctx, inputs, func(n *graph.Node) *held {
		if layer := c.layers[valueName(n)]; layer != nil && layer.other == n {
			return &c.scratch
		}
		return nil
	}, func(n *graph.Node) { c.layers[valueName(n)].add(&c.scratch) })
	if err != nil {
		return err
	}
	for i, place := range c.other.outputs {
		if err := c.outputs[place].add(&c.reference.results[place], &c.other.results[i]); err != nil {
			return err
		}
	}
	return nil
}

func (l *layerTally) add(got *held) {
	if !slices.Equal(l.want.shape, got.shape) {
		return
	}
	// A ReLU that is fused into the layer in one model may come after it in the other.
	for _, n := range []*graph.Node{l.reference, l.other} {
		if n.Codes == nil && n.Clip != nil {
			clamp(l.want.values, n.Clip)
			clamp(got.values, n.Clip)
		}
	}
	l.Difference.add(l.want.values, got.values)
	widen(&l.Range, l.want.values)
	l.values += int64(len(got.values))
	l.clipped += countBeyond(l.want.values, l.other.Codes) + countBeyond(got.values, l.reference.Codes)
}

func (o *OutputDifference) add(want, got *held) error {
	if !slices.Equal(want.shape, got.shape) {
		return fmt.Errorf("output %q has the shape %v in the first model, and %v in the second", o.Name, want.shape, got.shape)
	}
	o.Difference.add(want.values, got.values)
	expected := want.predictions()
	o.Predictions += len(expected)
	for i, class := range got.predictions() {
		if class != expected[i] {
			o.Changed++
		}
	}
	return nil
}

func (c *comparer) result(samples int) *Comparison {
	result := &Comparison{Samples: samples, Layers: []LayerDifference{}, Outputs: c.outputs}
	for i := range result.Outputs {
		result.Outputs[i].finish()
	}
	for _, layer := range c.order {
		if layer.values > 0 {
			layer.finish()
			layer.Clipped = float64(layer.clipped) / float64(layer.values)
			result.Layers = append(result.Layers, layer.LayerDifference)
		}
	}
	return result
}
