// Keyed trains a 1d model with two inputs and two outputs, which go by key in the data, in the losses
// and in service. It reads a digit as two signals, as if from two line scanners, and tells the digit
// and the amount of ink.
//
//	go run ./examples/keyed [-data DIR]
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/examples/internal/mnist"
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/train"
)

const features = 64 * 7

// encoder turns a signal of 28 channels and 28 steps into features.
func encoder() nn.Module {
	return nn.Sequential(
		fused.ConvBnReLU1d(side, 32, 5, nn.Stride(2), nn.Padding(2)),
		fused.ConvBnReLU1d(32, 64, 3, nn.Stride(2), nn.Padding(1)),
		nn.Flatten(),
	)
}

type heads struct{ Digit, Ink nn.Module }

func (h *heads) Forward(across, down *nn.Value) (digit, ink *nn.Value) {
	both := nn.Concat(1, across, down)
	return both.Apply(h.Digit), both.Apply(h.Ink)
}

// network wraps each module with the keys that it reads and writes.
func network() *nn.KeyedModule {
	return nn.KeyedSequential(
		nn.Keyed(encoder(), nn.Keys{"scan.across"}, nn.Keys{"a"}).Named("across"),
		nn.Keyed(encoder(), nn.Keys{"scan.down"}, nn.Keys{"d"}).Named("down"),
		nn.Keyed(&heads{
			Digit: nn.Sequential(fused.LinearReLU(2*features, 64), nn.Linear(64, 10)),
			Ink:   nn.Linear(2*features, 1),
		}, nn.Keys{"a", "d"}, nn.Keys{"digit", "ink"}).Named("heads"),
	).Select("digit", "ink")
}

func run(ctx context.Context, w io.Writer, dataDir string) error {
	digits, test, err := mnist.Load(ctx, dataDir)
	if err != nil {
		return err
	}
	prepared, err := qat.Prepare(network())
	if err != nil {
		return err
	}
	if err := qat.Train(ctx, prepared, scans{digits}, qat.Epochs(3), qat.Progress(os.Stderr),
		qat.Loss(train.CrossEntropy(), "digit"), qat.Loss(train.MeanSquaredError().Times(0.5), "ink"),
	); err != nil {
		return err
	}
	converted, err := qat.Convert(prepared)
	if err != nil {
		return err
	}
	evaluation, err := qat.Evaluate(ctx, converted, scans{test})
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "int8: %.2f%% of the digits right, and a mean squared error of %.4f in the ink\n",
		100*evaluation.Outputs[0].Accuracy, evaluation.Outputs[1].MeanSquaredError)
	return serve(ctx, w, converted, scans{test})
}

// serve runs the first sample by key, as a service would.
func serve(ctx context.Context, w io.Writer, converted *qat.Model, set data.Set) error {
	model, err := converted.Compile()
	if err != nil {
		return err
	}
	var sample data.Batch
	if err := sample.Gather(set, []int{0}); err != nil {
		return err
	}
	outputs, err := model.RunNamed(ctx, map[string]infer.Tensor{
		"scan.across": {Shape: []int{1, side, side}, Floats: sample.Inputs[0].Floats},
		"scan.down":   {Shape: []int{1, side, side}, Floats: sample.Inputs[1].Floats},
	})
	if err != nil {
		return err
	}
	logits := outputs["digit"].Floats
	fmt.Fprintf(w, "The first test image is a %.0f with %.2f of ink; the model says %d and %.2f.\n",
		sample.Targets[0].Floats[0], sample.Targets[1].Floats[0], slices.Index(logits, slices.Max(logits)), outputs["ink"].Floats[0])
	return nil
}

func main() { mnist.Main(run) }
