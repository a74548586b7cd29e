// Package networks holds well-known networks, written with nn, for tests of the whole pipeline.
// ResNet-18 and MobileNetV2 have the parameter paths and shapes of torchvision's.
package networks

import (
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/nn"
)

// Digits returns a two-convolution classifier for (N, 1, 28, 28).
func Digits() *nn.Sequence {
	return nn.Sequential(
		nn.Conv2d(1, 16, 3, nn.Padding(1)), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2),
		fused.ConvBnReLU2d(16, 32, 3, nn.Padding(1)), nn.MaxPool2d(2),
		nn.Flatten(), nn.Linear(32*7*7, 10),
	)
}

// conv2d is a convolution that keeps the size but for its stride, and leaves its bias to a batch norm.
func conv2d(in, out, kernel, stride, groups int) *nn.Layer {
	return nn.Conv2d(in, out, kernel, nn.Stride(stride), nn.Padding(kernel/2), nn.Groups(groups), nn.Bias(false))
}
