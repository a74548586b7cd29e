package convert_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/prepare/lowering"
)

const units = 8

// named is an input of one sample.
func (b *builder) named(name string, shape ...int) *graph.Node {
	return b.g.Add(&graph.Node{Name: name, Op: graph.Input, Attrs: graph.Attrs{Dims: append([]int{1}, shape...)}})
}

func (b *builder) dense(x *graph.Node, in, out int) *graph.Node {
	return b.linear(x, b.weights(out, in))
}

func (b *builder) part(x *graph.Node, index int) *graph.Node {
	return b.node(graph.Slice, graph.Attrs{Spans: []graph.Span{{Axis: 1, Start: index * units, End: (index + 1) * units, Step: 1}}}, x)
}

func (b *builder) concat(axis int, x ...*graph.Node) *graph.Node {
	return b.node(graph.Concat, graph.Attrs{Axis: axis}, x...)
}

// lstm is a cell that is written out. It forgets so little that c grows far past the range of h.
func (b *builder) lstm(x, h, c *graph.Node) (_, _ *graph.Node) {
	gates := b.op(graph.Add, b.dense(x, units, 4*units), b.dense(h, units, 4*units))
	forget := b.op(graph.Sigmoid, b.op(graph.Add, b.part(gates, 1), b.param([]float32{6})))
	c = b.op(graph.Add, b.op(graph.Mul, forget, c), b.op(graph.Mul, b.op(graph.Sigmoid, b.part(gates, 0)), b.op(graph.Tanh, b.part(gates, 2))))
	return b.op(graph.Mul, b.op(graph.Sigmoid, b.part(gates, 3)), b.op(graph.Tanh, c)), c
}

// gru is a cell that is written out, with its reset gate ahead of a layer.
func (b *builder) gru(x, h *graph.Node) *graph.Node {
	gates := b.op(graph.Sigmoid, b.dense(b.concat(1, x, h), 2*units, 2*units))
	fresh := b.op(graph.Tanh, b.dense(b.concat(1, x, b.op(graph.Mul, b.part(gates, 0), h)), 2*units, units))
	return b.op(graph.Add, fresh, b.op(graph.Mul, b.part(gates, 1), b.op(graph.Sub, h, fresh)))
}

// masking gives a model like a denoiser of speech, whose first output has the shape of its signal. The others are the states.
func masking(cell func(b *builder, x *graph.Node) (h *graph.Node, states []*graph.Node)) *graph.Graph {
	b := newBuilder()
	x := b.named("x", units)
	h, states := cell(b, b.relu(b.dense(x, units, units)))
	return b.done(append([]*graph.Node{b.op(graph.Mul, x, b.op(graph.Sigmoid, b.dense(h, units, units)))}, states...)...)
}

func cells() map[string]*graph.Graph {
	return map[string]*graph.Graph{
		"separate LSTM": masking(func(b *builder, x *graph.Node) (*graph.Node, []*graph.Node) {
			h, c := b.lstm(x, b.named("h", units), b.named("c", units))
			return h, []*graph.Node{h, c}
		}),
		"two packed LSTMs": masking(func(b *builder, x *graph.Node) (*graph.Node, []*graph.Node) {
			state := b.named("state", 4*units)
			h1, c1 := b.lstm(x, b.part(state, 0), b.part(state, 1))
			h2, c2 := b.lstm(h1, b.part(state, 2), b.part(state, 3))
			return h2, []*graph.Node{b.concat(1, h1, c1, h2, c2)}
		}),
		"GRU": masking(func(b *builder, x *graph.Node) (*graph.Node, []*graph.Node) {
			h := b.gru(x, b.named("h", units))
			return h, []*graph.Node{h}
		}),
		"plain RNN": masking(func(b *builder, x *graph.Node) (*graph.Node, []*graph.Node) {
			old := b.op(graph.Mul, b.named("h", units), b.param([]float32{0.5}))
			h := b.op(graph.Tanh, b.op(graph.Add, b.dense(x, units, units), b.dense(old, units, units)))
			return h, []*graph.Node{h}
		}),
		"running sum": masking(func(b *builder, x *graph.Node) (*graph.Node, []*graph.Node) {
			sum := b.op(graph.Add, b.op(graph.Mul, b.named("sum", units), b.param([]float32{0.8})), x)
			return b.op(graph.Mul, sum, b.param([]float32{0.2})), []*graph.Node{sum}
		}),
		"GRU operator": masking(func(b *builder, x *graph.Node) (*graph.Node, []*graph.Node) {
			h := b.reshape(b.op(graph.GRU, b.reshape(b.dense(x, units, 3*units), 0, -1, 1), b.named("h", units), b.weights(3*units, units)), 0, -1)
			return h, []*graph.Node{h}
		}),
	}
}

