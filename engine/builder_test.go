package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/testkit/reference"
)

// builder makes converted graphs. It evaluates each node as it goes, so that it can pick scales at
// which clamping hides no error. Its numbers are the same on every architecture.
type builder struct {
	*rand.Rand
	g      *graph.Graph
	values map[*graph.Node]reference.Value
}

func newBuilder(seed uint64) *builder {
	return &builder{rand.New(rand.NewPCG(seed, 1)), &graph.Graph{Stage: graph.Converted}, map[*graph.Node]reference.Value{}}
}

func pick[T any](b *builder, choices ...T) T { return choices[b.IntN(len(choices))] }

func (b *builder) between(lo, hi int) int { return lo + b.IntN(hi-lo+1) }

func listOf[T any](count int, next func() T) []T {
	list := make([]T, count)
	for i := range list {
		list[i] = next()
	}
	return list
}

func (b *builder) ints(count, lo, hi int) []int {
	return listOf(count, func() int { return b.between(lo, hi) })
}

// uniform gives floats in [lo, hi).
func (b *builder) uniform(count int, lo, hi float32) []float32 {
	return listOf(count, func() float32 { return lo + float32(b.Float32()*(hi-lo)) })
}

func (b *builder) codes(count int) []uint8 {
	return listOf(count, func() uint8 { return uint8(b.Uint32()) })
}

func (b *builder) shape(n *graph.Node) []int { return b.values[n].Shape }

// tensor gives random data for an input.
func (b *builder) tensor(n *graph.Node, shape []int) Tensor {
	switch count := graph.Elements(shape); {
	case n.Codes == nil:
		return Tensor{Shape: shape, Floats: b.uniform(count, -1, 2)}
	case n.Signed:
		return Tensor{Shape: shape, Int8s: rawbytes.View[int8](b.codes(count))}
	default:
		return Tensor{Shape: shape, Uint8s: b.codes(count)}
	}
}

// tensors gives random data for every input, with the nominal shape but for the batch, unless that is 0.
func (b *builder) tensors(batch int) []Tensor {
	var inputs []Tensor
	for _, n := range b.g.Inputs() {
		shape := slices.Clone(n.Dims)
		if batch > 0 {
			shape[0] = batch
		}
		inputs = append(inputs, b.tensor(n, shape))
	}
	return inputs
}

func valueOf(t Tensor) reference.Value {
	switch {
	case t.Floats != nil:
		return reference.Of(t.Floats, t.Shape...)
	case t.Int64s != nil:
		return reference.Of(t.Int64s, t.Shape...)
	case t.Int8s != nil:
		return reference.Of(t.Int8s, t.Shape...)
	default:
		return reference.Of(t.Uint8s, t.Shape...)
	}
}

func (b *builder) keep(n *graph.Node, v reference.Value) *graph.Node {
	if n.Name == "" || n.Op == graph.Cast {
		n.Name = fmt.Sprint(n.Op, len(b.g.Nodes))
	}
	b.values[n] = v
	return b.g.Add(n)
}

func (b *builder) input(codes *quant.Params, shape ...int) *graph.Node {
	n := &graph.Node{Op: graph.Input, Attrs: graph.Attrs{Dims: shape}, Codes: codes}
	return b.keep(n, valueOf(b.tensor(n, shape)))
}

func (b *builder) param(t *graph.Tensor) *graph.Node {
	return b.add(&graph.Node{Op: graph.Param, Value: t})
}

func (b *builder) floatParam(lo, hi float32, shape ...int) *graph.Node {
	return b.param(graph.Floats(b.uniform(graph.Elements(shape), lo, hi), shape...))
}

// constant gives random values of the same kind as those of a node.
func (b *builder) constant(like *graph.Node, shape ...int) *graph.Node {
	if like.Codes == nil {
		return b.floatParam(0.5, 2, shape...)
	}
	n := b.param(&graph.Tensor{DType: graph.U8, Shape: shape, Uint8s: b.codes(graph.Elements(shape))})
	n.Codes = &quant.Params{Scale: like.Codes.Scale, Zero: uint8(b.Uint32()), Hi: 255}
	return n
}

func (b *builder) operands(n *graph.Node) (values []reference.Value, shapes [][]int) {
	for _, in := range n.Inputs {
		values, shapes = append(values, b.values[in]), append(shapes, b.shape(in))
	}
	return values, shapes
}

// add appends a node as it is, or gives nil if its operands do not fit it.
func (b *builder) add(n *graph.Node) *graph.Node {
	operands, _ := b.operands(n)
	v, err := reference.Node(n, operands...)
	if err != nil {
		return nil
	}
	return b.keep(n, v)
}

// node appends an operation. On codes it moves them, with the scale of its first operand.
func (b *builder) node(op graph.Op, attrs graph.Attrs, in ...*graph.Node) *graph.Node {
	n := &graph.Node{Op: op, Attrs: attrs, Inputs: in}
	if in[0].Codes != nil && op != graph.Dequantize {
		n.Codes = new(*in[0].Codes)
	}
	return b.typed(n)
}

// typed appends an operation on floats, with the casts that it needs before and after it.
func (b *builder) typed(n *graph.Node) *graph.Node {
	switch n.Op {
	case graph.Where:
		n.Inputs[0] = b.add(graph.CastOf(n.Inputs[0], graph.Bool))
	case graph.Take:
		n.Inputs[1] = b.add(graph.CastOf(n.Inputs[1], graph.I64))
	case graph.Embedding:
		n.Inputs[0] = b.add(graph.CastOf(n.Inputs[0], graph.I64))
	}
	if n.Element, _ = n.ResultElement(); b.add(n) == nil {
		return nil
	}
	if n.Element != "" {
		return b.add(graph.CastOf(n, ""))
	}
	return n
}

