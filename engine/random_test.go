package engine

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/testkit/kerneltest"
	"github.com/qatkit/qatkit/testkit/reference"
)

// growth appends a random operation on x, or gives nil if it does not fit.
type growth func(b *builder, x *graph.Node, shape []int) *graph.Node

var growths = []growth{
	growConv, growConv, growLinear, growChannelwise, growFunction, growBinary, growBinary, growPool, growResize,
	growShuffle, growConcat, growSlice, growGather, growPad, growPaddedConv, growReshape, growTranspose,
	growUnshuffle, growExpand, onFloats(growSteep), onFloats(growCombination), onFloats(growAlongAxes), onFloats(growProduct), onFloats(growRecurrent),
	onFloats(growIndices), onFloats(growResampled),
}

func (b *builder) clip() *graph.Bounds {
	return pick(b, nil, nil, nil, nil, graph.ReLU(), &graph.Bounds{Lo: -0.25, Hi: 0.75}, &graph.Bounds{Lo: 0.125, Hi: 6})
}

// move appends an operation that mostly keeps its operand's scale.
func (b *builder) move(op graph.Op, attrs graph.Attrs, in ...*graph.Node) *graph.Node {
	if b.IntN(12) == 0 {
		attrs.Clip = b.clip()
	}
	return pick(b, b.node, b.node, b.scaled)(op, attrs, in...)
}

func (b *builder) window(rank int) *graph.Window {
	w := &graph.Window{Size: b.ints(rank, 1, 3), Stride: b.ints(rank, 1, 2), Dilation: b.ints(rank, 1, pick(b, 1, 2))}
	if w.Same = pick(b, "", "", "", graph.SameUpper, graph.SameLower); w.Same == "" {
		w.Before, w.After = b.ints(rank, 0, 1), b.ints(rank, 0, 2)
	}
	return w
}

func (b *builder) divisor(n int) int {
	for {
		if d := b.between(1, n); n%d == 0 {
			return d
		}
	}
}

func (b *builder) axis(shape []int) int { return b.IntN(len(shape)) - pick(b, 0, len(shape)) }

func growConv(b *builder, x *graph.Node, shape []int) *graph.Node {
	if len(shape) < 3 || len(shape) > 5 || shape[1] > 40 {
		return nil
	}
	attrs := graph.Attrs{Window: b.window(len(shape) - 2), Groups: pick(b, 1, 1, shape[1], b.divisor(shape[1])), Clip: b.clip()}
	out := attrs.Groups * b.between(1, max(12/attrs.Groups, 1))
	operands := b.weights(x, append([]int{out, shape[1] / attrs.Groups}, attrs.Window.Size...)...)
	return b.scaled(pick(b, graph.Conv, graph.Conv, graph.ConvTranspose), attrs, operands[:b.between(2, 3)]...)
}

func growPaddedConv(b *builder, x *graph.Node, shape []int) *graph.Node {
	if len(shape) < 3 {
		return nil
	}
	rank := b.between(1, len(shape)-2)
	pad := &graph.Padding{Before: b.ints(rank, 0, 2), After: b.ints(rank, 0, 2), Mode: graph.Constant, Fill: pick[float32](b, 0, 0, 0.5)}
	x = b.move(graph.Pad, graph.Attrs{Pad: pad}, x)
	return growConv(b, x, b.shape(x))
}

func growLinear(b *builder, x *graph.Node, shape []int) *graph.Node {
	if len(shape) < 2 {
		return nil
	}
	if len(shape) <= 5 && b.IntN(2) == 0 {
		return b.scaled(graph.Linear, graph.Attrs{Clip: b.clip(), Rank: len(shape) - 2}, b.weights(x, b.between(1, 9), shape[1])...)
	}
	x = b.move(graph.Flatten, graph.Attrs{Axis: 1}, x)
	return b.scaled(graph.Linear, graph.Attrs{Clip: b.clip()}, b.weights(x, b.between(1, 18), b.shape(x)[1])...)
}

