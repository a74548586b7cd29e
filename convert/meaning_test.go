package convert_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/testkit"
)

type nodes = []*graph.Node

func transposedConv(b *builder, x *graph.Node, groups int, w *graph.Node) *graph.Node {
	return b.node(graph.ConvTranspose, graph.Attrs{Window: &graph.Window{Size: []int{1}}, Groups: groups}, x, w)
}

func pool(op graph.Op, size, padding int, ceil bool) func(*builder, *graph.Node) nodes {
	window := &graph.Window{Size: []int{size}, Stride: []int{2}, Before: []int{padding}, After: []int{padding}, Ceil: ceil}
	return func(b *builder, x *graph.Node) nodes {
		return nodes{b.node(op, graph.Attrs{Window: window, CountPad: op == graph.AvgPool}, x)}
	}
}

// These are graphs on which other quantizers have gone wrong. Activations have the scale 1.
func TestRewritingKeepsTheMeaning(t *testing.T) {
	one := func(b *builder) *graph.Node { return b.param(ones(1), 1, 1, 1) }
	for name, c := range map[string]struct {
		model func(b *builder, x *graph.Node) nodes
		x     convert.Input
		want  []float32
	}{
		"a second user of what batch norm reads": {func(b *builder, x *graph.Node) nodes {
			c := b.conv(x, one(b))
			return nodes{b.op(graph.Add, b.scale(c, 3), c)}
		}, line(1), []float32{4}},
		"a second user of what ReLU reads": {func(b *builder, x *graph.Node) nodes {
			c := b.conv(x, one(b))
			return nodes{b.op(graph.Add, b.relu(c), c)}
		}, line(-1), []float32{-1}},
		"an output that ReLU reads too": {func(b *builder, x *graph.Node) nodes {
			c := b.conv(x, one(b))
			return nodes{b.relu(c), c}
		}, line(-1), []float32{0, -1}},
		"a second user between a layer and its ReLU": {func(b *builder, x *graph.Node) nodes {
			pooled := b.op(graph.GlobalMaxPool, b.conv(x, one(b)))
			return nodes{b.relu(pooled), pooled}
		}, line(-3, -2), []float32{0, -2}},
		"a layer called twice": {func(b *builder, x *graph.Node) nodes {
			w := one(b)
			return nodes{b.scale(b.conv(x, w), 3), b.conv(x, w)}
		}, line(1), []float32{3, 1}},
		"batch norm after ReLU": {func(b *builder, x *graph.Node) nodes {
			return nodes{b.scale(b.relu(b.conv(x, one(b))), -2)}
		}, line(-1, 2), []float32{0, -4}},
		"two batch norms": {func(b *builder, x *graph.Node) nodes {
			return nodes{b.relu(b.scale(b.scale(b.conv(x, one(b)), -2), 3))}
		}, line(-1, 2), []float32{6, 0}},
		"two clips that do not overlap, then zero padding": {func(b *builder, x *graph.Node) nodes {
			clip := func(x *graph.Node, lo, hi float32) *graph.Node {
				return b.node(graph.Clip, graph.Attrs{Clip: &graph.Bounds{Lo: lo, Hi: hi}}, x)
			}
			pad := &graph.Padding{Before: []int{1}, After: []int{0}, Mode: graph.Constant}
			return nodes{b.node(graph.Pad, graph.Attrs{Pad: pad}, clip(clip(b.conv(x, one(b)), -5, 1), 2, 3))}
		}, line(-9, 9), []float32{0, 2, 2}},
		"padding with a value": {func(b *builder, x *graph.Node) nodes {
			return nodes{b.node(graph.Pad, graph.Attrs{Pad: &graph.Padding{Before: []int{1}, After: []int{0}, Mode: graph.Constant, Fill: 7}}, x)}
		}, line(-9), []float32{7, -9}},
		"transposed convolution folds along its outputs": {func(b *builder, x *graph.Node) nodes {
			return nodes{b.scale(transposedConv(b, x, 1, b.param([]float32{1, 3, 2, 4}, 2, 2, 1)), 1, 10)}
		}, convert.Input{Shape: []int{1, 2, 1}, Floats: ones(2)}, []float32{4, 60}},
		"grouped transposed convolution": {func(b *builder, x *graph.Node) nodes {
			return nodes{b.scale(transposedConv(b, x, 2, b.param(ones(8), 4, 2, 1)), 1, 2, 3, 4)}
		}, convert.Input{Shape: []int{1, 4, 1}, Floats: ones(4)}, []float32{2, 4, 6, 8}},
		"ReLU with a zero point of 128": {func(b *builder, x *graph.Node) nodes {
			return nodes{b.conv(b.relu(b.conv(x, one(b))), one(b))}
		}, line(-5, 5), []float32{0, 5}},
		"a matrix stored as (in, out), and read elsewhere": {func(b *builder, x *graph.Node) nodes {
			matrix := b.param([]float32{1, 10, 0, 0, -1, 10}, 3, 2)
			return nodes{b.op(graph.AddMM, x, matrix), b.relu(matrix)}
		}, convert.Input{Shape: []int{1, 3}, Floats: []float32{3, 2, 1}}, []float32{2, 40, 1, 10, 0, 0, 0, 10}},
		"max pool in ceil mode":     {pool(graph.MaxPool, 2, 1, true), line(1, 2, 3, 4, 5), []float32{1, 3, 5}},
		"average pool in ceil mode": {pool(graph.AvgPool, 3, 1, true), line(6, 6, 6, 6), []float32{4, 6, 3}},
		"same padding of an even kernel": {func(b *builder, x *graph.Node) nodes {
			return nodes{b.conv(x, b.param([]float32{1, 10}, 1, 1, 2))}
		}, line(1, 2, 3, 4), []float32{21, 32, 43, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBuilder()
			g := b.done(c.model(b, b.input())...)
			before := g.Clone()
			testkit.Close(t, c.want, run(t, g, c.x), 1e-5, "float")
			for _, perChannel := range []bool{true, false} {
				// At this scale, weights that are whole numbers are exact.
				weights := prepare.Quantizer{PerChannel: &perChannel}
				if slices.Max(c.want) > 10 {
					weights.Observer, weights.Options = fixed(0, 127).Observer, fixed(0, 127).Options
				}
				q := prepared(t, g, prepare.Config{Activations: fixed(-128, 127), Weights: weights})
				tolerance := 1e-4
				if !perChannel {
					tolerance = 0.04
				}
				testkit.Close(t, c.want, run(t, q, c.x), tolerance, "int8")
				testkit.Close(t, c.want, run(t, converted(t, q, convert.Options{Unquantized: true}), c.x), 1e-5, "prepared")
			}
			assert.Equal(t, before, g.Clone(), "a stage must leave its input alone")
		})
	}
}

