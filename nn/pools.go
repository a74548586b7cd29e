package nn

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// MaxPool1d takes the maximum of each window of (N, C, L). Its options are Stride, Dilation, Padding, UnevenPadding,
// SamePadding and CeilMode.
func MaxPool1d(kernel int, options ...Option) *Layer { return maxPool(kernelOf(kernel, 1), options) }

// MaxPool2d is MaxPool1d for (N, C, H, W).
func MaxPool2d[K Size2](kernel K, options ...Option) *Layer {
	return maxPool(kernelOf(kernel, 2), options)
}

// MaxPool3d is MaxPool1d for (N, C, D, H, W).
func MaxPool3d[K Size3](kernel K, options ...Option) *Layer {
	return maxPool(kernelOf(kernel, 3), options)
}

// AvgPool1d takes the mean of each window of (N, C, L). It has the options of MaxPool1d, and CountPadding.
func AvgPool1d(kernel int, options ...Option) *Layer { return avgPool(kernelOf(kernel, 1), options) }

// AvgPool2d is AvgPool1d for (N, C, H, W).
func AvgPool2d[K Size2](kernel K, options ...Option) *Layer {
	return avgPool(kernelOf(kernel, 2), options)
}

// AvgPool3d is AvgPool1d for (N, C, D, H, W).
func AvgPool3d[K Size3](kernel K, options ...Option) *Layer {
	return avgPool(kernelOf(kernel, 3), options)
}

// GlobalAvgPool1d averages (N, C, L) to (N, C, 1).
func GlobalAvgPool1d() *Layer { return newLayer(graph.GlobalAvgPool, graph.Attrs{Rank: 1}) }

// GlobalAvgPool2d averages (N, C, H, W) to (N, C, 1, 1).
func GlobalAvgPool2d() *Layer { return newLayer(graph.GlobalAvgPool, graph.Attrs{Rank: 2}) }

// GlobalAvgPool3d averages (N, C, D, H, W) to (N, C, 1, 1, 1).
func GlobalAvgPool3d() *Layer { return newLayer(graph.GlobalAvgPool, graph.Attrs{Rank: 3}) }

// GlobalMaxPool1d reduces (N, C, L) to its largest values, (N, C, 1).
func GlobalMaxPool1d() *Layer { return newLayer(graph.GlobalMaxPool, graph.Attrs{Rank: 1}) }

// GlobalMaxPool2d reduces (N, C, H, W) to its largest values, (N, C, 1, 1).
func GlobalMaxPool2d() *Layer { return newLayer(graph.GlobalMaxPool, graph.Attrs{Rank: 2}) }

// GlobalMaxPool3d reduces (N, C, D, H, W) to its largest values, (N, C, 1, 1, 1).
func GlobalMaxPool3d() *Layer { return newLayer(graph.GlobalMaxPool, graph.Attrs{Rank: 3}) }

func maxPool(kernel []int, options []Option) *Layer {
	l, err := pool(graph.MaxPool, kernel, options, "CeilMode")
	return built(fmt.Sprintf("MaxPool%dd", len(kernel)), l, err)
}

func avgPool(kernel []int, options []Option) *Layer {
	l, err := pool(graph.AvgPool, kernel, options, "CeilMode", "CountPadding")
	return built(fmt.Sprintf("AvgPool%dd", len(kernel)), l, err)
}

func pool(op graph.Op, kernel []int, options []Option, ownOptions ...string) (*Layer, error) {
	s, err := configure(options, slices.Concat(windowOptions, ownOptions)...)
	if err != nil {
		return nil, err
	}
	if len(s.window.Stride) == 0 {
		s.window.Stride = slices.Clone(kernel)
	}
	window, err := s.windowOf(kernel)
	if err != nil {
		return nil, err
	}
	for i := range kernel {
		if a := window.Axis(i); max(a.Before, a.After) >= a.Reach() {
			return nil, fmt.Errorf("padding %d leaves a window of %d with no input in it", max(a.Before, a.After), a.Reach())
		}
	}
	return newLayer(op, graph.Attrs{Window: window, CountPad: op == graph.AvgPool && s.countPad}), nil
}
