package layers_test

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

// models covers every layer that has a path of its own for codes.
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
}
