package analyze

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// CompareOptions configures Compare.
type CompareOptions struct {
	// Batch is the batch size, or 0 for one that fits in about 64 MB.
	Batch int
	// Threads is one per processor if it is not positive.
	Threads int
	// Progress, unless nil, is told after each batch how many samples have been seen.
	Progress func(samples int)
}

// Comparison holds the errors of a model against its reference.
type Comparison struct {
	Samples int `json:"samples"`
	// Layers holds the values that have the same name and shape in both models, in the order in which
	// the second computes them. An error is that of the layer and of all before it.
	Layers  []LayerDifference  `json:"layers"`
	Outputs []OutputDifference `json:"outputs"`
	Verdict *Verdict           `json:"verdict"`
}

// LayerDifference is the error of one layer's result.
type LayerDifference struct {
	Name string `json:"name"`
	// Kind is the operation in the second model.
	Kind string `json:"operation"`
	Difference
	// Clipped is the fraction of one model's values that lie outside the other's quantization range.
	Clipped float64 `json:"clipped"`
	// Range holds the finite values of the reference, and 0.
	Range graph.Bounds `json:"range"`
	// Bounds is the second model's quantization range, or nil if the layer gives floats.
	Bounds *graph.Bounds `json:"bounds,omitempty"`
}

// OutputDifference is the error of one output.
type OutputDifference struct {
	Name string `json:"name"`
	Difference
	// Predictions counts the argmaxes over axis 1: one for each sample of a classifier, or each pixel of a segmentation.
	// Changed counts those on which the models disagree.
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
	first, err := newSubject("the first model", reference, reference, options.Threads)
	if err != nil {
		return nil, err
	}
	second, err := newSubject("the second model", other, reference, options.Threads)
	if err != nil {
		return nil, err
	}
	c := newComparer(first, second)
	set, size, err := eval.Match(set, c.reference.Graph, options.Batch)
	if err != nil {
		return nil, err
	}
	samples := 0
	for batch, err := range eval.Batches(set, eval.Indices(set.Len()), size) {
		if err == nil {
			err = c.add(ctx, batch)
		}
		if err != nil {
			return nil, err
		}
		if samples = min(samples+size, set.Len()); options.Progress != nil {
			options.Progress(samples)
		}
	}
	return c.result(set.Len()), nil
}

// comparer adds up the differences of one batch after another.
type comparer struct {
	reference, other *subject
	// layers goes by the name that both models give a value.
	layers   map[string]*layerTally
	order    []*layerTally
	outputs  []OutputDifference
	evidence []evidence
	// boxes is the evidence on all outputs of a detector.
	boxes sightings
	// inputs holds the least and the greatest value of each, and counts how many it had.
	inputs  []graph.Bounds
	counts  []int
	scratch data.Array
}

type layerTally struct {
	LayerDifference
	reference, other *graph.Node
	want             data.Array
	values, clipped  int64
}

func newComparer(a, b *subject) *comparer {
	inputs := len(a.Graph.Inputs())
	c := &comparer{
		reference: a, other: b, layers: map[string]*layerTally{},
		inputs: slices.Repeat([]graph.Bounds{{Lo: math.MaxFloat32, Hi: -math.MaxFloat32}}, inputs), counts: make([]int, inputs),
	}
	next := lowering.NextStates(a.Graph)
	for i, port := range a.Graph.Outputs {
		kind := scores.KindOf(port.Node)
		c.outputs = append(c.outputs, OutputDifference{Name: port.Name})
		c.evidence = append(c.evidence, evidence{agreement: agreement{kind: kind, certain: kind != scores.Logits || i == 0 && a.named && a.layout == nil}, boxes: &c.boxes, state: next[port.Node]})
	}
	for _, n := range b.Graph.Nodes {
		name := valueName(n)
		if twin := a.values[name]; twin != nil && b.values[name] == n {
			layer := &layerTally{LayerDifference: LayerDifference{Name: name, Kind: n.Kind()}, reference: twin, other: n}
			for _, p := range codesOf(n) {
				lo, hi := p.Dequantize(p.Lo), p.Dequantize(p.Hi)
				layer.Bounds = cmp.Or(layer.Bounds, &graph.Bounds{Lo: lo, Hi: hi})
				layer.Bounds.Lo, layer.Bounds.Hi = min(layer.Bounds.Lo, lo), max(layer.Bounds.Hi, hi)
			}
			c.layers[name], c.order = layer, append(c.order, layer)
		}
	}
	return c
}

