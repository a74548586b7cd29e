package autograd_test

import (
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/nn"
)

// branching has a fan-out, a residual sum, a difference, and a layer that is called twice.
type branching struct {
	Stem, Shared, Norm, Head nn.Module
}

func (m *branching) Forward(x *nn.Value) *nn.Value {
	x = x.Apply(m.Stem)
	y := x.Apply(m.Shared).Add(x).ReLU()
	return y.Sub(y.Apply(m.Shared)).Apply(m.Norm, m.Head)
}

// gated has operations that are written in float alone, a constant, and observers that share a scale.
type gated struct {
	Stem, Gate, Side, Head nn.Module
}

func (m *gated) Forward(x *nn.Value) *nn.Value {
	x = x.Apply(m.Stem)
	y := x.Mul(x.Apply(m.Gate)).Add(nn.Scalar(0.3))
	return nn.Concat(1, y, x.Apply(m.Side)).Apply(m.Head)
}

var models = map[string]struct {
	build func() any
	shape []int
}{
	"fused 2d": {func() any {
		return nn.Sequential(
			fused.ConvBnReLU2d(2, 5, 3, nn.Padding(1), nn.Bias(true)), nn.MaxPool2d(3, nn.Stride(2), nn.Padding(1)),
			fused.ConvBn2d(5, 5, 3, nn.Padding(1), nn.Groups(5)), nn.Flatten(), fused.LinearReLU(45, 6), nn.Linear(6, 3))
	}, []int{3, 2, 5, 6}},
	"separate 1d": {func() any {
		return nn.Sequential(
			nn.Conv1d(3, 4, 3, nn.Stride(2), nn.Dilation(2)), nn.BatchNorm1d(4), nn.ReLU6(), nn.Reshape(0, 2, -1),
			nn.ConvTranspose1d(2, 4, 3, nn.Stride(2), nn.Groups(2)), nn.GlobalMaxPool1d(), nn.ReLU())
	}, []int{4, 3, 12}},
	"3d": {func() any {
		return nn.Sequential(fused.ConvReLU3d(2, 3, 2), nn.GlobalAvgPool3d(), nn.Flatten(), fused.LinearBn(3, 2))
	}, []int{5, 2, 3, 3, 3}},
	"branching": {func() any {
		return &branching{
			Stem: fused.ConvBnReLU2d(1, 3, 2), Shared: fused.ConvBn2d(3, 3, 3, nn.Padding(1)),
			Norm: nn.Sequential(nn.BatchNorm2d(3), nn.ReLU()), Head: nn.Conv2d(3, 2, 1),
		}
	}, []int{2, 1, 4, 4}},
	"gated": {func() any {
		return &gated{
			Stem: nn.Sequential(nn.Pad(nn.Zeros, []int{1, 0}, []int{0, 1}), fused.ConvBn2d(2, 4, 2), nn.SiLU()),
			Gate: nn.Sequential(nn.GlobalAvgPool2d(), nn.Conv2d(4, 4, 1), nn.Sigmoid()),
			Side: nn.Sequential(nn.Conv2d(4, 2, 1), nn.PReLU(2)),
			Head: nn.Sequential(nn.AvgPool2d(2), nn.Upsample(nn.Nearest, 2), nn.Conv2d(6, 2, 3)),
		}
	}, []int{2, 2, 4, 4}},
}
