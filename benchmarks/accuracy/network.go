package main

import (
	"context"

	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
)

// separable is a narrow depthwise-separable network for grey images, a kind that is hard to quantize.
func separable() nn.Module {
	block := func(in, out, kernel int, options ...nn.Option) nn.Module {
		options = append(options, nn.Padding(kernel/2), nn.Bias(false))
		return nn.Sequential(nn.Conv2d(in, out, kernel, options...), nn.BatchNorm2d(out), nn.ReLU())
	}
	layers := []nn.Module{block(1, 16, 3)}
	for _, s := range []struct{ in, out, stride int }{{16, 32, 2}, {32, 32, 1}, {32, 64, 2}, {64, 64, 1}} {
		layers = append(layers, block(s.in, s.in, 3, nn.Stride(s.stride), nn.Groups(s.in)), block(s.in, s.out, 1))
	}
	return nn.Sequential(append(layers, nn.GlobalAvgPool2d(), nn.Flatten(), nn.Linear(64, 10))...)
}

// trainFloat trains that network from random weights, and gives the path of the result.
func (b *benchmark) trainFloat(ctx context.Context) (path string, err error) {
	module := separable()
	if err := nn.Initialize(module, 0); err != nil {
		return "", err
	}
	g, err := nn.Trace(module)
	if err != nil {
		return "", err
	}
	path = b.file("float")
	if err := modelfile.Save(path, g); err != nil {
		return "", err
	}
	_, err = b.call(ctx, "train", path, "--data", b.data, "--epochs=4", "--lr=0.01", "--threads=1", "-o", path)
	return path, err
}
