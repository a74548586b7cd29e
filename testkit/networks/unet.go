package networks

import (
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/nn"
)

// UNet3d gives each voxel of (N, in, D, H, W) a score for each class. It halves the volume twice, so
// the sizes must be multiples of 4, and doubles width, the channels of its first level, each time.
func UNet3d(in, classes, width int) *nn.Sequence {
	inner := newLevel(width, 2*width, doubleConv(2*width, 4*width))
	return nn.Sequential(
		nn.Named("body", newLevel(in, width, inner)),
		nn.Named("head", nn.Conv3d(width, classes, 1)),
	)
}

// level is one step down and up again, around the levels below it.
type level struct {
	encode, pool, below, up, decode nn.Module
}

func newLevel(in, width int, below nn.Module) *level {
	return &level{
		encode: doubleConv(in, width),
		pool:   nn.MaxPool3d(2),
		below:  below,
		up:     nn.Sequential(nn.ConvTranspose3d(2*width, width, 2, nn.Stride(2)), nn.BatchNorm3d(width), nn.ReLU()),
		decode: doubleConv(2*width, width),
	}
}

func (l *level) Forward(x *nn.Value) *nn.Value {
	skip := x.Apply(l.encode)
	return nn.Concat(1, skip, skip.Apply(l.pool, l.below, l.up)).Apply(l.decode)
}

func doubleConv(in, out int) nn.Module {
	return nn.Sequential(
		fused.ConvBnReLU3d(in, out, 3, nn.Padding(1), nn.Bias(false)),
		fused.ConvBnReLU3d(out, out, 3, nn.Padding(1), nn.Bias(false)),
	)
}