func stateNames(g *graph.Graph) (names []string) {
	for n := range maps.Keys(lowering.States(g)) {
		names = append(names, n.Name)
	}
	return names
}

// stream runs a model on its own state. It gives the first output of every step, and the inputs of all steps as one batch.
func stream(t *testing.T, g *graph.Graph, signal []float32) (results []float32, batch []convert.Input) {
	t.Helper()
	g = converted(t, g, convert.Options{})
	var step []convert.Input
	for _, in := range g.Inputs() {
		step = append(step, convert.Input{Shape: in.Dims, Floats: make([]float32, in.Dims[1])})
		batch = append(batch, convert.Input{Name: in.Name, Shape: []int{len(signal) / units, in.Dims[1]}})
	}
	for frame := range slices.Chunk(signal, units) {
		step[0].Floats = frame
		outputs := run(t, g, step...)
		results = append(results, outputs[:units]...)
		for i, in := range step {
			batch[i].Floats = append(batch[i].Floats, in.Floats...)
			step[i].Floats, outputs = outputs[:len(in.Floats)], outputs[len(in.Floats):]
		}
	}
	return results, batch
}

// roundsItself reports whether a quantizer or an integer operation reads an input, or what is computed from it with no layer between.
func roundsItself(g *graph.Graph, input string, until func(*graph.Node) bool) bool {
	reached := map[*graph.Node]bool{g.Find(input): true}
	for _, n := range g.Nodes {
		if slices.ContainsFunc(n.Activations(), func(x *graph.Node) bool { return reached[x] }) {
			if n.Type().IsCodes() {
				return true
			}
			reached[n] = !lowering.IsLayer(n) && !until(n)
		}
	}
	return false
}

func TestAStateIsFoundAndNotRoundedHoweverItsCellIsSpelled(t *testing.T) {
	signal := newBuilder().noise(0, 1, 100*units)
	for name, g := range cells() {
		t.Run(name, func(t *testing.T) {
			var states []string
			for _, in := range g.Inputs()[1:] {
				states = append(states, in.Name)
			}
			want, batch := stream(t, g, signal)
			p := calibrated(t, g, prepare.Config{}, batch...)
			q := converted(t, p, convert.Options{})
			for _, stage := range []*graph.Graph{g, p, q} {
				assert.ElementsMatch(t, states, stateNames(stage), stage.Stage)
			}
			// A layer that follows the cell rounds a copy of the new state for itself.
			isSum := func(n *graph.Node) bool { return n.Op == graph.Add }
			for _, state := range states {
				assert.False(t, roundsItself(q, state, isSum), state)
			}
			for _, out := range q.Outputs[1:] {
				assert.NotEqual(t, graph.Dequantize, out.Node.Op, out.Name)
			}
			layers := slices.DeleteFunc(slices.Clone(q.Nodes), func(n *graph.Node) bool { return !n.Op.Weighted() })
			for _, layer := range []*graph.Node{layers[0], layers[len(layers)-1]} {
				assert.NotNil(t, layer.Inputs[graph.SlotX].Codes, "%s is outside the cell", layer.Name)
			}
			got, _ := stream(t, q, signal)
			assert.Greater(t, decibels(want, got), 35.0)
		})
	}
}

func TestStatesOfZerosAreWarmedUpForCalibration(t *testing.T) {
	signal := newBuilder().noise(0, 1, 100*units)
	for _, name := range []string{"separate LSTM", "running sum"} {
		g := cells()[name]
		want, batch := stream(t, g, signal)
		for _, state := range batch[1:] {
			clear(state.Floats)
		}
		got, _ := stream(t, calibrated(t, g, prepare.Config{}, batch...), signal)
		assert.Greater(t, decibels(want, got), 35.0, name)
	}
}

