package engine

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/testkit/kerneltest"
	"github.com/qatkit/qatkit/testkit/reference"
)

// quantizeChannels gives each channel a scale that nearly covers it.
func (b *builder) quantizeChannels(x *graph.Node) *graph.Node {
	size, values, bits := geometry.Batch(b.shape(x)), b.values[x].Floats(), pick(b, 8, 8, 8, 4)
	var channels []quant.Params
	for c := range size.Channels {
		first := values[c*size.Pixels:][:size.Pixels]
		channels = append(channels, quant.ForRange(min(slices.Min(first), -0.01*b.Float32()), max(slices.Max(first), 0.01), bits))
	}
	n := &graph.Node{Op: graph.Quantize, Inputs: []*graph.Node{x}}
	n.SetType(graph.PerChannel(channels))
	return b.add(n)
}

// reals leaves codes through a layer or a Dequantize.
func (b *builder) reals(x *graph.Node) *graph.Node {
	if b.IntN(3) == 0 {
		return b.dequantize(x)
	}
	return b.realLayer(x)
}

func (b *builder) realLayer(x *graph.Node) *graph.Node {
	shape := b.shape(x)
	attrs := graph.Attrs{Window: b.window(len(shape) - 2), Groups: pick(b, 1, 1, shape[1], b.divisor(shape[1])), Clip: b.clip()}
	if b.IntN(2) == 0 {
		attrs.Window = &graph.Window{Size: slices.Repeat([]int{pick(b, 1, 3)}, len(shape)-2), Same: graph.SameUpper}
	}
	out := pick(b, shape[1], attrs.Groups*b.between(1, max(40/attrs.Groups, 1)))
	operands := b.weights(x, append([]int{out, shape[1] / attrs.Groups}, attrs.Window.Size...)...)
	return b.add(&graph.Node{Op: pick(b, graph.Conv, graph.Conv, graph.Conv, graph.ConvTranspose), Attrs: attrs, Inputs: operands})
}

// stages are what may come between a layer and a quantizer.
var stages = []growth{
	growFunction, growFunction, growChannelwise, growBinary, growPool, growResize,
	func(b *builder, x *graph.Node, _ []int) *graph.Node { return b.realLayer(x) },
	func(b *builder, x *graph.Node, shape []int) *graph.Node { // a residual sum
		codes := slices.DeleteFunc(slices.Clone(b.g.Nodes), func(n *graph.Node) bool { return n.Op != graph.Quantize || !slices.Equal(b.shape(n), shape) })
		return b.node(graph.Add, graph.Attrs{Clip: b.clip()}, x, b.dequantize(pick(b, append(codes, b.quantizeChannels(x))...)))
	},
	func(b *builder, x *graph.Node, _ []int) *graph.Node { // a gate
		codes := b.quantizeChannels(x)
		return b.node(graph.Mul, graph.Attrs{}, b.dequantize(codes), b.node(graph.Sigmoid, graph.Attrs{}, b.node(graph.GlobalAvgPool, graph.Attrs{}, b.dequantize(codes))))
	},
}

// mixed gives layers on codes with floats between them, as convert does for activations with a scale per channel.
func (b *builder) mixed() *graph.Graph {
	shape := append([]int{b.between(1, 3), pick(b, 1, 3, 8, 19, 32)}, b.ints(pick(b, 1, 2, 2, 3), 1, 7)...)
	x := b.input(nil, shape...)
	for range 3 {
		x = pick(b, b.quantizeChannels, b.quantizeChannels, b.quantize)(x)
		if b.IntN(4) == 0 && x.Channels != nil {
			x = b.moveChannels(x)
		}
		if y := b.reals(x); y != nil && graph.Elements(b.shape(y)) < 4*maxElements {
			x = y
		} else {
			x = b.dequantize(x)
		}
		for range b.between(0, 3) {
			if y := pick(b, stages...)(b, x, b.shape(x)); y != nil && len(b.shape(y)) == len(shape) && graph.Elements(b.shape(y)) < 4*maxElements {
				x = y
			}
		}
	}
	return b.output(pick(b, x, b.dequantize(b.quantizeChannels(x))))
}