func growChannelwise(b *builder, x *graph.Node, shape []int) *graph.Node {
	switch {
	case len(shape) < 2:
		return nil
	case b.IntN(2) == 0:
		return b.scaled(graph.PReLU, graph.Attrs{}, x, b.floatParam(-0.5, 1, pick(b, 1, shape[1])))
	default:
		return b.node(graph.Affine, graph.Attrs{Clip: b.clip()}, x, b.floatParam(0.5, 1, shape[1]), b.floatParam(-2, 2, shape[1]))
	}
}

func growFunction(b *builder, x *graph.Node, shape []int) *graph.Node {
	switch {
	case x.Codes == nil:
		op := pick(b, graph.Clip, graph.LeakyReLU, graph.HardSigmoid, graph.HardSwish, graph.Sigmoid, graph.SiLU, graph.Tanh, graph.Erf, graph.GELU, graph.GELUTanh,
			graph.ELU, graph.Softplus, graph.Mish, graph.Abs, graph.Exp, graph.Softmax, graph.LogSoftmax)
		attrs := graph.Attrs{Alpha: 0.2, Beta: 0.5, Axis: b.axis(shape)}
		if op == graph.Clip || op == graph.Exp {
			attrs.Clip = graph.ReLU6()
		}
		return b.node(op, attrs, x)
	case b.IntN(3) == 0:
		return b.quantize(pick(b, x, b.dequantize(x)))
	default:
		table := b.param(&graph.Tensor{DType: graph.U8, Shape: []int{256}, Uint8s: b.codes(256)})
		return b.add(&graph.Node{Op: graph.Lookup, Inputs: []*graph.Node{x, table}, Codes: &quant.Params{Scale: 0.01, Zero: 99, Hi: 255}})
	}
}

// peer gives an earlier value of the same kind as x that the test accepts, or x.
func (b *builder) peer(x *graph.Node, accept func(shape []int) bool) *graph.Node {
	peers := slices.DeleteFunc(slices.Clone(b.g.Nodes), func(n *graph.Node) bool {
		return n.Type().IsInteger() || n.Op == graph.Param || n.Type().IsCodes() != x.Type().IsCodes() || !accept(b.shape(n))
	})
	return pick(b, append(peers, x)...)
}

func growBinary(b *builder, x *graph.Node, shape []int) *graph.Node {
	op, spans, part := pick(b, graph.Add, graph.Sub, graph.Mul), []graph.Span{}, slices.Clone(shape)
	for axis := range shape {
		if b.IntN(2) == 0 || axis == 0 && b.IntN(2) == 0 {
			spans, part[axis] = append(spans, graph.Span{Axis: axis, End: 1, Step: 1}), 1
		}
	}
	var other *graph.Node
	switch b.IntN(5) {
	case 0:
		other = b.constant(x, part[b.IntN(len(part)+1):]...)
		if x.Codes == nil && b.IntN(2) == 0 {
			return b.node(graph.Div, graph.Attrs{Clip: b.clip()}, x, other)
		}
	case 1: // a constant that is computed, and so folded
		other = b.constant(x, part...)
		other = b.scaled(graph.Add, graph.Attrs{}, other, other)
	case 2:
		other = b.node(graph.Slice, graph.Attrs{Spans: spans}, x)
	default:
		other = b.peer(x, func(s []int) bool {
			joint, err := (&graph.Node{Op: op}).Shape(shape, s)
			return err == nil && graph.Elements(joint) <= maxElements
		})
	}
	if b.IntN(2) == 0 {
		x, other = other, x
	}
	return b.scaled(op, graph.Attrs{Clip: b.clip()}, x, other)
}

