package nn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// BatchNorm1d normalizes each channel of (N, C) or (N, C, L). Its options are Epsilon and Momentum.
func BatchNorm1d(channels int, options ...Option) *Layer { return batchNorm(channels, 1, options) }

// BatchNorm2d is BatchNorm1d for (N, C, H, W).
func BatchNorm2d(channels int, options ...Option) *Layer { return batchNorm(channels, 2, options) }

// BatchNorm3d is BatchNorm1d for (N, C, D, H, W).
func BatchNorm3d(channels int, options ...Option) *Layer { return batchNorm(channels, 3, options) }

func batchNorm(channels, rank int, options []Option) *Layer {
	var l *Layer
	s, err := configure(options, normOptions...)
	if err == nil {
		l, err = norm(channels, rank, s)
	}
	return built(fmt.Sprintf("BatchNorm%dd", rank), l, err)
}

func norm(channels, rank int, s settings) (*Layer, error) {
	if err := cmp.Or(checkChannels(channels), checkFinite("ε", s.epsilon)); err != nil {
		return nil, err
	}
	if !(s.epsilon >= 0 && s.momentum >= 0 && s.momentum <= 1) {
		return nil, fmt.Errorf("ε = %v must not be negative, and momentum = %v must be in [0, 1]", s.epsilon, s.momentum)
	}
	l := newLayer(graph.BatchNorm, graph.Attrs{Rank: rank, Epsilon: s.epsilon, Momentum: s.momentum})
	l.Weight, l.Bias = newParameter(filled(1), channels), newParameter(filled(0), channels)
	l.RunningMean, l.RunningVar = newParameter(filled(0), channels), newParameter(filled(1), channels)
	l.RunningMean.trainable, l.RunningVar.trainable = false, false
	return l, nil
}

// LayerNorm normalizes over the last axes. Size is PyTorch's normalized_shape. Its options are Epsilon and Affine.
func LayerNorm[S int | []int](size S, options ...Option) *Layer {
	shape, isList := any(size).([]int)
	if !isList {
		shape = []int{any(size).(int)}
	}
	var attrs graph.Attrs
	for axis := range shape {
		attrs.Dims = append(attrs.Dims, axis-len(shape))
	}
	return sampleNorm(graph.LayerNorm, "LayerNorm", attrs, shape, options)
}

// GroupNorm normalizes each group of channels of each sample. Its options are Epsilon and Affine.
func GroupNorm(groups, channels int, options ...Option) *Layer {
	if groups < 1 || channels%groups != 0 {
		return broken("GroupNorm", fmt.Errorf("%d channels do not divide into %d groups", channels, groups))
	}
	return sampleNorm(graph.GroupNorm, "GroupNorm", graph.Attrs{Groups: groups}, []int{channels}, options)
}

// InstanceNorm1d normalizes each channel of each sample of (N, C, L). Its options are Epsilon and Affine.
func InstanceNorm1d(channels int, options ...Option) *Layer {
	return instanceNorm(channels, 1, options)
}

// InstanceNorm2d is InstanceNorm1d for (N, C, H, W).
func InstanceNorm2d(channels int, options ...Option) *Layer {
	return instanceNorm(channels, 2, options)
}

// InstanceNorm3d is InstanceNorm1d for (N, C, D, H, W).
func InstanceNorm3d(channels int, options ...Option) *Layer {
	return instanceNorm(channels, 3, options)
}

func instanceNorm(channels, rank int, options []Option) *Layer {
	name := fmt.Sprintf("InstanceNorm%dd", rank)
	return sampleNorm(graph.GroupNorm, name, graph.Attrs{Rank: rank}, []int{channels}, append([]Option{Affine(false)}, options...))
}

// sampleNorm gives a norm that keeps no statistics, with a scale and a shift of a shape.
func sampleNorm(op graph.Op, name string, attrs graph.Attrs, shape []int, options []Option) *Layer {
	s, err := configure(options, "Epsilon", "Affine")
	if err = cmp.Or(err, graph.CheckShape(shape), checkFinite("ε", s.epsilon)); err != nil {
		return broken(name, err)
	}
	attrs.Epsilon = s.epsilon
	l := newLayer(op, attrs)
	if s.affine {
		l.Weight, l.Bias = newParameter(filled(1), slices.Clone(shape)...), newParameter(filled(0), slices.Clone(shape)...)
	}
	return l
}

// normalized applies n, which is a layer norm or a group norm, and then the scale and the shift of l.
func (l *Layer) normalized(n graph.Node, x *Value) *Value {
	y := apply(n, x)
	if l.Weight == nil && l.Bias == nil {
		return y
	}
	weight, bias := l.Weight.operand(n.Name, "weight"), l.Bias.operand(n.Name, "bias")
	if n.Op == graph.GroupNorm {
		return apply(graph.Node{Name: join(n.Name, "affine"), Op: graph.Affine}, y, weight, bias)
	}
	y = apply(graph.Node{Name: join(n.Name, "mul"), Op: graph.Mul}, y, weight)
	return apply(graph.Node{Name: join(n.Name, "add"), Op: graph.Add}, y, bias)
}
