package modelfile

import (
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// samples are the contents of testdata/v1, and so must never change.
var samples = map[string]func() *File{"checkpoint": checkpoint, "int8": quantized, "half": halves}

type builder struct{ *graph.Graph }

func (b builder) op(name string, op graph.Op, attrs graph.Attrs, inputs ...*graph.Node) *graph.Node {
	return b.Add(&graph.Node{Name: name, Op: op, Attrs: attrs, Inputs: inputs})
}

func (b builder) param(name string, t *graph.Tensor) *graph.Node {
	return b.Add(&graph.Node{Name: name, Op: graph.Param, Value: t})
}

func (b builder) observe(in *graph.Node, o *graph.Observer) *graph.Node {
	return b.Add(&graph.Node{Name: in.Name + ".observer", Op: graph.Observe, Inputs: []*graph.Node{in}, Observer: o})
}

func checkpoint() *File {
	b := builder{&graph.Graph{Stage: graph.Prepared, Meta: map[string]string{"classes": `["<cat>","犬"]`}}}
	shared := &graph.Observer{
		Kind: "moving_average", Options: map[string]float64{"momentum": 0.01}, Bits: 8,
		Scales: []float32{0.1}, Zero: 3, State: []float64{math.Inf(1), 1.0 / 3},
	}
	x := b.observe(b.op("x", graph.Input, graph.Attrs{Dims: []int{1, 1, 4}}), shared)
	w := b.observe(b.param("conv.weight", graph.Floats([]float32{0.1, -1}, 2, 1, 1)),
		&graph.Observer{Kind: "min_max", Bits: 4, Weight: true, PerChannel: true, Frozen: true, Scales: []float32{0.02, 0.2}})
	// These two names are taken in the file: by its metadata, and by the scales of an observer.
	gamma, beta := b.param("__metadata__", graph.Floats([]float32{1, 2}, 2)), b.param("x.observer:scales", graph.Floats([]float32{0, 1}, 2))
	gamma.Trainable = true
	conv := b.op("conv", graph.Conv, graph.Attrs{Window: &graph.Window{Size: []int{1}}, Groups: 1, Epsilon: 1e-5, Clip: graph.ReLU()}, x, w, nil, gamma, beta)
	pad := b.op("pad", graph.Pad, graph.Attrs{Pad: &graph.Padding{Before: []int{1}, After: []int{0}, Mode: graph.Constant, Fill: float32(math.Inf(-1))}}, conv)
	b.Outputs = []graph.Output{{Name: "y", Node: b.observe(pad, shared)}}
	return &File{
		Graph:   b.Graph,
		Tensors: map[string]*graph.Tensor{"conv.weight/momentum": graph.Floats([]float32{1e-9, 3}, 2), "rate": graph.Floats([]float32{0.5})},
		State:   map[string]string{"step": "12"},
	}
}

func quantized() *File {
	b := builder{&graph.Graph{Stage: graph.Converted}}
	codes := &quant.Params{Scale: 0.1, Zero: 128, Hi: 255}
	x := b.op("x", graph.Input, graph.Attrs{Dims: []int{1, 3}, Signed: true})
	narrow := b.op("narrow", graph.Linear, graph.Attrs{}, x,
		b.param("narrow.weight", &graph.Tensor{DType: graph.I8, Shape: []int{1, 3}, Int8s: []int8{-7, 1, 7}, Scales: []float32{0.25}, Bits: 4}),
		b.param("narrow.bias", &graph.Tensor{DType: graph.I32, Shape: []int{1}, Int32s: []int32{-70}}))
	wide := b.op("wide", graph.Linear, graph.Attrs{}, narrow,
		b.param("wide.weight", &graph.Tensor{DType: graph.I8, Shape: []int{2, 1}, Int8s: []int8{-128, 127}, Scales: []float32{0.01, 0.02}, Zeros: []int8{1, -2}, Bits: 8}))
	x.Codes, narrow.Codes, wide.Codes = codes, codes, codes
	b.Outputs = []graph.Output{{Name: "y", Node: wide, Signed: true}}
	return &File{Graph: b.Graph}
}

func halves() *File {
	b := builder{&graph.Graph{Stage: graph.Converted}}
	y := b.op("x", graph.Input, graph.Attrs{Dims: []int{1, 2}})
	for _, dtype := range []graph.DType{graph.BF16, graph.F16} {
		weight := &graph.Tensor{DType: dtype, Shape: []int{2, 2}, Floats: []float32{1.5, -2, 0x1p-20, 96}}
		y = b.op(string(dtype), graph.Linear, graph.Attrs{}, y, b.param(string(dtype)+".weight", weight))
	}
	b.Outputs = []graph.Output{{Name: "y", Node: y}}
	return &File{Graph: b.Graph}
}
