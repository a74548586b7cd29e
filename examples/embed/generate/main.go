// Generate writes the model that the service embeds: a tiny classifier trained on MNIST, the
// handwritten digits of LeCun, Cortes and Burges. Run it with `go generate ./examples/embed`.
package main

import (
	"context"
	"io"
	"os"

	"github.com/qatkit/qatkit/examples/internal/mnist"
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/qat"
)

func run(ctx context.Context, _ io.Writer, dataDir string) error {
	digits, _, err := mnist.Load(ctx, dataDir)
	if err != nil {
		return err
	}
	prepared, err := qat.Prepare(nn.Sequential(
		fused.ConvBnReLU2d(1, 8, 5), nn.MaxPool2d(2),
		fused.ConvBnReLU2d(8, 16, 3), nn.MaxPool2d(2),
		nn.Flatten(), nn.Linear(16*5*5, 10),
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
	// The file carries its labels and the size of its input, so the service need not know them.
	preprocess.SetClasses(converted.Graph(), []string{"zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"})
	return converted.Save("int8.safetensors")
}

func main() { mnist.Main(run) }
