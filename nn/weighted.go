package nn

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// Conv1d convolves (N, in, L) to (N, out, L'). Its options are Stride, Dilation, Padding, UnevenPadding, SamePadding,
// PaddingMode, Groups and Bias, and WithBatchNorm, WithReLU and WithReLU6 to fuse.
func Conv1d(in, out, kernel int, options ...Option) *Layer {
	return conv(in, out, kernelOf(kernel, 1), options)
}

// Conv2d is Conv1d for (N, C, H, W). The kernel is one number, or an array such as [2]int{1, 7}.
func Conv2d[K Size2](in, out int, kernel K, options ...Option) *Layer {
	return conv(in, out, kernelOf(kernel, 2), options)
}

// Conv3d is Conv1d for (N, C, D, H, W).
func Conv3d[K Size3](in, out int, kernel K, options ...Option) *Layer {
	return conv(in, out, kernelOf(kernel, 3), options)
}

// ConvTranspose1d is a transposed convolution. It has the options of Conv1d, with OutputPadding in place of
// PaddingMode. Unlike PyTorch's, its weight is (out, in/groups, kernel...); LoadState converts it.
func ConvTranspose1d(in, out, kernel int, options ...Option) *Layer {
	return convTranspose(in, out, kernelOf(kernel, 1), options)
}

// ConvTranspose2d is ConvTranspose1d for (N, C, H, W).
func ConvTranspose2d[K Size2](in, out int, kernel K, options ...Option) *Layer {
	return convTranspose(in, out, kernelOf(kernel, 2), options)
}

// ConvTranspose3d is ConvTranspose1d for (N, C, D, H, W).
func ConvTranspose3d[K Size3](in, out int, kernel K, options ...Option) *Layer {
	return convTranspose(in, out, kernelOf(kernel, 3), options)
}

// Linear maps (N, ..., in) to (N, ..., out). Its options are Bias, and WithBatchNorm, WithReLU and WithReLU6 to fuse.
// To apply it directly to a model input of more than two axes, give Input a shape.
func Linear(in, out int, options ...Option) *Layer {
	l := newLayer(graph.AddMM, graph.Attrs{})
	s, err := configure(options, linearOptions...)
	if err == nil {
		err = l.addWeights(in, out, nil, s)
	}
	return built("Linear", l, err)
}

// alongLastAxis applies a linear layer, which reads axis 1, to the last of more than two axes.
func (l *Layer) alongLastAxis(n graph.Node, x *Value) *Value {
	n.Rank = x.rank() - 2
	there, back := []int{0, n.Rank + 1}, []int{0}
	for axis := range n.Rank {
		there, back = append(there, 1+axis), append(back, 2+axis)
	}
	moved := func(v *Value, role string, order []int) *Value {
		return apply(graph.Node{Name: join(n.Name, role), Op: graph.Transpose, Attrs: graph.Attrs{Dims: order}}, v)
	}
	return moved(l.applied(n, moved(x, "channels_first", there)), "channels_last", append(back, 1))
}

// Embedding looks up integer indices in a learned table of count rows of size values, which become a new last axis. Its
// one option is PaddingIndex.
func Embedding(count, size int, options ...Option) *Layer {
	s, err := configure(options, "PaddingIndex")
	if err = cmp.Or(err, graph.CheckShape([]int{count, size})); err != nil {
		return broken("Embedding", err)
	}
	var padding []int
	if index := s.paddingIndex; index != nil {
		if *index < -count || *index >= count {
			return broken("Embedding", fmt.Errorf("the padding index %d is not among its %d rows", *index, count))
		}
		padding = []int{(*index + count) % count}
	}
	l := newLayer(graph.Take, graph.Attrs{Dims: padding})
	l.Weight = newParameter(func(values []float32, random *rand.Rand) {
		normal(values, random)
		for _, row := range padding {
			clear(values[row*size:][:size])
		}
	}, count, size)
	return l
}

