package engine

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/testkit/kerneltest"
	"github.com/qatkit/qatkit/testkit/reference"
)

func grid(scale float32, zero uint8) *quant.Params {
	return &quant.Params{Scale: scale, Zero: zero, Hi: 255}
}

func line(codes ...uint8) Tensor { return Tensor{Shape: []int{1, 1, len(codes)}, Uint8s: codes} }

func TestKnownAnswers(t *testing.T) {
	type model func(b *builder, in []*graph.Node) *graph.Node
	conv := func(window graph.Window, out *quant.Params, clip *graph.Bounds, weights ...int8) model {
		return func(b *builder, in []*graph.Node) *graph.Node {
			shape := []int{1, b.shape(in[0])[1], window.Size[0]}
			w := b.param(&graph.Tensor{DType: graph.I8, Shape: shape, Int8s: weights, Scales: []float32{1}, Bits: 8})
			attrs := graph.Attrs{Window: &window, Groups: 1, Clip: clip}
			return b.add(&graph.Node{Op: graph.Conv, Attrs: attrs, Inputs: append(in, w), Codes: out})
		}
	}
	node := func(op graph.Op, attrs graph.Attrs, out *quant.Params) model {
		return func(b *builder, in []*graph.Node) *graph.Node {
			return b.add(&graph.Node{Op: op, Attrs: attrs, Inputs: in, Codes: out})
		}
	}
	window := func(size, stride, padding int, ceil bool) *graph.Window {
		return &graph.Window{Size: []int{size}, Stride: []int{stride}, Before: []int{padding}, After: []int{padding}, Ceil: ceil}
	}
	unit, narrow, point := grid(1, 0), &quant.Params{Scale: 1, Lo: 9, Hi: 255}, *window(1, 1, 0, false)
	for _, c := range []struct {
		name   string
		inputs []Tensor
		grids  []*quant.Params
		model  model
		want   []uint8
	}{
		{
			"ReLU stops at the zero point", []Tensor{line(123, 133)}, []*quant.Params{grid(1, 128)},
			conv(point, grid(1, 128), graph.ReLU(), 1), []uint8{128, 133},
		},
		{
			"products do not saturate", []Tensor{{Shape: []int{1, 4, 1}, Uint8s: []uint8{255, 255, 255, 255}}}, []*quant.Params{unit},
			conv(point, grid(1024, 0), nil, 127, 127, 127, 127), []uint8{127},
		},
		{
			"padding is the zero point", []Tensor{line(129, 129, 129)}, []*quant.Params{grid(1, 128)},
			conv(*window(3, 1, 1, false), unit, nil, 1, 1, 1), []uint8{2, 3, 2},
		},
		{
			"concat brings its operands to one scale", []Tensor{line(255), line(255)}, []*quant.Params{grid(1.0/255, 0), grid(100.0/255, 0)},
			node(graph.Concat, graph.Attrs{Axis: 2}, grid(100.0/255, 0)), []uint8{3, 255},
		},
		{"an accumulator is rounded once", []Tensor{line(5)}, []*quant.Params{unit}, conv(point, grid(4, 0), nil, 1), []uint8{1}},
		{
			"quantize rounds to even and saturates",
			[]Tensor{{Shape: []int{7}, Floats: []float32{0.5, 1.5, 2.5, -0.5, -1.5, 1e10, -1e10}}}, []*quant.Params{nil},
			node(graph.Quantize, graph.Attrs{}, grid(1, 129)), []uint8{129, 131, 131, 129, 127, 255, 0},
		},
		{
			"an average rounds to even", []Tensor{line(0, 1, 1, 2, 2, 3)}, []*quant.Params{unit},
			node(graph.AvgPool, graph.Attrs{Window: window(2, 2, 0, false)}, unit), []uint8{0, 2, 2},
		},
		{
			"ceil mode drops a window that starts in the padding", []Tensor{line(1, 2, 3, 4, 5)}, []*quant.Params{unit},
			node(graph.MaxPool, graph.Attrs{Window: window(2, 2, 1, true)}, unit), []uint8{1, 3, 5},
		},
		{
			"a maximum of nothing is the lowest code", []Tensor{line(20)}, []*quant.Params{narrow},
			node(graph.MaxPool, graph.Attrs{Window: window(1, 1, 1, false)}, narrow), []uint8{9, 20, 9},
		},
		{
			"an average counts padding but no overhang", []Tensor{line(6, 6, 6, 6)}, []*quant.Params{unit},
			node(graph.AvgPool, graph.Attrs{Window: window(3, 2, 1, true), CountPad: true}, unit), []uint8{4, 6, 3},
		},
		{
			"same padding puts the odd cell last", []Tensor{line(1, 2, 3, 4)}, []*quant.Params{unit},
			conv(graph.Window{Size: []int{2}, Same: graph.SameUpper}, unit, nil, 1, 10), []uint8{21, 32, 43, 4},
		},
		{
			"linear resize blends neighbours", []Tensor{line(0, 10)}, []*quant.Params{unit},
			node(graph.Resize, graph.Attrs{Resize: &graph.Resampling{Factors: []float32{2}, Sampling: graph.Interpolate, Alignment: graph.HalfPixel}}, unit),
			[]uint8{0, 2, 8, 10},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBuilder(0)
			var in []*graph.Node
			for i, x := range c.inputs {
				in = append(in, b.input(c.grids[i], x.Shape...))
			}
			g := b.output(c.model(b, in))
			for _, isa := range kerneltest.ISAs(t) {
				e := load(t, g, Options{ISA: isa})
				require.Equal(t, c.want, run(t, e, c.inputs...)[0].Uint8s, isa)
				requireReference(t, g, e, c.inputs)
			}
		})
	}
}

