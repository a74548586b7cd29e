package qat_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/qat"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A network goes from random weights to a file of integers, which gives the bits that it was trained to.
func Example() {
	ctx := context.Background()
	images, labels := bars(192, 28) // tensors of (192, 1, 28, 28) and (192)
	digits, err := data.FromTensors(images, labels)
	check(err)
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)

	model := nn.Sequential(
		nn.Conv2d(1, 16, 3, nn.Padding(1)), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2), // Prepare fuses these
		fused.ConvBnReLU2d(16, 32, 3, nn.Padding(1)), nn.MaxPool2d(2), // or say it yourself
		nn.Flatten(), nn.Linear(32*7*7, 10),
	)
	prepared, err := qat.Prepare(model)
	check(err)
	check(qat.Train(ctx, prepared, digits, qat.Epochs(3)))
	check(prepared.Save(filepath.Join(dir, "checkpoint.safetensors")))
	converted, err := qat.Convert(prepared)
	check(err)
	check(converted.Save(filepath.Join(dir, "int8.safetensors")))

	// In the service:
	m, err := infer.Load(filepath.Join(dir, "int8.safetensors"))
	check(err)
	y, err := m.Run(infer.Tensor{Shape: images.Shape(), Floats: images.Float32s()})
	check(err)

	trained, err := prepared.Run(ctx, images)
	check(err)
	fmt.Println(y.Shape, slices.Equal(y.Floats, trained.Float32s()))
	// Output: [192 10] true
}

// At 8 bits, a trained float model often needs only to be shown some samples.
func ExampleCalibrate() {
	ctx, model, set := context.Background(), barModule(), barSet(640)
	check(qat.Train(ctx, model, set, qat.Epochs(3), qat.Rate(0.01)))

	prepared, err := qat.Prepare(model)
	check(err)
	check(qat.Calibrate(ctx, prepared, set, qat.Samples(100)))
	evaluation, err := qat.Evaluate(ctx, prepared, barSet(90))
	check(err)
	fmt.Printf("%d samples, %.0f%% right\n", evaluation.Samples, 100*evaluation.Accuracy())
	// Output: 90 samples, 100% right
}

// Options set the widths of the whole model, and a configuration those of single layers.
func ExamplePrepare() {
	model := nn.Sequential(
		nn.Named("stem", fused.ConvBnReLU2d(1, 4, 3)),
		nn.Named("wide", fused.ConvBnReLU2d(4, 16, 1)),
		nn.Named("narrow", fused.ConvBnReLU2d(16, 4, 1)),
		nn.Flatten(),
		nn.Named("head", nn.Linear(4*4*4, 3)),
	)
	prepared, err := qat.Prepare(model, qat.WeightBits(4), qat.Config(prepare.Config{
		Layers: []prepare.Rule{{Name: "wide", Weights: prepare.Quantizer{Bits: 2}}},
	}))
	check(err)
	check(qat.Calibrate(context.Background(), prepared, barSet(30)))
	converted, err := qat.Convert(prepared)
	check(err)
	for _, layer := range converted.Graph().Nodes {
		if layer.Op.Weighted() {
			fmt.Println(layer.Name, layer.Inputs[1].Value.Bits) // the first and the last keep 8 bits
		}
	}
	// Output:
	// stem 8
	// wide 2
	// narrow 4
	// head 8
}