func growPool(b *builder, x *graph.Node, shape []int) *graph.Node {
	if len(shape) < 3 {
		return nil
	}
	op := pick(b, graph.MaxPool, graph.MaxPool, graph.AvgPool, graph.AvgPool, graph.GlobalMaxPool, graph.GlobalAvgPool)
	attrs := graph.Attrs{Window: b.window(len(shape) - 2), CountPad: b.IntN(2) == 0}
	attrs.Window.Ceil = attrs.Window.Same == "" && b.IntN(2) == 0
	if op == graph.MaxPool && x.Codes == nil { // a window on padding alone would give −Inf
		attrs.Clip = &graph.Bounds{Lo: -9, Hi: math.MaxFloat32}
		return b.node(op, attrs, x)
	}
	return b.move(op, attrs, x)
}

func growResize(b *builder, x *graph.Node, shape []int) *graph.Node {
	if len(shape) < 3 || len(shape) > 5 {
		return nil
	}
	r := &graph.Resampling{
		Sampling:  pick(b, graph.Interpolate, graph.Interpolate, graph.Interpolate, graph.Floor, graph.Ceil, graph.RoundDown, graph.RoundUp),
		Alignment: pick(b, graph.Asymmetric, graph.HalfPixel, graph.PyTorchHalfPixel, graph.AlignCorners),
	}
	if b.IntN(2) == 0 {
		r.Factors = []float32{pick[float32](b, 0.5, 1.5, 2)}
	} else {
		r.Sizes = b.ints(len(shape)-2, 1, 7)
	}
	return b.move(graph.Resize, graph.Attrs{Resize: r}, x)
}

func growShuffle(b *builder, x *graph.Node, shape []int) *graph.Node {
	if len(shape) < 3 || len(shape) > 5 || shape[1] > 40 {
		return nil
	}
	ones := slices.Repeat([]int{1}, len(shape)-2)
	x = b.conv(x, b.between(1, 3)<<len(ones), 1, graph.Window{Size: ones})
	return b.move(graph.PixelShuffle, graph.Attrs{Block: 2, BlocksFirst: b.IntN(2) == 0}, x)
}

func growConcat(b *builder, x *graph.Node, shape []int) *graph.Node {
	join := &graph.Node{Op: graph.Concat, Attrs: graph.Attrs{Axis: b.axis(shape)}}
	parts := []*graph.Node{x}
	for range b.between(0, 2) {
		parts = append(parts, b.peer(x, func(s []int) bool {
			_, err := join.Shape(shape, s)
			return err == nil
		}))
	}
	if b.IntN(6) == 0 {
		parts = append(parts, b.constant(x, shape...))
	}
	return b.move(graph.Concat, join.Attrs, parts...)
}

func growSlice(b *builder, x *graph.Node, shape []int) *graph.Node {
	spans := listOf(b.between(1, 2), func() graph.Span {
		if b.IntN(3) == 0 {
			return graph.Span{Axis: b.axis(shape), Start: -1, End: -graph.ToEnd, Step: -b.between(1, 2)}
		}
		return graph.Span{Axis: b.axis(shape), Start: b.between(0, 2), End: pick(b, -1, graph.ToEnd), Step: b.between(1, 2)}
	})
	return b.move(graph.Slice, graph.Attrs{Spans: spans}, x)
}

func growGather(b *builder, x *graph.Node, shape []int) *graph.Node {
	axis := b.IntN(len(shape))
	return b.move(graph.Gather, graph.Attrs{Axis: axis, Dims: b.ints(b.between(1, 2*shape[axis]), -shape[axis], shape[axis]-1)}, x)
}

func growPad(b *builder, x *graph.Node, shape []int) *graph.Node {
	rank := b.between(1, min(len(shape), 4))
	return b.move(graph.Pad, graph.Attrs{Pad: &graph.Padding{
		Before: b.ints(rank, -1, 2), After: b.ints(rank, -1, 2), Fill: 0.25,
		Mode: pick(b, graph.Constant, graph.Reflect, graph.Replicate, graph.Circular),
	}}, x)
}

func growReshape(b *builder, x *graph.Node, shape []int) *graph.Node {
	dims, rest := []int{0}, graph.Elements(shape[1:])
	if b.IntN(5) == 0 {
		dims, rest = nil, graph.Elements(shape)
	}
	for range b.between(0, 2) {
		dims = append(dims, b.divisor(rest))
		rest /= dims[len(dims)-1]
	}
	return b.move(graph.Reshape, graph.Attrs{Dims: append(dims, -1)}, x)
}

