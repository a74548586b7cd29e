package fused

import (
	"slices"

	"github.com/qatkit/qatkit/nn"
)

func with(options []nn.Option, parts ...nn.Option) []nn.Option { return slices.Concat(parts, options) }

// ConvBnReLU1d is nn.Conv1d, nn.BatchNorm1d and nn.ReLU in one, for (N, C, L).
func ConvBnReLU1d(in, out, kernel int, options ...nn.Option) *nn.Layer {
	return nn.Conv1d(in, out, kernel, with(options, nn.WithBatchNorm(), nn.WithReLU())...)
}

// ConvBnReLU2d is nn.Conv2d, nn.BatchNorm2d and nn.ReLU in one, for (N, C, H, W).
func ConvBnReLU2d[K nn.Size2](in, out int, kernel K, options ...nn.Option) *nn.Layer {
	return nn.Conv2d(in, out, kernel, with(options, nn.WithBatchNorm(), nn.WithReLU())...)
}

// ConvBnReLU3d is nn.Conv3d, nn.BatchNorm3d and nn.ReLU in one, for (N, C, D, H, W).
func ConvBnReLU3d[K nn.Size3](in, out int, kernel K, options ...nn.Option) *nn.Layer {
	return nn.Conv3d(in, out, kernel, with(options, nn.WithBatchNorm(), nn.WithReLU())...)
}

// ConvBn1d is nn.Conv1d and nn.BatchNorm1d in one, for (N, C, L).
func ConvBn1d(in, out, kernel int, options ...nn.Option) *nn.Layer {
	return nn.Conv1d(in, out, kernel, with(options, nn.WithBatchNorm())...)
}

// ConvBn2d is nn.Conv2d and nn.BatchNorm2d in one, for (N, C, H, W).
func ConvBn2d[K nn.Size2](in, out int, kernel K, options ...nn.Option) *nn.Layer {
	return nn.Conv2d(in, out, kernel, with(options, nn.WithBatchNorm())...)
}

// ConvBn3d is nn.Conv3d and nn.BatchNorm3d in one, for (N, C, D, H, W).
func ConvBn3d[K nn.Size3](in, out int, kernel K, options ...nn.Option) *nn.Layer {
	return nn.Conv3d(in, out, kernel, with(options, nn.WithBatchNorm())...)
}

// ConvReLU1d is nn.Conv1d and nn.ReLU in one, for (N, C, L).
func ConvReLU1d(in, out, kernel int, options ...nn.Option) *nn.Layer {
	return nn.Conv1d(in, out, kernel, with(options, nn.WithReLU())...)
}

// ConvReLU2d is nn.Conv2d and nn.ReLU in one, for (N, C, H, W).
func ConvReLU2d[K nn.Size2](in, out int, kernel K, options ...nn.Option) *nn.Layer {
	return nn.Conv2d(in, out, kernel, with(options, nn.WithReLU())...)
}

// ConvReLU3d is nn.Conv3d and nn.ReLU in one, for (N, C, D, H, W).
func ConvReLU3d[K nn.Size3](in, out int, kernel K, options ...nn.Option) *nn.Layer {
	return nn.Conv3d(in, out, kernel, with(options, nn.WithReLU())...)
}

// LinearBnReLU is nn.Linear, nn.BatchNorm1d and nn.ReLU in one.
func LinearBnReLU(in, out int, options ...nn.Option) *nn.Layer {
	return nn.Linear(in, out, with(options, nn.WithBatchNorm(), nn.WithReLU())...)
}

// LinearBn is nn.Linear and nn.BatchNorm1d in one.
func LinearBn(in, out int, options ...nn.Option) *nn.Layer {
	return nn.Linear(in, out, with(options, nn.WithBatchNorm())...)
}

// LinearReLU is nn.Linear and nn.ReLU in one.
func LinearReLU(in, out int, options ...nn.Option) *nn.Layer {
	return nn.Linear(in, out, with(options, nn.WithReLU())...)
}
