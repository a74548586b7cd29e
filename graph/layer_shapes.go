package graph

import (
	"fmt"
	"slices"
	"strings"
)

// wantRank checks that x is a batch with the given number of spatial axes.
func wantRank(x []int, spatial int) error {
	if len(x) == spatial+2 {
		return nil
	}
	want := fmt.Sprintf("(N, C) and %d spatial axes", spatial)
	if forms := []string{"(N, C)", "(N, C, L)", "(N, C, H, W)", "(N, C, D, H, W)"}; spatial >= 0 && spatial < len(forms) {
		want = forms[spatial]
	}
	return fmt.Errorf("wants an input of shape %s, not %v", want, x)
}

func wantChannels(x []int, channels int) error {
	if x[1] == channels {
		return nil
	}
	return fmt.Errorf("wants %d channels on axis 1, but the input has shape %v", channels, x)
}

// wantPerChannel checks the operands of n from a slot on.
func wantPerChannel(n *Node, in [][]int, slot, channels int) error {
	for ; slot < len(n.Inputs); slot++ {
		if n.Inputs[slot] != nil && !slices.Equal(in[slot], []int{channels}) {
			return fmt.Errorf("%q has shape %v, but there are %d channels", n.Inputs[slot].Name, in[slot], channels)
		}
	}
	return nil
}

func convShape(n *Node, in [][]int) ([]int, error) {
	x, w := in[SlotX], in[SlotWeight]
	if len(w) < 2 || !slices.Equal(w[2:], n.Window.Size) || w[0]%n.Groups != 0 {
		return nil, fmt.Errorf("a weight of shape %v does not fit the kernel %v in %d groups", w, n.Window.Size, n.Groups)
	}
	shape, err := poolShape(n, in)
	if err != nil {
		return nil, err
	}
	if err := wantChannels(x, w[1]*n.Groups); err != nil {
		return nil, err
	}
	shape[1] = w[0]
	return shape, wantPerChannel(n, in, SlotBias, w[0])
}

func poolShape(n *Node, in [][]int) ([]int, error) {
	x := in[SlotX]
	if err := wantRank(x, len(n.Window.Size)); err != nil {
		return nil, err
	}
	axes, err := n.Window.Axes(x[2:], n.Op == ConvTranspose)
	shape := slices.Clone(x)
	for i, a := range axes {
		shape[2+i] = a.Out
	}
	return shape, err
}

func matrixShape(n *Node, in [][]int) ([]int, error) {
	x, w := in[SlotX], in[SlotWeight]
	if len(w) != 2 {
		return nil, fmt.Errorf("a weight of shape %v is not a matrix", w)
	}
	features, outputs := w[0], w[1]
	if n.Op == Linear {
		features, outputs = outputs, features
	}
	if len(x) > 2 && n.Rank == 0 && x[len(x)-1] == features {
		return nil, fmt.Errorf("wants an input of shape (N, %d), not %v; flatten it, or for the last axis trace the model with the shape of its nn.Input", features, x)
	}
	if len(x) != 2+n.Rank || x[1] != features {
		return nil, fmt.Errorf("wants an input of shape (N, %d%s), not %v", features, strings.Repeat(", any", n.Rank), x)
	}
	return slices.Concat(x[:1], []int{outputs}, x[2:]), wantPerChannel(n, in, SlotBias, outputs)
}

func channelwiseShape(n *Node, in [][]int) ([]int, error) {
	x := in[SlotX]
	if n.Op == PReLU && slices.Equal(in[SlotWeight], []int{1}) {
		return x, nil
	}
	// A 1d batch norm takes (N, C) as well.
	if len(x) < 2 || n.Rank > 1 || n.Rank == 1 && len(x) > 2 {
		if err := wantRank(x, n.Rank); err != nil {
			return nil, err
		}
	}
	first := slices.IndexFunc(n.Inputs[1:], func(p *Node) bool { return p != nil }) + 1
	if err := wantChannels(x, Elements(in[first])); err != nil {
		return nil, err
	}
	return x, wantPerChannel(n, in, SlotWeight, x[1])
}

// spatialShape gives a copy of x, which must have the given number of spatial axes, or any if that is 0.
func spatialShape(x []int, rank int) ([]int, error) {
	if rank == 0 {
		rank = max(len(x)-2, 1)
	}
	return slices.Clone(x), wantRank(x, rank)
}

func globalPoolShape(n *Node, in [][]int) ([]int, error) {
	shape, err := spatialShape(in[SlotX], n.Rank)
	for i := 2; i < len(shape); i++ {
		shape[i] = 1
	}
	return shape, err
}

func resizeShape(n *Node, in [][]int) ([]int, error) {
	rank := len(n.Resize.Sizes)
	if len(n.Resize.Factors) > 1 {
		rank = len(n.Resize.Factors)
	}
	shape, err := spatialShape(in[SlotX], rank)
	if err != nil {
		return nil, err
	}
	for i, size := range shape[2:] {
		shape[2+i], _ = n.Resize.scaled(i, size)
	}
	return shape, nil
}

func pixelShuffleShape(n *Node, in [][]int) ([]int, error) {
	shape, err := spatialShape(in[SlotX], 0)
	if err != nil {
		return nil, err
	}
	for i := 2; i < len(shape); i++ {
		if shape[1]%n.Block != 0 {
			return nil, fmt.Errorf("the channels of %v do not fill blocks of %d along each axis", in[SlotX], n.Block)
		}
		shape[1] /= n.Block
		shape[i] *= n.Block
	}
	return shape, nil
}

func pixelUnshuffleShape(n *Node, in [][]int) ([]int, error) {
	shape, err := spatialShape(in[SlotX], 0)
	for i := 2; i < len(shape); i++ {
		if shape[i]%n.Block != 0 {
			return nil, fmt.Errorf("the spatial axes of %v do not divide into blocks of %d", in[SlotX], n.Block)
		}
		shape[1] *= n.Block
		shape[i] /= n.Block
	}
	return shape, err
}