// pairNames gives, for each of the second model's names, its place among those of the first.
func pairNames(what string, second, first []string) ([]int, error) {
	if len(first) != len(second) {
		return nil, fmt.Errorf("the first model has the %s %q, and the second %q", what, first, second)
	}
	places := make([]int, len(second))
	for i, name := range second {
		if places[i] = slices.Index(first, name); places[i] < 0 {
			return eval.Indices(len(second)), nil
		}
	}
	return places, nil
}

func (c *comparer) add(ctx context.Context, batch *data.Batch) error {
	if err := c.reference.padding.Find(ctx, batch.Inputs); err != nil {
		return err
	}
	want, err := c.reference.run(ctx, batch.Inputs, func(n *graph.Node) *data.Array {
		if layer := c.layers[valueName(n)]; layer != nil && layer.reference == n {
			return &layer.want
		}
		return nil
	}, func(*graph.Node) {})
	if err != nil {
		return err
	}
	got, err := c.other.run(ctx, batch.Inputs, func(n *graph.Node) *data.Array {
		if layer := c.layers[valueName(n)]; layer != nil && layer.other == n {
			return &c.scratch
		}
		return nil
	}, func(n *graph.Node) { c.layers[valueName(n)].add(&c.scratch, c.reference.padding) })
	if err != nil {
		return err
	}
	return c.addOutputs(batch, want, got)
}

// addOutputs expects the reference's padding to have seen the batch.
func (c *comparer) addOutputs(batch *data.Batch, want, got []data.Array) error {
	for i, in := range batch.Inputs {
		values := in.AsFloats()
		c.inputs[i].Lo, c.inputs[i].Hi = min(c.inputs[i].Lo, slices.Min(values)), max(c.inputs[i].Hi, slices.Max(values))
		c.counts[i] += len(values)
	}
	for i := range c.outputs {
		wanted, found, err := c.outputs[i].add(want[i], got[i], c.reference.padding)
		if err != nil {
			return err
		}
		var labels *data.Array
		if at := slices.IndexFunc(batch.Targets, func(a data.Array) bool { return a.Name == c.outputs[i].Name && a.Integer }); at >= 0 {
			_, stripped := c.reference.padding.Strip(want[i], batch.Targets[at])
			labels = &stripped
		}
		if err := c.evidence[i].spread.add(&wanted, &found); err != nil {
			return err
		}
		c.evidence[i].agreement.add(&wanted, &found, labels)
	}
	if layout := c.reference.layout; layout != nil {
		return c.boxes.add(layout.Detector, want, got)
	}
	return nil
}

func (l *layerTally) add(got *data.Array, padding *eval.Padding) {
	if !slices.Equal(l.want.Shape, got.Shape) {
		return
	}
	if axis := padding.Axis(got.Shape, true); axis > 1 && len(got.Shape) == 3 { // as a layer gives it
		var wanted, found data.Array
		padding.Rows(&wanted, &l.want, axis)
		padding.Rows(&found, got, axis)
		l.want, got = wanted, &found
	}
	// A ReLU that is fused into the layer in one model may come after it in the other.
	for _, n := range []*graph.Node{l.reference, l.other} {
		if n.Clip != nil {
			clamp(l.want.Floats, n.Clip)
			clamp(got.Floats, n.Clip)
		}
	}
	l.Difference.add(l.want.Floats, got.Floats)
	widen(&l.Range, l.want.Floats)
	l.values += int64(len(got.Floats))
	l.clipped += countBeyond(&l.want, codesOf(l.other)) + countBeyond(got, codesOf(l.reference))
}

// add gives what it has counted: both arrays without their padding.
func (o *OutputDifference) add(want, got data.Array, padding *eval.Padding) (_, _ data.Array, _ error) {
	if !slices.Equal(want.Shape, got.Shape) {
		return want, got, fmt.Errorf("output %q has the shape %v in the first model, and %v in the second", o.Name, want.Shape, got.Shape)
	}
	want, got = padding.Strip(want, got)
	o.Difference.add(want.Floats, got.Floats)
	expected, found := scores.Of(want.Floats, want.Shape), scores.Of(got.Floats, got.Shape)
	o.Predictions += expected.Positions()
	for i := range expected.Positions() {
		if found.Best(i) != expected.Best(i) {
			o.Changed++
		}
	}
	return want, got, nil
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
	result.Verdict = c.verdict(samples)
	return result
}
