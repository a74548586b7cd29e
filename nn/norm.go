package nn

import (
	"cmp"
	"fmt"

	"github.com/qatkit/qatkit/graph"
)

// BatchNorm1d normalizes each channel of (N, C) or (N, C, L). It takes Epsilon and Momentum.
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
	if err != nil {
		return broken(graph.BatchNorm, fmt.Sprintf("BatchNorm%dd", rank), err)
	}
	return l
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
