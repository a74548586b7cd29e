// Mnist takes a digit classifier from random weights to int8. It trains the network in float,
// fine-tunes it under quantization, converts it, and compares the three.
//
//	go run ./examples/mnist [-out DIR] [-data DIR]
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/examples/internal/mnist"
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/train"
)

const (
	checkpointFile = "checkpoint.safetensors"
	int8File       = "int8.safetensors"
)

// network gives ten logits for each image of (N, 1, 28, 28), whose values are pixels / 255.
func network() nn.Module {
	return nn.Sequential(
		nn.Conv2d(1, 16, 3, nn.Padding(1)), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2), // Prepare fuses these,
		fused.ConvBnReLU2d(16, 32, 3, nn.Padding(1)), nn.MaxPool2d(2), // or you can say it yourself.
		fused.ConvBnReLU2d(32, 64, 3), nn.MaxPool2d(2, nn.CeilMode()),
		nn.Flatten(), nn.Linear(64*3*3, 10),
	)
}

// fit trains the network, writes the checkpoint and the int8 model to dir, and gives every stage.
func fit(ctx context.Context, digits data.Set, dir string) ([]stage, error) {
	progress := qat.Progress(os.Stderr)
	shift := qat.Augment(train.Augmentation{Crop: 1}) // moves each image by up to a pixel

	log.Println("1. Train in float.")
	model := network()
	if err := nn.Initialize(model, 0); err != nil {
		return nil, err
	}
	if err := qat.Train(ctx, model, digits, qat.Epochs(2), qat.Rate(3e-3), shift, progress); err != nil {
		return nil, err
	}

	// The prepared model is a copy that rounds its weights and activations to 8 bits as it runs.
	log.Println("2. Prepare: fuse each convolution with its batch norm and ReLU, and insert observers.")
	prepared, err := qat.Prepare(model)
	if err != nil {
		return nil, err
	}

	// The observers learn the range of each tensor. Then they and the batch norms freeze, and the
	// last steps run in the very integer arithmetic that will be shipped. KeepLast trains on all images;
	// by default some are held out, to choose the best epoch.
	log.Println("3. Fine-tune under quantization.")
	if err := qat.Train(ctx, prepared, digits, qat.Epochs(3), qat.Rate(1e-3), qat.KeepLast(), shift, progress); err != nil {
		return nil, err
	}
	if err := prepared.Save(filepath.Join(dir, checkpointFile)); err != nil {
		return nil, err
	}

	// `qatctl convert checkpoint.safetensors -o int8.safetensors` does the same. A service reads the
	// result with infer.Load; see ../embed.
	log.Println("4. Convert: fold the batch norms, and keep only integers.")
	converted, err := qat.Convert(prepared)
	if err != nil {
		return nil, err
	}
	if err := converted.Save(filepath.Join(dir, int8File)); err != nil {
		return nil, err
	}

	float, err := qat.Convert(model) // an unprepared model stays float
	return []stage{{"float", float}, {"prepared", prepared}, {"int8", converted}}, err
}

func run(dataDir, outDir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := os.MkdirAll(outDir, 0o755); err != nil {
		return err
	}
	digits, test, err := mnist.Load(ctx, dataDir)
	if err != nil {
		return err
	}
	stages, err := fit(ctx, digits, outDir)
	if err != nil {
		return err
	}
	log.Printf("5. Compare on %d test images.", test.Len())
	if err := compare(ctx, os.Stdout, stages, test); err != nil {
		return err
	}
	fmt.Printf("Wrote %s and %s.\n", filepath.Join(outDir, checkpointFile), filepath.Join(outDir, int8File))
	return nil
}

func main() {
	outDir := flag.String("out", ".", "the `folder` for "+checkpointFile+" and "+int8File)
	dataDir := flag.String("data", "", mnist.DataUsage)
	flag.Parse()
	log.SetFlags(0)
	if err := run(*dataDir, *outDir); err != nil {
		log.Fatal(err)
	}
}
