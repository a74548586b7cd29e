package networks

import "github.com/qatkit/qatkit/nn"

// MobileNetV2 classifies (N, 3, H, W).
func MobileNetV2(classes int) *nn.Sequence {
	stages := []struct{ expansion, channels, blocks, stride int }{
		{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1},
	}
	in := 32
	features := []nn.Module{convBnReLU6(3, in, 3, 2, 1)}
	for _, s := range stages {
		stride := s.stride
		for range s.blocks {
			features = append(features, newInvertedResidual(in, s.channels, stride, s.expansion))
			in, stride = s.channels, 1
		}
	}
	features = append(features, convBnReLU6(in, 1280, 1, 1, 1))
	return nn.Sequential(
		nn.Named("features", nn.Sequential(features...)),
		nn.Named("avgpool", nn.GlobalAvgPool2d()),
		nn.Named("flatten", nn.Flatten()),
		nn.Named("classifier", nn.Sequential(nn.Dropout(0.2), nn.Linear(1280, classes))),
	)
}

func convBnReLU6(in, out, kernel, stride, groups int) nn.Module {
	return nn.Sequential(conv2d(in, out, kernel, stride, groups), nn.BatchNorm2d(out), nn.ReLU6())
}

type invertedResidual struct {
	conv     nn.Module
	residual bool
}

func newInvertedResidual(in, out, stride, expansion int) *invertedResidual {
	hidden := in * expansion
	var layers []nn.Module
	if expansion != 1 {
		layers = append(layers, convBnReLU6(in, hidden, 1, 1, 1))
	}
	layers = append(layers, convBnReLU6(hidden, hidden, 3, stride, hidden), conv2d(hidden, out, 1, 1, 1), nn.BatchNorm2d(out))
	return &invertedResidual{conv: nn.Sequential(layers...), residual: stride == 1 && in == out}
}

func (b *invertedResidual) Forward(x *nn.Value) *nn.Value {
	if b.residual {
		return x.Add(b.conv.Forward(x))
	}
	return b.conv.Forward(x)
}
