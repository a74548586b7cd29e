package nn

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
)

// Size2 is a kernel size in 2d: one number for both axes, or (height, width).
type Size2 interface{ int | [2]int }

// Size3 is a kernel size in 3d: one number for all axes, or (depth, height, width).
type Size3 interface{ int | [3]int }

// Option is a setting of a layer. Giving one to a layer that does not have it is an error. Stride, Dilation and the
// paddings take one number for all spatial axes, or one for each.
type Option struct {
	name string
	set  func(*settings)
}

type settings struct {
	window               graph.Window
	mode                 PadMode
	groups               int
	bias, countPad       bool
	epsilon, momentum    float32
	norm, affine, twoWay bool
	layers               int
	paddingIndex         *int
	clip                 *graph.Bounds
}

// The names of the options that go together.
var (
	windowOptions = []string{"Stride", "Dilation", "Padding", "UnevenPadding", "SamePadding"}
	linearOptions = []string{"Bias", "WithBatchNorm", "WithReLU", "WithReLU6"}
	normOptions   = []string{"Epsilon", "Momentum"}
)

// configure applies options, of which a layer takes only those named.
func configure(options []Option, takes ...string) (settings, error) {
	s := settings{mode: Zeros, groups: 1, layers: 1, affine: true, bias: true, countPad: true, epsilon: 1e-5, momentum: 0.1}
	for _, o := range options {
		if o.set == nil {
			return s, errors.New("an option is empty")
		}
		o.set(&s)
	}
	if s.norm {
		takes = slices.Concat(takes, normOptions)
	}
	for _, o := range options {
		if !slices.Contains(takes, o.name) {
			return s, fmt.Errorf("it has no option %s, only %s", o.name, strings.Join(takes, ", "))
		}
	}
	return s, nil
}

// windowOf gives the window of the settings, with every list at the full length of the kernel.
func (s *settings) windowOf(kernel []int) (*graph.Window, error) {
	w := s.window
	w.Size = kernel
	for _, list := range []*[]int{&w.Stride, &w.Dilation, &w.Before, &w.After, &w.Extra} {
		if len(*list) == 1 {
			*list = slices.Repeat(*list, len(kernel))
		}
	}
	return &w, w.Validate()
}

// kernelOf spells out a Size2 or a Size3.
func kernelOf(size any, rank int) []int {
	switch size := size.(type) {
	case [2]int:
		return size[:]
	case [3]int:
		return size[:]
	default:
		return slices.Repeat([]int{size.(int)}, rank)
	}
}

// Stride sets the step of a convolution (default 1) or a pool (default: its kernel size).
func Stride(steps ...int) Option {
	steps = slices.Clone(steps)
	return Option{"Stride", func(s *settings) { s.window.Stride = steps }}
}

// Dilation sets the spacing between the kernel elements of a convolution or a pool (default 1).
func Dilation(distances ...int) Option {
	distances = slices.Clone(distances)
	return Option{"Dilation", func(s *settings) { s.window.Dilation = distances }}
}

// Padding pads both ends of each spatial axis alike.
func Padding(amounts ...int) Option {
	return Option{"Padding", UnevenPadding(amounts, amounts).set}
}

// UnevenPadding pads the start and the end of each spatial axis by their own amounts.
func UnevenPadding(before, after []int) Option {
	before, after = slices.Clone(before), slices.Clone(after)
	return Option{"UnevenPadding", func(s *settings) { s.window.Before, s.window.After, s.window.Same = before, after, "" }}
}

// SamePadding pads so that the output size is the input size divided by the stride, rounded up, or multiplied by it in
// a transposed convolution. If the total is odd, the end gets one more. With a stride above 1, the PaddingMode must be
// Zeros.
func SamePadding() Option {
	return Option{"SamePadding", func(s *settings) { s.window.Before, s.window.After, s.window.Same = nil, nil, graph.SameUpper }}
}

// PadMode is a padding mode.
type PadMode = graph.PadMode

// The padding modes, with PyTorch's meanings.
const (
	Zeros     = graph.Constant
	Reflect   = graph.Reflect
	Replicate = graph.Replicate
	Circular  = graph.Circular
)

// PaddingMode sets what a convolution pads with (default Zeros).
func PaddingMode(mode PadMode) Option {
	return Option{"PaddingMode", func(s *settings) { s.mode = mode }}
}

// OutputPadding is PyTorch's output_padding, for a transposed convolution.
func OutputPadding(amounts ...int) Option {
	amounts = slices.Clone(amounts)
	return Option{"OutputPadding", func(s *settings) { s.window.Extra = amounts }}
}

// Groups splits the channels of a convolution into groups that do not mix (default 1).
func Groups(groups int) Option { return Option{"Groups", func(s *settings) { s.groups = groups }} }

// Bias says whether a layer with weights has a bias (default true).
func Bias(has bool) Option { return Option{"Bias", func(s *settings) { s.bias = has }} }

// CeilMode is PyTorch's ceil_mode: a pool keeps a last window that overhangs the end.
func CeilMode() Option { return Option{"CeilMode", func(s *settings) { s.window.Ceil = true }} }

// CountPadding is PyTorch's count_include_pad, for an average pool (default true).
func CountPadding(counts bool) Option {
	return Option{"CountPadding", func(s *settings) { s.countPad = counts }}
}

// Epsilon sets what a norm adds to the variance (default 1e-5).
func Epsilon(epsilon float32) Option {
	return Option{"Epsilon", func(s *settings) { s.epsilon = epsilon }}
}

// Momentum sets the weight of each batch in a batch norm's running statistics (default 0.1).
func Momentum(momentum float32) Option {
	return Option{"Momentum", func(s *settings) { s.momentum = momentum }}
}

// Affine says whether a layer, group or instance norm learns a scale and a shift. The default is true, except for an
// instance norm.
func Affine(learns bool) Option { return Option{"Affine", func(s *settings) { s.affine = learns }} }

// Layers is PyTorch's num_layers, for an LSTM or a GRU (default 1).
func Layers(count int) Option { return Option{"Layers", func(s *settings) { s.layers = count }} }

// Bidirectional makes an LSTM or a GRU read its sequence in both directions.
func Bidirectional() Option { return Option{"Bidirectional", func(s *settings) { s.twoWay = true }} }

// PaddingIndex is PyTorch's padding_idx: that row of an Embedding starts as zeros and gets no gradient from the
// lookup. A negative index counts from the end.
func PaddingIndex(index int) Option {
	return Option{"PaddingIndex", func(s *settings) { s.paddingIndex = &index }}
}

// WithBatchNorm fuses a batch norm into a convolution or a linear layer, which then takes Epsilon and
// Momentum too. Package fused has constructors for the common combinations.
func WithBatchNorm() Option { return Option{"WithBatchNorm", func(s *settings) { s.norm = true }} }

// WithReLU fuses a ReLU into a convolution or a linear layer, after its batch norm if it has one.
func WithReLU() Option { return Option{"WithReLU", func(s *settings) { s.clip = graph.ReLU() }} }

// WithReLU6 is WithReLU for ReLU6.
func WithReLU6() Option { return Option{"WithReLU6", func(s *settings) { s.clip = graph.ReLU6() }} }