func growTranspose(b *builder, x *graph.Node, shape []int) *graph.Node {
	dims, fixed := []int(channelsFirst(len(shape))), pick(b, 0, 1, 1, 1)
	b.Shuffle(len(dims)-fixed, func(i, j int) { dims[fixed+i], dims[fixed+j] = dims[fixed+j], dims[fixed+i] })
	return b.move(graph.Transpose, graph.Attrs{Dims: dims}, x)
}

func growUnshuffle(b *builder, x *graph.Node, shape []int) *graph.Node {
	if len(shape) < 3 || len(shape) > 4 {
		return nil
	}
	x = b.move(graph.Resize, graph.Attrs{Resize: &graph.Resampling{Sizes: []int{4, 2}[:len(shape)-2], Sampling: graph.Floor, Alignment: graph.Asymmetric}}, x)
	return b.move(graph.PixelUnshuffle, graph.Attrs{Block: 2, BlocksFirst: b.IntN(2) == 0}, x)
}

func growExpand(b *builder, x *graph.Node, shape []int) *graph.Node {
	dims := slices.Repeat([]int{1}, len(shape))
	if at := slices.Index(shape[1:], 1); at >= 0 {
		dims[1+at] = b.between(2, 3)
	}
	return b.move(graph.Expand, graph.Attrs{Dims: dims}, x)
}

func onFloats(grow growth) growth {
	return func(b *builder, x *graph.Node, shape []int) *graph.Node {
		if x.Codes != nil {
			return nil
		}
		return grow(b, x, shape)
	}
}

func growSteep(b *builder, x *graph.Node, _ []int) *graph.Node {
	x = b.node(graph.Clip, graph.Attrs{Clip: &graph.Bounds{Lo: 0.3, Hi: 3.7}}, x)
	for range 2 {
		op := pick(b, graph.Sqrt, graph.Reciprocal, graph.Log, graph.Sin, graph.Cos, graph.RoundToEven, graph.RoundToFloor, graph.RoundToCeil, graph.Sign)
		b.output(b.node(op, graph.Attrs{}, x))
	}
	return b.node(graph.Pow, graph.Attrs{}, x, b.floatParam(-1, 1, 1))
}

func growCombination(b *builder, x *graph.Node, shape []int) *graph.Node {
	other := b.constant(x, shape[b.IntN(len(shape)):]...)
	y := b.node(pick(b, graph.Minimum, graph.Maximum, graph.Equal, graph.Less, graph.LessOrEqual), graph.Attrs{}, x, other)
	batch := b.add(&graph.Node{Op: graph.Size, Attrs: graph.Attrs{Number: float64(b.g.Inputs()[0].Dims[0]), Sizes: []string{"x0.0"}}})
	return pick(b, y, b.node(graph.Where, graph.Attrs{}, b.node(graph.Less, graph.Attrs{}, x, batch), other, y))
}

