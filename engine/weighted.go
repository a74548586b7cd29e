package engine

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32"
	"github.com/qatkit/qatkit/kernels/geometry"
	i8 "github.com/qatkit/qatkit/kernels/int8"
)

// weights is a convolution or linear layer, packed once for all plans. Neither form is set if the
// weights are computed from the model's inputs.
type weights struct {
	node     *graph.Node
	geometry kernels.Conv
	// channels is how many channels a linear layer expects innermost among its features.
	channels int
	// block is that of the pixel shuffle that follows, or 0.
	block int
	// stored and bias are let go once they are packed.
	stored, bias *graph.Tensor
	integer      *i8.Conv
	float        *f32.Conv
}

// describeWeights finds the geometry of a weighted unit.
func (u *unit) describeWeights(exact bool) error {
	n := u.node
	u.weights = &weights{node: n, channels: 1}
	if slices.ContainsFunc(n.Inputs[1:], varies) {
		return nil
	}
	w := u.weights
	w.stored, w.bias = n.Inputs[graph.SlotWeight].Value, &graph.Tensor{}
	if in := n.Input(graph.SlotBias); in != nil {
		w.bias = in.Value
	}
	if err := checkWeights(n, w.stored.Shape, w.bias.Shape); err != nil {
		return err
	}
	w.geometry = kernels.ConvOf(n, w.stored.Shape)
	w.asSubpixel()
	clear(u.operands[1:])
	u.coverPadding()
	x := n.Inputs[graph.SlotX].Type()
	ordered := x.IsPerChannel() || x.IsFloat() && exact
	if c := u.operands[graph.SlotX].channels; n.Op == graph.Linear && n.Rank == 0 && c > 0 && !ordered && w.geometry.In%c == 0 {
		w.channels = c
	}
	return nil
}

// pack touches no other unit, so several may run at once.
func (u *unit) pack(options Options, nominal map[*graph.Node][]int) (err error) {
	n, w := u.node, u.weights
	stored, bias := w.stored, w.bias
	w.stored, w.bias = nil, nil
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
		layer := f32.Layer{Conv: w.geometry, Weights: make([]float32, len(stored.Floats)), Bias: bias.Floats, Clip: n.Clip, Exact: options.Exact, Nominal: spatial}
		kernels.ToKernelOrder(stacked, layer.Weights, stored.Floats)
		w.float, err = f32.Pack(options.ISA, layer)
		return err
	}
	layer := i8.Layer{
		Conv: w.geometry, Weights: make([]int8, len(stored.Int8s)), Zeros: stored.Zeros,
		Bias: bias.Int32s, Scales: stored.Scales, Input: *x.Codes, InputChannels: x.Channels, Clip: n.Clip, Nominal: spatial,
	}
	kernels.ToKernelOrder(stacked, layer.Weights, stored.Int8s)
	if n.Type().IsCodes() {
		out := resultCodes(n)
		layer.Output, layer.OutputChannels, layer.Clip = &out, geometry.Clipped(n.Channels, n.Clip), nil
	}
	w.integer, err = i8.Pack(options.ISA, layer)
	return err
}

// checkWeights tries the layer on an input that fits its weights, since a model with no nominal
// shape has had none of its shapes checked.
func checkWeights(n *graph.Node, weight, bias []int) error {
	probe, x := *n, []int{1, 1}
	if len(weight) > 1 {
		x[1] = weight[1]
	}
	if n.Op == graph.Linear {
		x = append(x, slices.Repeat([]int{1}, n.Rank)...)
	} else {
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
	if w.node.Op == graph.Linear && w.node.Rank == 0 {
		shape = []int{shape[0], w.channels, shape[1] / w.channels}
	}
	return channelsLast(len(shape)).layout(shape)
}

func lowerWeighted(p *planner, in []value, shape []int) value {
	layer := p.unit.weights
	x := p.conform(in[graph.SlotX], layer.inputLayout(in[graph.SlotX].shape))
	if layer.block > 0 {
		sizes := slices.Concat([]int{shape[0], layer.geometry.Out}, x.shape[2:])
		y := fresh(sizes, channelsLast(len(shape)).layout(sizes), graph.Type{})
		p.convolve(y, x)
		return p.shuffle(y, shape, layer.block, false)
	}
	y := fresh(shape, channelsLast(len(shape)).layout(shape), layer.node.Type())
	if layer.integer != nil || layer.float != nil {
		p.convolve(y, x)
	} else if packed := p.packEachRun(in); p.err == nil {
		p.convolveFloats(packed, y, x)
	}
	return y
}

// convolve runs the packed layer of the present unit.
func (p *planner) convolve(y, x value) {
	if packed := p.unit.weights.float; packed != nil {
		p.convolveFloats(packed, y, x)
		return
	}
	conv, err := p.unit.weights.integer.Plan(x.shape[0], x.shape[2:], p.Threads)
	if err != nil {
		p.fail(err)
		return
	}
	conv, input, kernel := afterFeeder(p, conv, x, integerOf)
	if y.IsFloat() {
		p.emit(kernel, func(w *worker) { conv.RunFloat(w.team, floats(y.bytes()), input.bytes()) }, y, input)
		return
	}
	p.emit(kernel, func(w *worker) { conv.Run(w.team, y.bytes(), input.bytes()) }, y, input)
	p.lastStep().convolves = &x
}

func (p *planner) convolveFloats(packed *f32.Conv, y, x value) {
	conv, err := packed.Plan(x.shape[0], x.shape[2:], p.Threads)
	if err != nil {
		p.fail(err)
		return
	}
	conv, input, kernel := afterFeeder(p, conv, x, floatOf)
	p.emit(kernel, func(w *worker) { conv.Run(w.team, floats(y.bytes()), floats(input.bytes())) }, y, input)
	p.lastStep().convolves = &x
}

func integerOf(w *weights) *i8.Conv { return w.integer }
func floatOf(w *weights) *f32.Conv  { return w.float }

type convPlan[Plan, Conv any] interface {
	comparable
	After(*Conv) Plan
	Kernel() string
}

// afterFeeder takes over the last step, if that only computes x and the present layer can do so strip by strip.
// It gives the plan to run, its input and its name.
func afterFeeder[Conv any, Plan convPlan[Plan, Conv]](p *planner, conv Plan, x value, packed func(*weights) *Conv) (Plan, value, string) {
	if feeder := p.unit.operands[graph.SlotX]; feeder.readers == 1 && !feeder.output && !p.tapped && len(p.plan.steps) > 0 {
		var none Plan
		if last := *p.lastStep(); last.unit == feeder && last.convolves != nil && last.buffers[0] == x.buffer && packed(feeder.weights) != nil {
			if fed := conv.After(packed(feeder.weights)); fed != none {
				p.plan.steps, p.plan.streamed[feeder], p.plan.feeders[p.unit] = p.plan.steps[:len(p.plan.steps)-1], true, feeder
				return fed, *last.convolves, last.kernel + "+" + fed.Kernel()
			}
		}
	}
	return conv, x, conv.Kernel()
}

// packEachRun serves float weights that are computed from the model's inputs.
func (p *planner) packEachRun(in []value) *f32.Conv {
	n, weight := p.unit.node, in[graph.SlotWeight]
	layer := f32.Layer{Conv: kernels.ConvOf(n, weight.shape), Weights: make([]float32, weight.count()), Clip: n.Clip, Mutable: true, Exact: p.Exact}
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