// everyIntegerOperation builds a small model that holds each operation on codes, and each kind of convolution.
func (b *builder) everyIntegerOperation() *graph.Graph {
	none, pool := graph.Attrs{}, graph.Attrs{Window: new(square(3, 2, 1))}
	image := b.quantize(b.input(nil, 1, 3, 10, 10))
	stem := b.conv(image, 16, 1, square(3, 1, 1))
	small := b.node(graph.MaxPool, pool, stem)
	x := b.conv(b.conv(b.conv(small, 16, 16, square(3, 1, 1)), 20, 1, square(1, 1, 0)), 16, 2, square(3, 1, 1))
	x = b.scaled(graph.Add, graph.Attrs{Clip: graph.ReLU()}, x, b.conv(small, 16, 1, square(3, 1, 1)))
	x = b.scaled(graph.Sub, none, x, b.scaled(graph.AvgPool, pool, stem))
	table := b.param(&graph.Tensor{DType: graph.U8, Shape: []int{256}, Uint8s: b.codes(256)})
	x = b.scaled(graph.Mul, none, x, b.node(graph.Lookup, none, b.scaled(graph.GlobalAvgPool, none, x), table))
	x = b.node(graph.Affine, none, x, b.floatParam(0.5, 1, 16), b.floatParam(-2, 2, 16))
	x = b.quantize(b.scaled(graph.PReLU, none, x, b.floatParam(-0.5, 1, 16)))

	resize := func(s graph.Sampling) graph.Attrs {
		return graph.Attrs{Resize: &graph.Resampling{Factors: []float32{2}, Sampling: s, Alignment: graph.HalfPixel}}
	}
	few := b.node(graph.Slice, graph.Attrs{Spans: []graph.Span{{Axis: 1, Start: 1, End: graph.ToEnd, Step: 4}}}, x)
	large := b.scaled(graph.Concat, graph.Attrs{Axis: 1},
		b.scaled(graph.ConvTranspose, graph.Attrs{Window: new(square(2, 2, 0)), Groups: 1}, b.weights(x, 4, 16, 2, 2)...),
		b.node(graph.PixelShuffle, graph.Attrs{Block: 2}, x),
		b.scaled(graph.Resize, resize(graph.Interpolate), few),
		b.node(graph.Resize, resize(graph.Floor), few))
	large = b.node(graph.Pad, graph.Attrs{Pad: &graph.Padding{Before: []int{1, 0}, After: []int{0, 2}, Mode: graph.Reflect}}, large)
	rows := b.node(graph.Reshape, graph.Attrs{Dims: []int{0, 12, -1}}, b.node(graph.Transpose, graph.Attrs{Dims: []int{0, 3, 1, 2}}, large))
	features := b.node(graph.Flatten, graph.Attrs{Axis: 1}, x)
	hidden := b.scaled(graph.Linear, none, b.weights(features, 12, 400)...)
	return b.output(b.logits(hidden, 5), b.dequantize(large), rows, b.node(graph.GlobalMaxPool, none, large))
}

func TestSameBitsOnEveryInstructionSet(t *testing.T) {
	const want = "e5a3af262ef72aa7ca5a71a91045c52a5fba04d8c030639ea9cffc59d99b29c1"
	b := newBuilder(7)
	g, inputs := b.everyIntegerOperation(), b.tensors(1)
	hash := func(values []reference.Value) string {
		var data []byte
		for _, v := range values {
			data, _ = binary.Append(data, binary.LittleEndian, v.Floats())
		}
		return fmt.Sprintf("%x", sha256.Sum256(data))
	}
	byReference, err := reference.Run(g, byName(g, inputs))
	require.NoError(t, err)
	var values []reference.Value
	for _, out := range g.Outputs {
		values = append(values, byReference[out.Name])
	}
	require.Equal(t, want, hash(values), "the reference")
	for _, isa := range kerneltest.ISAs(t) {
		for i, y := range run(t, load(t, g, Options{ISA: isa, Threads: 1}), inputs...) {
			values[i] = valueOf(y)
		}
		require.Equal(t, want, hash(values), isa)
		t.Logf("ran %s", isa)
	}
}

func TestSampleDoesNotDependOnItsBatch(t *testing.T) {
	b := newBuilder(2)
	g, x := b.digits(), b.tensors(4)[0]
	whole := run(t, load(t, g, Options{Threads: 1}), x)[0]
	kerneltest.EachISA(t, func(t *testing.T, isa kernels.ISA) {
		e := load(t, g, Options{ISA: isa, Threads: 2})
		for _, batch := range []int{1, 3} {
			last := Tensor{Shape: []int{batch, 1, 28, 28}, Floats: x.Floats[(4-batch)*784:]}
			require.Equal(t, whole.Floats[(4-batch)*10:], run(t, e, last)[0].Floats)
		}
	})
}