func (l *Layer) embedded(n graph.Node, indices *Value) *Value {
	if indices.origin == symbolic && indices.node.Op == graph.Input {
		indices.node.Element = graph.I64
	}
	y := apply(n, l.Weight.operand(n.Name, "weight"), indices)
	if y.rank() == 0 {
		y.axes, y.guessed = 3, true // for indices of (N, T)
	}
	return y
}

func conv(in, out int, kernel []int, options []Option) *Layer {
	l, err := convolution(graph.Conv, in, out, kernel, options, "PaddingMode")
	return built(fmt.Sprintf("Conv%dd", len(kernel)), l, err)
}

func convTranspose(in, out int, kernel []int, options []Option) *Layer {
	l, err := convolution(graph.ConvTranspose, in, out, kernel, options, "OutputPadding")
	return built(fmt.Sprintf("ConvTranspose%dd", len(kernel)), l, err)
}

func convolution(op graph.Op, in, out int, kernel []int, options []Option, ownOption string) (*Layer, error) {
	s, err := configure(options, slices.Concat(windowOptions, []string{ownOption, "Groups"}, linearOptions)...)
	if err != nil {
		return nil, err
	}
	window, err := s.windowOf(kernel)
	if err != nil {
		return nil, err
	}
	for i, extra := range window.Extra {
		if a := window.Axis(i); extra >= max(a.Stride, a.Dilation) {
			return nil, fmt.Errorf("output padding %v must be smaller than the stride or the dilation", window.Extra)
		}
	}
	l := newLayer(op, graph.Attrs{Window: window, Groups: s.groups})
	if s.mode != Zeros {
		if l.pad, err = takePadding(window, s.mode); err != nil {
			return nil, err
		}
	}
	return l, l.addWeights(in, out, kernel, s)
}

// takePadding moves the padding of w, if it has any, into an operation of its own.
func takePadding(w *graph.Window, mode PadMode) (*graph.Padding, error) {
	if !slices.Contains([]PadMode{Reflect, Replicate, Circular}, mode) {
		return nil, fmt.Errorf("the padding mode %q is not nn.Zeros, nn.Reflect, nn.Replicate or nn.Circular", mode)
	}
	pad := &graph.Padding{Mode: mode}
	for i := range w.Size {
		a := w.Axis(i)
		if w.Same != "" {
			if a.Stride > 1 {
				return nil, errors.New("with a stride, same padding depends on the input's size and can only be zeros; give the amounts with Padding or UnevenPadding")
			}
			a.Before, a.After = (a.Reach()-1)/2, a.Reach()/2
		}
		pad.Before, pad.After = append(pad.Before, a.Before), append(pad.After, a.After)
	}
	w.Before, w.After, w.Same = nil, nil, ""
	if slices.Max(pad.Before) == 0 && slices.Max(pad.After) == 0 {
		pad = nil
	}
	return pad, nil
}

// addWeights gives a convolution or a linear layer its parameters and what is fused into it.
func (l *Layer) addWeights(in, out int, kernel []int, s settings) error {
	if in < 1 || out < 1 {
		return fmt.Errorf("it needs at least one input and one output channel, not %d and %d", in, out)
	}
	if s.groups < 1 || in%s.groups != 0 || out%s.groups != 0 {
		return fmt.Errorf("%d input and %d output channels do not divide into %d groups", in, out, s.groups)
	}
	shape := append([]int{out, in / s.groups}, kernel...)
	if err := graph.CheckShape(shape); err != nil {
		return fmt.Errorf("its weight is too large: %w", err)
	}
	if s.norm {
		var err error
		if l.BN, err = norm(out, len(kernel), s); err != nil {
			return err
		}
	}
	fanIn := graph.Elements(shape[1:])
	if l.node.Op == graph.ConvTranspose { // PyTorch counts along axis 1 of its own layout
		fanIn = out / s.groups * graph.Elements(kernel)
	}
	l.Weight, l.node.Clip = newParameter(uniform(fanIn), shape...), s.clip
	if s.bias {
		l.Bias = newParameter(uniform(fanIn), out)
	}
	return nil
}