// growIndices picks values by their rank, after arithmetic on the indices that keeps them in range.
func growIndices(b *builder, x *graph.Node, shape []int) *graph.Node {
	axis := b.IntN(len(shape))
	if axis == 0 { // whose size changes with the batch
		return nil
	}
	exact := func(op graph.Op, attrs graph.Attrs, in ...*graph.Node) *graph.Node {
		n := &graph.Node{Op: op, Attrs: attrs, Inputs: in}
		n.Element, _ = n.ResultElement()
		return b.add(n)
	}
	number := func(v int) *graph.Node {
		return b.add(&graph.Node{Op: graph.Param, Value: graph.Scalar(graph.I64, float64(v)), Element: graph.I64})
	}
	steps := b.node(graph.RoundToFloor, graph.Attrs{}, b.node(graph.Mul, graph.Attrs{}, x, b.floatParam(2, 3, 1))) // with ties
	if graph.Elements(shape[1:]) <= 100 {                                                                          // since the reference is slow
		near := exact(graph.Reshape, graph.Attrs{Dims: []int{0, -1, 1}}, steps)
		far := exact(graph.Mul, graph.Attrs{}, near, near)
		corners, scores := exact(graph.Concat, graph.Attrs{Axis: 2}, near, far, far, near), exact(graph.Transpose, graph.Attrs{Dims: []int{0, 2, 1}}, near)
		b.output(exact(graph.NMS, graph.Attrs{Dims: []int{3}, Alpha: 0.21, Beta: -4}, corners, scores))
	}
	top := exact(graph.TopK, graph.Attrs{Axis: axis, Dims: []int{b.between(1, shape[axis])}, Ascending: b.IntN(2) == 0}, steps)
	top = exact(pick(b, graph.BitwiseAnd, graph.BitwiseOr, graph.BitwiseXor, graph.ShiftLeft, graph.ShiftRight), graph.Attrs{}, top, number(b.between(1, 3)))
	top = exact(pick(b, graph.Remainder, graph.FMod), graph.Attrs{}, top, number(shape[axis]))
	if b.IntN(2) == 0 {
		return exact(graph.GatherElements, graph.Attrs{Axis: axis}, x, top)
	}
	rows := exact(graph.Reshape, graph.Attrs{Dims: slices.Concat(make([]int, axis), []int{-1, 1})}, top)
	b.output(exact(graph.GatherND, graph.Attrs{Axis: axis}, x, rows))
	return x
}

func growResampled(b *builder, x *graph.Node, shape []int) *graph.Node {
	axes := len(shape) - 2
	if axes < 1 || axes > 3 {
		return nil
	}
	r := &graph.Resampling{Sampling: graph.Cubic, Alignment: pick(b, graph.HalfPixel, graph.AlignCorners)}
	if b.IntN(2) == 0 {
		r.Sizes, r.CubicA, r.ExcludeOutside = b.ints(axes, 1, 7), -0.5, b.IntN(2) == 0
		return b.node(graph.Resize, graph.Attrs{Resize: r}, x)
	}
	r.Sampling = pick(b, graph.Cubic, graph.Interpolate, graph.RoundEven)
	grid := b.floatParam(-1.5, 1.5, slices.Concat(shape[:1], b.ints(axes, 1, 4), []int{axes})...)
	return b.node(graph.GridSample, graph.Attrs{Resize: r, Pad: &graph.Padding{Mode: pick(b, graph.Constant, graph.Replicate, graph.Reflect)}}, x, grid)
}

func growAlongAxes(b *builder, x *graph.Node, shape []int) *graph.Node {
	axes := b.Perm(len(shape))[:b.between(1, min(len(shape), 2))]
	drop := len(axes) < len(shape) && b.IntN(2) == 0
	switch op := pick(b, graph.ReduceSum, graph.ReduceMean, graph.ReduceMin, graph.ReduceMax, graph.ArgMax, graph.CumSum, graph.LayerNorm, graph.GroupNorm); {
	case op == graph.GroupNorm && len(shape) > 1:
		return b.node(op, graph.Attrs{Groups: pick(b, 0, b.divisor(shape[1])), Epsilon: 0.1}, x)
	case op == graph.GroupNorm || op == graph.LayerNorm:
		return b.node(graph.LayerNorm, graph.Attrs{Dims: axes, Epsilon: 0.1}, x)
	case op == graph.ArgMax && len(shape) < 4 && b.IntN(2) == 0:
		rows, width := 5*shape[axes[0]], b.between(1, 9)
		table := &graph.Tensor{DType: graph.I8, Shape: []int{rows, width}, Int8s: rawbytes.View[int8](b.codes(rows * width)), Scales: b.uniform(rows, 0.001, 0.01), Bits: 8}
		return b.node(graph.Embedding, graph.Attrs{}, b.node(op, graph.Attrs{Dims: axes[:1], Drop: drop}, x), b.param(table))
	case op == graph.ArgMax:
		return b.node(graph.Take, graph.Attrs{}, b.floatParam(-1, 1, 5*shape[axes[0]]), b.node(op, graph.Attrs{Dims: axes[:1], Drop: drop}, x))
	default:
		return b.node(op, graph.Attrs{Dims: axes, Drop: drop && op != graph.CumSum, Axis: axes[0]}, x)
	}
}

