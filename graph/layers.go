package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/graph/size"
)

var layerSpecs = map[Op]spec{
	Conv:          {fused, accumulates, anyStage, checkConv, convShape, keepsBatch, layer, op.Fused, op.Sample, no},
	ConvTranspose: {fused, accumulates, anyStage, checkConv, convShape, keepsBatch, layer, op.Fused, op.Sample, no},
	AddMM:         {fused, floats, unconverted, checkLayer, linearShape, keepsBatch, layer, op.Fused, op.Sample, no},
	Linear:        {operands{2, 3, 1}, accumulates, anyStage, checkLayer, linearShape, keepsBatch, layer, op.Fused, op.Sample, no},
	BatchNorm:     {operands{1, 7, 1}, floats, unconverted, checkBatchNorm, channelwiseShape, elementwise, always(op.Affine), op.Fused, op.Channel, no},
	Affine:        {operands{3, 3, 1}, floatsOrCodes, anyStage, checkFloatParams, channelwiseShape, elementwise, always(op.Affine), op.Fused, op.Channel, no},
	PReLU:         {operands{2, 2, 1}, floatsOrCodes, anyStage, checkFloatParams, channelwiseShape, elementwise, rounds, op.Apart, op.Channel, yes},
	GroupNorm:     {unary, floats, anyStage, checkGroupNorm, groupNormShape, keepsBatch, none, op.Apart, op.Sample, no},
	LSTM:          {operands{3, 4, 2}, floats, anyStage, checkRecurrent, recurrentShape, keepsBatch, none, op.Apart, op.Sample, no},
	GRU:           {operands{3, 4, 2}, floats, anyStage, checkRecurrent, recurrentShape, keepsBatch, none, op.Apart, op.Sample, no},
}

func checkConv(n *Node) error {
	if n.Groups < 1 {
		return fmt.Errorf("it needs at least one group, not %d", n.Groups)
	}
	return errors.Join(checkWindow(n), checkLayer(n))
}

func checkLayer(n *Node) error {
	if n.Rank < 0 || n.Rank > MaxRank {
		return fmt.Errorf("it cannot have %d spatial axes", n.Rank)
	}
	if !n.Inputs[SlotX].Type().IsCodes() {
		return errors.Join(checkFloatParams(n), checkNorm(n))
	}
	if !holds(n.Inputs[SlotWeight], I8) || n.Input(SlotBias) != nil && !holds(n.Inputs[SlotBias], I32) {
		return errors.New("on codes it needs int8 weights and an int32 bias")
	}
	return nil
}

func checkFloatParams(n *Node) error {
	for _, in := range n.Inputs[1:] {
		if in != nil && (!in.Type().IsFloat() || in.Op == Param && !in.Value.DType.IsFloat()) {
			return fmt.Errorf("its operand %q must be float", in.Name)
		}
	}
	return nil
}

func checkBatchNorm(n *Node) error {
	if n.Input(SlotWeight) != nil || n.Input(SlotBias) != nil || n.Input(SlotGamma) == nil {
		return errors.New("it needs γ and β in their own slots")
	}
	return checkNorm(n)
}

func checkNorm(n *Node) error {
	has := func(slot int) bool { return n.Input(slot) != nil }
	if has(SlotGamma) != has(SlotBeta) || has(SlotMean) != has(SlotVariance) || has(SlotMean) && !has(SlotGamma) {
		return errors.New("batch norm needs γ and β, and both running statistics or neither")
	}
	for slot := SlotGamma; slot <= SlotVariance; slot++ {
		if has(slot) && !holds(n.Inputs[slot], F32) {
			return fmt.Errorf("its operand %q must be a float32 parameter", n.Inputs[slot].Name)
		}
	}
	if !(n.Epsilon >= 0 && n.Momentum >= 0 && n.Momentum <= 1) {
		return fmt.Errorf("ε = %v must not be negative, and momentum = %v must be in [0, 1]", n.Epsilon, n.Momentum)
	}
	return nil
}

func checkGroupNorm(n *Node) error {
	if n.Groups < 0 {
		return fmt.Errorf("it cannot have %d groups", n.Groups)
	}
	return checkEpsilon(n)
}

func checkRecurrent(n *Node) error {
	weight, bias := n.Inputs[SlotRecurrentWeight], n.Input(SlotRecurrentBias)
	switch {
	case weight.Op != Param || weight.Type().IsCodes() || !weight.Value.DType.IsFloat() && (!holds(weight, I8) || weight.Value.Zeros != nil):
		return errors.New("its weights must be a parameter of floats, or of int8 without zero points")
	case bias != nil && !holds(bias, F32):
		return errors.New("its bias must be a float32 parameter")
	case n.Bits != 0:
		return checkScales(n.Bits, nil)
	}
	return nil
}

