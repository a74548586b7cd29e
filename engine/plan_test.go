package engine

import (
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/testkit/reference"
)

// kernelsOf lists the kernel of each layer of a model on the portable set, with "layer" for that of a weighted one.
func kernelsOf(t *testing.T, b *builder) []string {
	t.Helper()
	e := load(t, b.g, Options{Threads: 1})
	requireReference(t, b.g, e, b.tensors(0))
	s, err := e.scheduleFor(nil)
	require.NoError(t, err)
	var names []string
	for _, step := range s.full.steps {
		name := strings.TrimPrefix(step.kernel, "generic/")
		if step.unit.weights != nil && name != "copy" && name != "transpose" {
			name = "layer"
		}
		names = append(names, name)
	}
	return names
}

func TestClassifierMakesNoCopies(t *testing.T) {
	b := newBuilder(0)
	x := b.conv(b.quantize(b.input(nil, 2, 3, 6, 6)), 4, 1, square(3, 1, 1))
	b.output(b.logits(b.node(graph.Flatten, graph.Attrs{Axis: 1}, x), 10))
	require.Equal(t, []string{"quantize", "layer", "layer"}, kernelsOf(t, b))
}

func TestChannelsLastModelMakesNoCopies(t *testing.T) {
	b := newBuilder(0)
	transpose := func(x *graph.Node, dims ...int) *graph.Node {
		return b.node(graph.Transpose, graph.Attrs{Dims: dims}, x)
	}
	x := transpose(b.quantize(b.input(nil, 1, 6, 7, 3)), 0, 3, 1, 2)
	x = b.node(graph.Pad, graph.Attrs{Pad: &graph.Padding{Before: []int{0, 0, 0, 1}, After: []int{0, 0, 1, 2}, Mode: graph.Constant}}, x)
	x = transpose(b.conv(x, 4, 1, square(3, 2, 0)), 0, 2, 3, 1)
	x = b.scaled(graph.Add, graph.Attrs{}, x, b.constant(x, 4))
	b.output(b.dequantize(x), b.logits(b.node(graph.Reshape, graph.Attrs{Dims: []int{0, -1}}, x), 5))
	require.Equal(t, []string{"quantize", "layer", "add", "dequantize", "layer"}, kernelsOf(t, b))
}

func TestDequantizeGivesChannelsFirstInOnePass(t *testing.T) {
	b := newBuilder(0)
	b.output(b.dequantize(b.conv(b.quantize(b.input(nil, 1, 3, 6, 6)), 4, 1, square(3, 1, 1))))
	require.Equal(t, []string{"quantize", "layer", "dequantize"}, kernelsOf(t, b))
}

func TestArenaIsReused(t *testing.T) {
	const size = 16 * 32 * 32
	b := newBuilder(0)
	x := b.quantize(b.input(nil, 1, 16, 2, 2))
	for range 6 {
		x = b.quantize(b.conv(x, 16, 1, square(3, 1, 1)))
		x = b.scaled(graph.Add, graph.Attrs{}, x, x)
	}
	arena, err := load(t, b.output(b.dequantize(x)), Options{}).Arena(map[string][]int{"input0": {1, 16, 32, 32}})
	require.NoError(t, err)
	require.Equal(t, 2*size, arena)
}

func TestOperandIsNotOverwrittenWhileAPartOfItIsRead(t *testing.T) {
	b := newBuilder(0)
	x := b.quantize(b.input(nil, 1, 3, 3000))
	firstRow := b.node(graph.Slice, graph.Attrs{Spans: []graph.Span{{Axis: 1, End: 1, Step: 1}}}, x)
	g := b.output(b.dequantize(b.scaled(graph.Sub, graph.Attrs{}, x, firstRow)))
	requireReference(t, g, load(t, g, Options{}), b.tensors(0))
}

func TestLargeBatchRunsInGroups(t *testing.T) {
	e := load(t, newBuilder(0).digits(), Options{Threads: 1})
	arena, err := e.Arena(map[string][]int{"input0": {100_000, 1, 28, 28}})
	require.NoError(t, err)
	require.LessOrEqual(t, arena, 2*groupBytes)
}

