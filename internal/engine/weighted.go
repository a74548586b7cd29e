package engine

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/geometry"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32"
	i8 "github.com/qatkit/qatkit/kernels/int8"
)

// weights is a convolution or linear layer, packed once for all plans. Neither form is set if the
// weights are computed from the model's inputs.
type weights struct {
	node     *graph.Node
	geometry kernels.Conv
	// channels is how many channels a linear layer expects innermost among its features.
	channels int
	integer  *i8.Conv
	float    *f32.Conv
}

// describeWeights finds the geometry of a weighted unit.
func (u *unit) describeWeights() error {
	n := u.node
	u.weights = &weights{node: n, channels: 1}
	if slices.ContainsFunc(n.Inputs[1:], varies) {
		return nil
	}
	w := u.weights
	stored, bias := w.tensors()
	if err := checkWeights(n, stored.Shape, bias.Shape); err != nil {
		return err
	}
	w.geometry = kernels.ConvOf(n, stored.Shape)
	clear(u.operands[1:])
	u.coverPadding()
	if c := u.operands[graph.SlotX].channels; n.Op == graph.Linear && c > 0 && w.geometry.In%c == 0 {
		w.channels = c
	}
	return nil
}

func (w *weights) tensors() (stored, bias *graph.Tensor) {
	stored, bias = w.node.Inputs[graph.SlotWeight].Value, &graph.Tensor{}
	if in := w.node.Input(graph.SlotBias); in != nil {
		bias = in.Value
	}
	return stored, bias
}

// pack touches no other unit, so several may run at once.
func (u *unit) pack(isa kernels.ISA, nominal map[*graph.Node][]int) (err error) {
	n, w := u.node, u.weights
	stored, bias := w.tensors()
	// The features of a flattened channels-last image are the taps of a convolution that covers it.
	stacked := w.geometry
	if w.channels > 1 {
		stacked.In, stacked.Window.Size = w.channels, []int{stacked.In / w.channels}
	}
	x, spatial := u.operands[graph.SlotX].node, []int(nil)
	if shape := nominal[x]; len(shape) > 2 {
		spatial = shape[2:]
	}
	if x.Type().IsFloat() {
		layer := f32.Layer{Conv: w.geometry, Weights: make([]float32, len(stored.Floats)), Bias: bias.Floats, Clip: n.Clip, Nominal: spatial}
		kernels.ToKernelOrder(stacked, layer.Weights, stored.Floats)
		w.float, err = f32.Pack(isa, layer)
		return err
	}
	layer := i8.Layer{
		Conv: w.geometry, Weights: make([]int8, len(stored.Int8s)), Zeros: stored.Zeros,
		Bias: bias.Int32s, Scales: stored.Scales, Input: *x.Codes, Clip: n.Clip, Nominal: spatial,
	}
	kernels.ToKernelOrder(stacked, layer.Weights, stored.Int8s)
	if n.Type().IsCodes() {
		out := resultCodes(n)
		layer.Output, layer.Clip = &out, nil
	}
	w.integer, err = i8.Pack(isa, layer)
	return err
}

// checkWeights tries the layer on an input that fits its weights, since a model with no nominal
// shape has had none of its shapes checked.
func checkWeights(n *graph.Node, weight, bias []int) error {
	probe, x := *n, []int{1, 1}
	if len(weight) > 1 {
		x[1] = weight[1]
	}
	if n.Op != graph.Linear {
		probe.Window = &graph.Window{Size: n.Window.Size}
		x = append([]int{1, x[1] * min(n.Groups, graph.MaxElements/x[1])}, n.Window.Size...)
		probe.Op = graph.Conv
	}
	_, err := probe.Shape(x, weight, bias)
	return err
}

// coverPadding moves a Pad of zeros in front of a convolution into its window.
func (u *unit) coverPadding() {
	if window := geometry.AbsorbedPadding(u.node); window != nil {
		pad := u.operands[graph.SlotX]
		u.weights.geometry.Window, u.operands[graph.SlotX], u.covers = *window, pad.operands[0], append(u.covers, pad.node)
	}
}

// inputLayout gives the layout in which the packed layer reads its input.
func (w *weights) inputLayout(shape []int) layout {
	if w.node.Op == graph.Linear {
		shape = []int{shape[0], w.channels, shape[1] / w.channels}
	}
	return channelsLast(len(shape)).layout(shape)
}

func (w *weights) macs(shapes map[*graph.Node][]int) int64 {
	n := w.node
	positions, weight := shapes[n], shapes[n.Inputs[graph.SlotWeight]]
	if n.Op == graph.ConvTranspose {
		positions = shapes[n.Inputs[graph.SlotX]]
	}
	return int64(graph.Elements(positions)/positions[1]) * int64(graph.Elements(weight))
}

func lowerWeighted(p *planner, in []value, shape []int) value {
	layer := p.unit.weights
	x := p.conform(in[graph.SlotX], layer.inputLayout(in[graph.SlotX].shape))
	y := fresh(shape, channelsLast(len(shape)).layout(shape), layer.node.Type())
	if layer.integer == nil {
		packed := layer.float
		if packed == nil {
			packed = p.packEachRun(in)
		}
		if p.err == nil {
			p.convolveFloats(packed, y, x)
		}
		return y
	}
	conv, err := layer.integer.Plan(x.shape[0], x.shape[2:], p.Threads)
	switch {
	case err != nil:
		p.fail(err)
	case y.IsFloat():
		p.emit(conv.Kernel(), func(w *worker) { conv.RunFloat(w.team, floats(y.bytes()), x.bytes()) }, y, x)
	default:
		p.emit(conv.Kernel(), func(w *worker) { conv.Run(w.team, y.bytes(), x.bytes()) }, y, x)
	}
	return y
}

func (p *planner) convolveFloats(packed *f32.Conv, y, x value) {
	conv, err := packed.Plan(x.shape[0], x.shape[2:], p.Threads)
	if err != nil {
		p.fail(err)
		return
	}
	p.emit(conv.Kernel(), func(w *worker) { conv.Run(w.team, floats(y.bytes()), floats(x.bytes())) }, y, x)
}

// packEachRun serves float weights that are computed from the model's inputs.
func (p *planner) packEachRun(in []value) *f32.Conv {
	n, weight := p.unit.node, in[graph.SlotWeight]
	layer := f32.Layer{Conv: kernels.ConvOf(n, weight.shape), Weights: make([]float32, weight.count()), Clip: n.Clip, Mutable: true}
	weight = p.conform(weight, channelsFirst(len(weight.shape)).endingIn(1).endingIn(0).layout(weight.shape))
	var bias value
	if n.Input(graph.SlotBias) != nil {
		bias, layer.Bias = p.conform(in[graph.SlotBias], rowMajor(in[graph.SlotBias].shape)), make([]float32, layer.Out)
	}
	packed, err := f32.Pack(p.ISA, layer)
	if err != nil {
		p.fail(err)
		return nil
	}
	p.emit("pack", func(*worker) {
		layer.Weights = floats(weight.bytes())
		if layer.Bias != nil {
			layer.Bias = floats(bias.bytes())
		}
		_ = packed.Repack(layer) // the layer is mutable and its sizes are those it was packed with
	}, weight, bias)
	return packed
}
