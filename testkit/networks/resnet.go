package networks

import "github.com/qatkit/qatkit/nn"

// ResNet18 classifies (N, 3, H, W).
func ResNet18(classes int) *nn.Sequence {
	stage := func(in, out, stride int) nn.Module {
		return nn.Sequential(newBasicBlock(in, out, stride), newBasicBlock(out, out, 1))
	}
	return nn.Sequential(
		nn.Named("conv1", conv2d(3, 64, 7, 2, 1)),
		nn.Named("bn1", nn.BatchNorm2d(64)),
		nn.Named("relu", nn.ReLU()),
		nn.Named("maxpool", nn.MaxPool2d(3, nn.Stride(2), nn.Padding(1))),
		nn.Named("layer1", stage(64, 64, 1)),
		nn.Named("layer2", stage(64, 128, 2)),
		nn.Named("layer3", stage(128, 256, 2)),
		nn.Named("layer4", stage(256, 512, 2)),
		nn.Named("avgpool", nn.GlobalAvgPool2d()),
		nn.Named("flatten", nn.Flatten()),
		nn.Named("fc", nn.Linear(512, classes)),
	)
}

type basicBlock struct {
	conv1, bn1, conv2, bn2 *nn.Layer
	downsample             nn.Module
}

func newBasicBlock(in, out, stride int) *basicBlock {
	b := &basicBlock{
		conv1: conv2d(in, out, 3, stride, 1), bn1: nn.BatchNorm2d(out),
		conv2: conv2d(out, out, 3, 1, 1), bn2: nn.BatchNorm2d(out),
		downsample: nn.Sequential(),
	}
	if stride != 1 || in != out {
		b.downsample = nn.Sequential(conv2d(in, out, 1, stride, 1), nn.BatchNorm2d(out))
	}
	return b
}

func (b *basicBlock) Forward(x *nn.Value) *nn.Value {
	return x.Apply(b.conv1, b.bn1, nn.ReLU(), b.conv2, b.bn2).Add(x.Apply(b.downsample)).ReLU()
}