func TestAveragePoolRoundsHalfToEven(t *testing.T) {
	b := newBuilder()
	g := prepared(t, b.done(b.copied(pool(graph.AvgPool, 2, 0, false)(b, b.input())[0])), prepare.Config{Activations: fixed(0, 255)})
	testkit.Close(t, []float32{0, 2, 2}, run(t, g, line(0, 1, 1, 2, 2, 3)), 1e-6)
}

func TestTinyWeightsKeepTheirBias(t *testing.T) {
	b := newBuilder()
	g := b.done(b.conv(b.input(), b.param([]float32{1e-6, 0, 1}, 3, 1, 1), b.param(ones(3))))
	testkit.Close(t, ones(3), run(t, prepared(t, g, prepare.Config{Activations: fixed(0, 1)}), line(0)), 1e-4)
}

func TestConcatOfVeryDifferentRanges(t *testing.T) {
	b := newBuilder()
	g := b.done(b.node(graph.Concat, graph.Attrs{Axis: 1}, b.input(), b.input()))
	small, large := line(1), line(100)
	small.Name, large.Name = "input", "input@2"

	apart := prepared(t, g, prepare.Config{Activations: fixed(0, 100), Layers: []prepare.Rule{
		{Type: "input", Activations: fixed(0, 1)}, {Name: "input@2", Activations: fixed(0, 100)},
	}})
	testkit.Close(t, []float32{1, 100}, run(t, apart, small, large), 100.0/255)

	shared := calibrated(t, g, prepare.Config{}, small, large)
	testkit.Close(t, []float32{1, 100}, run(t, shared, small, large), 100.0/255)
	concat := converted(t, shared, convert.Options{}).Find("concat")
	assert.Equal(t, concat.Codes, concat.Inputs[0].Codes)
	assert.Equal(t, concat.Codes, concat.Inputs[1].Codes)
}