func growProduct(b *builder, x *graph.Node, shape []int) *graph.Node {
	if len(shape) < 2 {
		return nil
	}
	order := []int(channelsFirst(len(shape)))
	slices.Reverse(order[len(order)-2:])
	other := pick(b, b.node(graph.Transpose, graph.Attrs{Dims: order}, x), b.floatParam(-1, 1, shape[len(shape)-1], 3))
	y := b.node(graph.MatMul, graph.Attrs{}, b.node(graph.Tanh, graph.Attrs{}, x), other)
	return b.node(graph.Choose, graph.Attrs{Axis: b.IntN(2)}, x, y)
}

func growRecurrent(b *builder, x *graph.Node, shape []int) *graph.Node {
	if len(shape) < 2 {
		return nil
	}
	op, units, gates := graph.GRU, b.between(1, 9), 3
	if b.IntN(2) == 0 {
		op, gates = graph.LSTM, 4
	}
	x = b.node(graph.Reshape, graph.Attrs{Dims: []int{0, 0, -1}}, b.node(graph.Tanh, graph.Attrs{}, x))
	x = b.node(graph.Linear, graph.Attrs{Rank: 1}, b.weights(x, gates*units, shape[1])...)
	return b.node(op, graph.Attrs{ResetFirst: b.IntN(2) == 0}, x, b.floatParam(-1, 1, 1, (gates-2)*units), b.floatParam(-0.3, 0.3, gates*units, units))
}

// maxElements stops a random graph from growing a value that is already large.
const maxElements = 900

func (b *builder) random(integer bool) *graph.Graph {
	var values []*graph.Node
	shape := append([]int{b.between(1, 3), b.between(1, 9)}, b.ints(b.between(1, 3), 1, 6)...)
	for range b.between(1, 2) {
		var x *graph.Node
		switch {
		case !integer:
			x = b.input(nil, shape...)
		case b.IntN(3) == 0:
			x = b.input(&quant.Params{Scale: 0.01, Zero: uint8(b.Uint32()), Hi: 255}, shape...)
			x.Signed = b.IntN(2) == 0
		default:
			x = b.quantize(b.input(nil, shape...))
		}
		values = append(values, x)
	}
	for range 10 {
		x := pick(b, values[len(values)-1], values[len(values)-1], values[len(values)-1], pick(b, values...))
		if graph.Elements(b.shape(x)) > maxElements {
			continue
		}
		if y := pick(b, growths...)(b, x, b.shape(x)); y != nil {
			values = append(values, y)
		}
	}
	for _, y := range append(listOf(b.between(0, 2), func() *graph.Node { return pick(b, values...) }), values[len(values)-1]) {
		if integer && b.IntN(2) == 0 {
			y = b.dequantize(y)
		}
		b.output(y).Outputs[len(b.g.Outputs)-1].Signed = y.Codes != nil && b.IntN(2) == 0
	}
	return b.g
}

// requireClose allows the given error, as a share of the largest value or of 1.
func requireClose(t *testing.T, want reference.Value, got Tensor, tolerance float64, context ...any) {
	t.Helper()
	v := valueOf(got)
	if !slices.Equal(want.Shape, v.Shape) || len(want.Data) != len(v.Data) {
		t.Fatalf("shape %v with %d values, want %v\n%s", v.Shape, len(v.Data), want.Shape, fmt.Sprintln(context...))
	}
	tolerance *= max(1, slices.Max(want.Data), -slices.Min(want.Data))
	for i, x := range v.Data {
		if !(math.Abs(x-want.Data[i]) <= tolerance) {
			t.Fatalf("element %d of %v is %v, want %v\n%s", i, v.Shape, x, want.Data[i], fmt.Sprintln(context...))
		}
	}
}