func (b *builder) moveChannels(x *graph.Node) *graph.Node {
	shape := b.shape(x)
	n := pick(b,
		&graph.Node{Op: graph.Gather, Attrs: graph.Attrs{Axis: 1, Dims: b.Perm(shape[1])}, Inputs: []*graph.Node{x}},
		&graph.Node{Op: graph.Concat, Attrs: graph.Attrs{Axis: 1}, Inputs: []*graph.Node{x, x}},
		&graph.Node{Op: graph.MaxPool, Attrs: graph.Attrs{Window: b.window(len(shape) - 2)}, Inputs: []*graph.Node{x}},
		&graph.Node{Op: graph.Pad, Attrs: graph.Attrs{Pad: &graph.Padding{Before: []int{1}, After: []int{2}, Mode: graph.Constant}}, Inputs: []*graph.Node{x}})
	_, shapes := b.operands(n)
	result, err := n.Shape(shapes...)
	if err != nil {
		return x
	}
	moved, _ := geometry.MovedType(n, shapes, result, []graph.Type{x.Type(), x.Type()}[:len(shapes)])
	n.SetType(moved)
	return b.add(n)
}

// A tapped run stores every value, so each node can be checked on its own operands. A plain run streams.
func TestStreamsGiveTheBitsOfTheirNodesOnEverySet(t *testing.T) {
	var kernels strings.Builder
	graphs := uint64(300)
	if testing.Short() {
		graphs = 60
	}
	for seed := range graphs {
		b := newBuilder(seed)
		g := b.mixed()
		inputs := b.tensors(0)
		var first []Tensor
		for _, isa := range kerneltest.ISAs(t) {
			options := variations[int(seed)%len(variations)]
			options.ISA = isa
			e := load(t, g, options)
			tapped := tapAll(t, e, g, inputs)
			requireEachNode(t, b, tapped, "seed", seed, options)
			run(t, e, b.tensors(0)...)
			got := run(t, e, inputs...)
			require.Equal(t, tapped[g.Outputs[0].Node.Name].Floats, got[0].Floats, "seed %d, %v\n%s", seed, options, g)
			if first == nil {
				first = run(t, load(t, g, Options{Threads: 1}), inputs...)
			}
			require.Equal(t, first, got, "seed %d, %v\n%s", seed, options, g)
			layers, err := e.Time(t.Context(), inputs, 0)
			require.NoError(t, err)
			for _, l := range layers {
				kernels.WriteString(l.Kernel + " ")
			}
		}
	}
	fusions := []string{"dequantize+mul+quantize", "add+quantize", "resize+quantize"}
	if !testing.Short() { // which has too few graphs for the rarest
		fusions = append(fusions, "silu+quantize")
	}
	for _, fused := range fusions {
		require.True(t, strings.Contains(kernels.String(), fused), "no kernel ran %s", fused)
	}
}

// kept copies a tapped value. Those with a scale for each channel come as reals, and get their codes back.
func kept(n *graph.Node, v Tensor) Tensor {
	own := Tensor{Shape: slices.Clone(v.Shape), Uint8s: slices.Clone(v.Uint8s)}
	if n.Channels == nil {
		own.Floats = slices.Clone(v.Floats)
		return own
	}
	for i, x := range v.Floats {
		own.Uint8s = append(own.Uint8s, n.Channels[i/geometry.Batch(v.Shape).Pixels%len(n.Channels)].Quantize(x))
	}
	return own
}

func requireEachNode(t *testing.T, b *builder, tapped map[string]Tensor, context ...any) {
	for _, n := range b.g.Nodes {
		got, found := tapped[n.Name]
		if !found || len(n.Inputs) == 0 {
			continue
		}
		operands, _ := b.operands(n)
		for i, in := range n.Inputs {
			if v, found := tapped[in.Name]; found {
				operands[i] = valueOf(v)
			}
		}
		want, err := reference.Node(n, operands...)
		require.NoError(t, err)
		tolerance := 2e-5
		if n.Type().IsCodes() || n.Inputs[0].Type().IsCodes() {
			tolerance = 0
		}
		requireClose(t, want, got, tolerance, append(context, n.Name, "\n", b.g)...)
	}
}

// tapAll returns a copy of every node's value.
func tapAll(t *testing.T, e *Engine, g *graph.Graph, inputs []Tensor) map[string]Tensor {
	t.Helper()
	tapped := map[string]Tensor{}
	require.NoError(t, e.Tap(t.Context(), inputs, func(node string, v Tensor) error {
		tapped[node] = kept(g.Find(node), v)
		return nil
	}))
	return tapped
}
