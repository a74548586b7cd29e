// Resnet trains a residual network under quantization from its first step, with a module of its own.
//
//	go run ./examples/resnet [-data DIR]
package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/qatkit/qatkit/examples/internal/mnist"
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/qat"
)

// block is a module: a struct that holds layers, and a Forward method. Its fields name its layers,
// as in "2.conv1".
type block struct {
	Conv1, Conv2, Shortcut nn.Module
}

func newBlock(in, out, stride int) *block {
	b := &block{
		Conv1:    fused.ConvBnReLU2d(in, out, 3, nn.Stride(stride), nn.Padding(1)),
		Conv2:    fused.ConvBn2d(out, out, 3, nn.Padding(1)),
		Shortcut: nn.Sequential(), // passes its input through
	}
	if in != out || stride != 1 {
		b.Shortcut = fused.ConvBn2d(in, out, 1, nn.Stride(stride))
	}
	return b
}

// Forward is traced once. The sum and its ReLU become one integer operation.
func (b *block) Forward(x *nn.Value) *nn.Value {
	return x.Apply(b.Conv1, b.Conv2).Add(x.Apply(b.Shortcut)).ReLU()
}

func run(ctx context.Context, w io.Writer, dataDir string) error {
	digits, test, err := mnist.Load(ctx, dataDir)
	if err != nil {
		return err
	}
	prepared, err := qat.Prepare(nn.Sequential(
		fused.ConvBnReLU2d(1, 16, 5, nn.Stride(2), nn.Padding(2)),
		newBlock(16, 16, 1), newBlock(16, 32, 2), newBlock(32, 64, 2),
		nn.GlobalAvgPool2d(), nn.Flatten(), nn.Linear(64, 10),
	))
	if err != nil {
		return err
	}
	if err := qat.Train(ctx, prepared, digits, qat.Epochs(2), qat.Rate(3e-3), qat.Progress(os.Stderr)); err != nil {
		return err
	}
	converted, err := qat.Convert(prepared)
	if err != nil {
		return err
	}
	evaluation, err := qat.Evaluate(ctx, converted, test)
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "int8: %.2f%% of %d test images right\n", 100*evaluation.Accuracy(), evaluation.Samples)
	return nil
}

func main() { mnist.Main(run) }