// variations are the ways to divide work, from none to as fine as can be.
var variations = []Options{{Threads: 1}, {Threads: 3, taskBytes: 16, groupBytes: 1}, {Threads: 2, taskBytes: 256, groupBytes: 2000}}

func checkRandomGraphs(t *testing.T, integer bool, graphs uint64, tolerance float64) (ran map[graph.Op]bool) {
	ran = map[graph.Op]bool{}
	for seed := range graphs {
		b := newBuilder(seed)
		g := b.random(integer)
		for trial, batch := range []int{0, 1, 5} {
			inputs := b.tensors(batch)
			want, err := reference.Run(g, byName(g, inputs))
			if err != nil && batch > 0 {
				continue // the graph has its batch size built in
			}
			require.NoError(t, err)
			var trace map[string]reference.Value
			if trial == 0 {
				trace, _ = reference.Trace(g, byName(g, inputs))
			}
			for _, isa := range kerneltest.ISAs(t) {
				options := variations[(trial+int(seed))%len(variations)]
				options.ISA = isa
				e := load(t, g, options)
				if trace != nil {
					require.NoError(t, e.Tap(t.Context(), inputs, func(node string, v Tensor) error {
						requireClose(t, trace[node], v, tolerance, "seed", seed, options, node, "\n", g)
						ran[g.Find(node).Op] = true
						return nil
					}))
				}
				run(t, e, b.tensors(batch)...) // leaves other numbers in the arena
				for i, y := range run(t, e, inputs...) {
					requireClose(t, want[g.Outputs[i].Name], y, tolerance, "seed", seed, options, "batch", batch, "output", i, "\n", g)
				}
			}
		}
	}
	return ran
}

func TestRandomGraphsMatchTheReference(t *testing.T) {
	ran := checkRandomGraphs(t, true, 250, 0)
	maps.Copy(ran, checkRandomGraphs(t, false, 250, 2e-5))
	for op := range operations {
		require.True(t, ran[op] || op == graph.Param, "no graph held %s", op)
	}
}

// toChannelsLast gives the bytes of a value in the layout that a Step takes.
func toChannelsLast(v reference.Value, isCodes bool) []byte {
	if len(v.Shape) > 2 {
		v, _ = reference.Node(&graph.Node{Op: graph.Transpose, Attrs: graph.Attrs{Dims: channelsLast(len(v.Shape))}, Inputs: []*graph.Node{{}}}, v)
	}
	if !isCodes {
		return rawbytes.View[byte](v.Floats())
	}
	codes := make([]uint8, len(v.Data))
	for i, code := range v.Data {
		codes[i] = uint8(code)
	}
	return codes
}

func TestNodeAloneFollowsChangingScales(t *testing.T) {
	team := kernels.NewTeam(2)
	for seed := range uint64(100) {
		b := newBuilder(seed)
		for _, n := range b.random(true).Nodes {
			if len(n.Inputs) == 0 || n.Op.Weighted() {
				continue
			}
			operands, shapes := b.operands(n)
			s, err := PlanNode(n, shapes, Options{ISA: fastest(), Threads: 2, taskBytes: 64})
			require.NoError(t, err)
			if n.Codes != nil {
				n.Codes.Scale *= 1.25
			}
			var src [][]byte
			for i, in := range n.Inputs {
				src = append(src, toChannelsLast(operands[i], typeOf(in).IsCodes()))
			}
			value, err := reference.Node(n, operands...)
			require.NoError(t, err)
			want := toChannelsLast(value, n.Codes != nil)
			got := make([]byte, len(want))
			s.Run(team, kernels.Aligned[byte](s.Scratch), got, src...)
			require.Equal(t, want, got, "seed %d, %s", seed, n.Name)
			require.Equal(t, value.Shape, s.Shape)
		}
	}
}