// wantRank checks that x is a batch with the given number of spatial axes.
func wantRank(x size.Shape, spatial int) error {
	if len(x) == spatial+2 {
		return nil
	}
	want := fmt.Sprintf("(N, C) and %d spatial axes", spatial)
	if forms := []string{"(N, C)", "(N, C, L)", "(N, C, H, W)", "(N, C, D, H, W)"}; spatial >= 0 && spatial < len(forms) {
		want = forms[spatial]
	}
	return fmt.Errorf("wants an input of shape %s, not %v", want, x)
}

func wantChannels(x size.Shape, channels int) error {
	if x[1].Int() == channels {
		return nil
	}
	return fmt.Errorf("wants %d channels on axis 1, but the input has shape %v", channels, x)
}

// wantPerChannel checks the operands from a slot on.
func (c shapeCall) wantPerChannel(slot, channels int) error {
	for ; slot < len(c.Inputs); slot++ {
		if shape := c.in[slot]; c.Inputs[slot] != nil && (len(shape) != 1 || shape[0].Int() != channels) {
			return fmt.Errorf("%q has shape %v, but there are %d channels", c.Inputs[slot].Name, shape, channels)
		}
	}
	return nil
}

// withChannels gives a copy of x whose axis 1 is a number, since weights fix it.
func withChannels(x size.Shape, channels int) size.Shape {
	x = slices.Clone(x)
	x[1] = size.Of(channels)
	return x
}

func convShape(c shapeCall) (size.Shape, error) {
	w := c.in[SlotWeight].Ints()
	if len(w) < 2 || !slices.Equal(w[2:], c.Window.Size) || w[0]%c.Groups != 0 {
		return nil, fmt.Errorf("a weight of shape %v does not fit the kernel %v in %d groups", w, c.Window.Size, c.Groups)
	}
	shape, err := windowShape(c)
	if err != nil {
		return nil, err
	}
	shape[1] = size.Of(w[0])
	return shape, cmp.Or(wantChannels(c.in[SlotX], w[1]*c.Groups), c.wantPerChannel(SlotBias, w[0]))
}

func linearShape(c shapeCall) (size.Shape, error) {
	x, w := c.in[SlotX], c.in[SlotWeight]
	if len(w) != 2 {
		return nil, fmt.Errorf("a weight of shape %v is not a matrix", w)
	}
	features, outputs := w[0].Int(), w[1].Int()
	if c.Op == Linear {
		features, outputs = outputs, features
	}
	if len(x) > 2 && c.Rank == 0 && x[len(x)-1].Int() == features {
		return nil, fmt.Errorf("wants an input of shape (N, %d), not %v; flatten it, or for the last axis trace the model with the shape of its nn.Input", features, x)
	}
	if len(x) != 2+c.Rank || x[1].Int() != features {
		return nil, fmt.Errorf("wants an input of shape (N, %d%s), not %v", features, strings.Repeat(", any", c.Rank), x)
	}
	return withChannels(x, outputs), c.wantPerChannel(SlotBias, outputs)
}

func channelwiseShape(c shapeCall) (size.Shape, error) {
	x := c.in[SlotX]
	if c.Op == PReLU && slices.Equal(c.in[SlotWeight].Ints(), []int{1}) {
		return x, nil
	}
	// A 1d batch norm takes (N, C) as well.
	if len(x) < 2 || c.Rank > 1 || c.Rank == 1 && len(x) > 2 {
		if err := wantRank(x, c.Rank); err != nil {
			return nil, err
		}
	}
	first := slices.IndexFunc(c.Inputs[1:], func(p *Node) bool { return p != nil }) + 1
	channels := c.in[first].Product().Int()
	return withChannels(x, channels), cmp.Or(wantChannels(x, channels), c.wantPerChannel(SlotWeight, channels))
}

func groupNormShape(c shapeCall) (size.Shape, error) {
	x := c.in[0]
	if c.Rank > 0 {
		if err := wantRank(x, c.Rank); err != nil {
			return nil, err
		}
	}
	if len(x) < 2 || x[1].Int()%max(c.Groups, 1) != 0 {
		return nil, fmt.Errorf("axis 1 of %v does not divide into %d groups", x, c.Groups)
	}
	return x, nil
}

func recurrentShape(c shapeCall) (size.Shape, error) {
	gates, parts := 3, 1
	if c.Op == LSTM {
		gates, parts = 4, 2
	}
	x, state, w := c.in[SlotX].Ints(), c.in[SlotState].Ints(), c.in[SlotRecurrentWeight].Ints()
	switch {
	case len(w) != 2 || w[0]%gates != 0 || w[0]/gates != w[1] || w[1] > maxExtent:
		return nil, fmt.Errorf("a weight of shape %v is not that of %d gates of at most %d units", w, gates, maxExtent)
	case len(x) != 3 || x[1] != w[0]:
		return nil, fmt.Errorf("wants an input of shape (N, %d, T), not %v", w[0], x)
	case len(state) != 2 || state[0] != 1 && state[0] != x[0] || state[1] != parts*w[1]:
		return nil, fmt.Errorf("wants a state of shape (%d, %d), not %v", x[0], parts*w[1], state)
	}
	return withChannels(c.in[SlotX], state[1]), c.wantPerChannel(SlotRecurrentBias, w[0])
}