func TestMemoryLimitIsCheckedBeforeAllocating(t *testing.T) {
	b := newBuilder(0)
	x := b.conv(b.quantize(b.input(nil, 1, 1, 4, 4)), 16, 1, square(3, 1, 1))
	e := load(t, b.output(b.node(graph.GlobalMaxPool, graph.Attrs{}, b.conv(x, 16, 1, square(3, 1, 1)))), Options{MemoryLimit: 1 << 20})
	_, err := e.Arena(map[string][]int{"input0": {1, 1, 10_000, 10_000}})
	require.ErrorContains(t, err, `node "input0" (input): not enough memory: a value of shape [1 1 10000 10000] needs 400000000 bytes, more than the memory limit`)
	_, err = e.Arena(map[string][]int{"input0": {1, 1, 200, 200}})
	require.ErrorContains(t, err, "the run needs")
}

func TestEngineLetsGoOfTheGraph(t *testing.T) {
	b := newBuilder(0)
	g, inputs := b.everyIntegerOperation(), b.tensors(1)
	e := load(t, g, Options{})
	want := run(t, e, inputs...)
	var held []weak.Pointer[int8]
	for _, n := range g.Nodes {
		if n.Op == graph.Param {
			clear(n.Value.Floats)
			clear(n.Value.Uint8s)
			if n.Value.DType == graph.I8 {
				held = append(held, weak.Make(&n.Value.Int8s[0]))
			}
		}
		if n.Codes != nil {
			n.Codes.Scale = 1
		}
	}
	*b, *g = builder{}, graph.Graph{}
	runtime.GC()
	require.NotEmpty(t, held)
	for _, weights := range held {
		require.Nil(t, weights.Value())
	}
	require.Equal(t, want, run(t, e, inputs...))
}

func TestWeightsMayComeFromInputs(t *testing.T) {
	b := newBuilder(0)
	x, w, bias := b.input(nil, 2, 4, 5, 5), b.input(nil, 6, 2, 3, 3), b.input(nil, 6)
	x = b.node(graph.Conv, graph.Attrs{Window: new(square(3, 2, 0)), Groups: 2}, x, w, bias)
	x = b.node(graph.Flatten, graph.Attrs{Axis: 1}, b.node(graph.PReLU, graph.Attrs{}, x, bias))
	g := b.output(b.node(graph.Linear, graph.Attrs{}, x, b.node(graph.Transpose, graph.Attrs{Dims: []int{1, 0}}, b.input(nil, 24, 3))))
	e := load(t, g, Options{ISA: fastest()})
	for range 2 {
		inputs := b.tensors(0)
		want, err := reference.Run(g, byName(g, inputs))
		require.NoError(t, err)
		requireClose(t, want["y0"], run(t, e, inputs...)[0], 1e-5)
	}
}

func TestWeightsThatFitNoInputAreRefused(t *testing.T) {
	b := newBuilder(0)
	x := b.input(nil, 1, 2, 4, 4)
	conv := b.conv(x, 3, 1, square(3, 1, 1))
	x.Dims, conv.Window = nil, new(square(2, 1, 1))
	_, err := New(b.output(conv), Options{})
	require.ErrorContains(t, err, "a weight of shape [3 2 3 3] does not fit the kernel [2 2]")
}

func TestLayers(t *testing.T) {
	b := newBuilder(0)
	e := load(t, b.digits(), Options{})
	layers, err := e.Time(t.Context(), b.tensors(3), 0)
	require.NoError(t, err)
	var kinds []string
	var macs []int64
	for _, l := range layers {
		kinds, macs = append(kinds, l.Kind), append(macs, l.MACs)
	}
	require.Equal(t, []string{"quantize", "conv", "max_pool", "conv", "max_pool", "flatten", "linear"}, kinds)
	require.Equal(t, []int64{0, 3 * 784 * 8 * 9, 0, 3 * 196 * 16 * 72, 0, 0, 3 * 7840}, macs)
	require.Equal(t, Layer{Name: layers[5].Name, Kind: "flatten", Kernel: "view", Shape: []int{3, 784}}, layers[5])
	_, err = e.Layers(map[string][]int{"other": {1}})
	require.ErrorContains(t, err, `no input "other"`)
}