func TestStatesAreToldFromSignals(t *testing.T) {
	for name, c := range map[string]struct {
		build func(b *builder) *graph.Graph
		want  []string
	}{
		"a cell alone, state first": {func(b *builder) *graph.Graph {
			h := b.named("h", units)
			return b.done(b.gru(b.named("x", units), h))
		}, []string{"h"}},
		"a cell alone, with no shapes": {func(b *builder) *graph.Graph {
			return b.done(b.lstm(b.input(), b.input(), b.input()))
		}, []string{"input@2", "input@3"}},
		"two inputs to one layer, with no shapes": {func(b *builder) *graph.Graph {
			return b.done(b.dense(b.concat(1, b.input(), b.input()), 4, 2))
		}, nil},
		"an output of another shape": {func(b *builder) *graph.Graph {
			return b.done(b.dense(b.concat(1, b.named("a", 2), b.named("b", 2)), 4, 3))
		}, nil},
		"two models side by side": {func(b *builder) *graph.Graph {
			return b.done(b.dense(b.named("a", 2), 2, 2), b.dense(b.named("b", 3), 3, 3))
		}, nil},
	} {
		assert.ElementsMatch(t, c.want, stateNames(c.build(newBuilder())), name)
	}
}

func TestALayerThatReadsACacheStaysInIntegers(t *testing.T) {
	for _, fromWindow := range []bool{true, false} {
		b := newBuilder()
		x, cache := b.conv(b.named("x", 2, 1), b.weights(4, 2, 1)), b.named("cache", 4, 2)
		window, dropFirst := b.concat(2, cache, x), graph.Attrs{Spans: []graph.Span{{Axis: 2, Start: 1, End: graph.ToEnd, Step: 1}}}
		next := b.node(graph.Slice, dropFirst, window)
		if !fromWindow {
			next = b.concat(2, b.node(graph.Slice, dropFirst, cache), x)
		}
		g := b.done(b.conv(window, b.weights(2, 4, 3)), next)
		require.Equal(t, []string{"cache"}, stateNames(g))
		q := converted(t, calibrated(t, g, prepare.Config{}, b.samples(g)...), convert.Options{})
		assert.NotContains(t, kinds(q), "conv")
		assert.False(t, roundsItself(q, "cache", func(n *graph.Node) bool { return n.Op == graph.Concat }))
	}
}

// samples gives noise for each input, in its nominal shape.
func (b *builder) samples(g *graph.Graph) (inputs []convert.Input) {
	for _, in := range g.Inputs() {
		inputs = append(inputs, convert.Input{Name: in.Name, Shape: in.Dims, Floats: b.noise(0, 1, graph.Elements(in.Dims))})
	}
	return inputs
}

func TestAnImageIsNoStateForHavingTheShapeOfTheOutput(t *testing.T) {
	for _, masked := range []bool{false, true} {
		b := newBuilder()
		image := b.named("image", 3, 6, 6)
		x, channels := image, 3
		if masked {
			x, channels = b.concat(1, image, b.named("mask", 1, 6, 6)), 4
		}
		g := b.done(b.op(graph.Add, image, b.conv(b.relu(b.conv(x, b.weights(8, channels, 3, 3))), b.weights(3, 8, 3, 3))))
		q := converted(t, calibrated(t, g, prepare.Config{}, b.samples(g)...), convert.Options{})
		assert.Empty(t, stateNames(g))
		assert.Empty(t, stateNames(q))
		assert.NotContains(t, kinds(q), "conv_relu")
		assert.NotContains(t, kinds(q), "conv")
	}
}

func TestAnInputThatARuleLeavesInFloatIsNotRounded(t *testing.T) {
	b := newBuilder()
	// The importer names its helpers below their input, so that a rule for the input matches those too.
	helper := b.reshape(b.named("extra", units), 0, -1)
	helper.Name = "extra.samples"
	x := b.dense(b.named("x", 2), 2, units)
	g := b.done(b.dense(b.relu(b.dense(b.op(graph.Add, b.part(helper, 0), x), units, 4)), 4, 3))
	never := func(*graph.Node) bool { return false }
	require.True(t, roundsItself(converted(t, calibrated(t, g, prepare.Config{}, b.samples(g)...), convert.Options{}), "extra", never))

	q := converted(t, calibrated(t, g, prepare.Config{Layers: []prepare.Rule{{Name: "extra", Float: new(true)}}}, b.samples(g)...), convert.Options{})
	assert.False(t, roundsItself(q, "extra", never))
	assert.NotNil(t, q.Outputs[0].Node.Inputs[graph.SlotX].Codes)

	p := prepared(t, cells()["GRU operator"], prepare.Config{Layers: []prepare.Rule{{Name: "h", Float: new(true)}}})
	assert.Zero(t, p.Find("gru").Bits, "it would round the state for its product with the weights")
}
