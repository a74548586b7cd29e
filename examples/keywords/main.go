// Keywords trains a keyword spotter under quantization, on a folder that holds a folder of WAV files for each word.
// Give it one of silence and other talk too. The program in the folder service listens with the result.
//
//	go run ./examples/keywords words/ spotter.safetensors
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/qat"
)

// A second of sound gives 101 frames of 40 bands.
const rate, bands, frames = 8000, 40, 101

// spotter convolves along time, with the bands as channels.
func spotter() nn.Module {
	return nn.Sequential(
		fused.ConvBnReLU1d(bands, 64, 5, nn.Stride(2), nn.Padding(2)),
		fused.ConvBnReLU1d(64, 64, 5, nn.Stride(2), nn.Padding(2)),
		fused.ConvBnReLU1d(64, 96, 5, nn.Padding(2)),
		nn.GlobalMaxPool1d(), nn.Flatten(), nn.Linear(96, 2),
	)
}

// untrained gives the network with the settings for sound, and an output for each word.
func untrained(folder string) (*qat.Model, error) {
	m, err := qat.Trace(spotter(), nn.Input("sound", 1, bands, frames))
	if err != nil {
		return nil, err
	}
	if err := (preprocess.Sound{Rate: rate}).Store(m.Graph()); err != nil {
		return nil, err
	}
	words, err := data.Classes(folder, data.ForModel(m.Graph()))
	if err != nil {
		return nil, err
	}
	if m, err = qat.ReplaceHead(m, words...); err != nil {
		return nil, err
	}
	return qat.Prepare(m)
}

func run(ctx context.Context, w io.Writer, folder, path string) error {
	m, err := untrained(folder)
	if err != nil {
		return err
	}
	set, err := data.Open(folder, data.ForModel(m.Graph()), data.Notes(os.Stderr))
	if err != nil {
		return err
	}
	set, heldOut, err := data.Split(set, 0.1, 1)
	if err != nil {
		return err
	}
	if err := qat.Train(ctx, m, set, qat.Epochs(10), qat.Batch(32), qat.Rate(3e-3), qat.Progress(os.Stderr)); err != nil {
		return err
	}
	if m, err = qat.Convert(m); err != nil {
		return err
	}
	evaluation, err := qat.Evaluate(ctx, m, heldOut)
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "int8: %.2f%% of %d held-out clips right\n", 100*evaluation.Accuracy(), evaluation.Samples)
	return m.Save(path)
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: keywords FOLDER OUT")
	}
	if err := run(context.Background(), os.Stdout, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}