// scaled appends an operation. If it gives codes, they have a scale that just covers its result.
func (b *builder) scaled(op graph.Op, attrs graph.Attrs, in ...*graph.Node) *graph.Node {
	n := &graph.Node{Op: op, Attrs: attrs, Inputs: in}
	if in[0].Codes == nil && op != graph.Quantize {
		return b.typed(n)
	}
	// The range is that of the same operation on real values.
	twin := graph.Node{Op: op, Attrs: attrs, Inputs: slices.Clone(in)}
	operands, _ := b.operands(n)
	for i, operand := range n.Activations() {
		if !op.Weighted() && operand.Codes != nil {
			twin.Inputs[i] = &graph.Node{}
			operands[i], _ = reference.Node(&graph.Node{Op: graph.Dequantize, Inputs: in[i : i+1]}, operands[i])
		}
	}
	if op == graph.Quantize {
		twin.Op = graph.Clip
	}
	v, err := reference.Node(&twin, operands...)
	if err != nil {
		return nil
	}
	reals := v.Floats()
	codes := quant.ForRange(max(slices.Min(reals), -1e6), min(slices.Max(reals), 1e6), pick(b, 8, 8, 8, 8, 7, 4))
	n.Codes = &codes
	return b.add(n)
}

func (b *builder) quantize(x *graph.Node) *graph.Node {
	return b.scaled(graph.Quantize, graph.Attrs{}, x)
}

func (b *builder) dequantize(x *graph.Node) *graph.Node {
	return b.node(graph.Dequantize, graph.Attrs{}, x)
}

// weights gives the operands of a weighted layer on x.
func (b *builder) weights(x *graph.Node, shape ...int) []*graph.Node {
	out, count := shape[0], graph.Elements(shape)
	if x.Type().IsFloat() {
		reach := 2 / float32(count/out)
		return []*graph.Node{x, b.floatParam(-reach, reach, shape...), b.floatParam(-1, 1, out)}
	}
	w := &graph.Tensor{DType: graph.I8, Shape: shape, Bits: 8, Int8s: rawbytes.View[int8](b.codes(count)), Scales: b.uniform(out, 0.002, 0.004)}
	if b.IntN(6) == 0 {
		w.Zeros = listOf(out, func() int8 { return int8(b.between(-9, 9)) })
	}
	bias := &graph.Tensor{DType: graph.I32, Shape: []int{out}, Int32s: listOf(out, func() int32 { return int32(b.between(-3000, 3000)) })}
	return []*graph.Node{x, b.param(w), b.param(bias)}
}

func (b *builder) conv(x *graph.Node, out, groups int, window graph.Window) *graph.Node {
	operands := b.weights(x, append([]int{out, b.shape(x)[1] / groups}, window.Size...)...)
	return b.scaled(graph.Conv, graph.Attrs{Window: &window, Groups: groups}, operands...)
}

// logits appends a linear layer that gives floats.
func (b *builder) logits(x *graph.Node, out int) *graph.Node {
	return b.add(&graph.Node{Op: graph.Linear, Inputs: b.weights(x, out, b.shape(x)[1])})
}

func (b *builder) output(nodes ...*graph.Node) *graph.Graph {
	for _, n := range nodes {
		b.g.Outputs = append(b.g.Outputs, graph.Output{Name: fmt.Sprint("y", len(b.g.Outputs)), Node: n})
	}
	return b.g
}

func square(size, stride, padding int) graph.Window {
	return graph.Window{Size: []int{size, size}, Stride: []int{stride, stride}, Before: []int{padding, padding}, After: []int{padding, padding}}
}

// digits builds a classifier of the usual small kind, for (N, 1, 28, 28).
func (b *builder) digits() *graph.Graph {
	x, pool := b.quantize(b.input(nil, 1, 1, 28, 28)), graph.Attrs{Window: new(square(2, 2, 0))}
	for _, channels := range []int{8, 16} {
		x = b.node(graph.MaxPool, pool, b.conv(x, channels, 1, square(3, 1, 1)))
	}
	return b.output(b.logits(b.node(graph.Flatten, graph.Attrs{Axis: 1}, x), 10))
}

func fastest() kernels.ISA { return slices.Max(kernels.Available()) }

func load(t testing.TB, g *graph.Graph, options Options) *Engine {
	t.Helper()
	e, err := New(g, options)
	require.NoError(t, err)
	return e
}

func run(t testing.TB, e *Engine, inputs ...Tensor) []Tensor {
	t.Helper()
	outputs := make([]Tensor, len(e.Outputs()))
	require.NoError(t, e.Run(t.Context(), outputs, inputs))
	return outputs
}

func byName(g *graph.Graph, inputs []Tensor) map[string]reference.Value {
	named := map[string]reference.Value{}
	for i, n := range g.Inputs() {
		named[n.Name] = valueOf(inputs[i])
	}
	return named
}

// requireReference checks the outputs of a run to the bit.
func requireReference(t *testing.T, g *graph.Graph, e *Engine, inputs []Tensor) {
	t.Helper()
	want, err := reference.Run(g, byName(g, inputs))
	require.NoError(t, err)
	for i, y := range run(t, e, inputs...) {
		require.Equal(t, want[g.Outputs[i].Name], valueOf(y))
	}
}
