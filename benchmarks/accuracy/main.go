// Accuracy reproduces the table of docs/results.md. It takes a float classifier through qatctl at
// several widths, with no tuning flags, and prints the accuracy of the converted models as Markdown.
// It fails if a converted model's outputs differ in any bit from those of training.
//
//	go run ./benchmarks/accuracy -qatctl ./qatctl -model fashion.onnx -data /usr/share/datasets/fashion-mnist
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
)

// width is the number of bits of weights and of activations.
type width struct{ weights, activations int }

func (w width) String() string { return fmt.Sprintf("W%dA%d", w.weights, w.activations) }

var widths = []width{{8, 8}, {4, 8}, {4, 4}, {2, 4}}

type benchmark struct {
	qatctl, model, data string
	seeds               int
	// scratch is the folder of the models that are made on the way.
	scratch string
}

func main() {
	var b benchmark
	flag.StringVar(&b.qatctl, "qatctl", "qatctl", "the program to measure")
	flag.StringVar(&b.model, "model", "", "a float classifier (default: train a small one first)")
	flag.StringVar(&b.data, "data", "", "a folder with IDX files for training and for testing")
	flag.IntVar(&b.seeds, "seeds", 3, "runs at each width")
	flag.Parse()
	if b.data == "" || b.seeds < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "accuracy needs -data and at least one seed, and takes no arguments")
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := b.run(ctx, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func (b *benchmark) run(ctx context.Context, out io.Writer) (err error) {
	if b.scratch, err = os.MkdirTemp("", "accuracy"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.scratch)) }()
	if b.model == "" {
		if b.model, err = b.trainFloat(ctx); err != nil {
			return err
		}
	}
	float, err := b.accuracy(ctx, b.model)
	if err != nil {
		return err
	}
	header := []string{"Width", "Calibrated", "With bias correction"}
	for seed := range b.seeds {
		header = append(header, fmt.Sprint("Trained, seed ", seed))
	}
	header = append(header, "Trained, mean")
	table := markdownRow(header) + strings.Repeat("|---", len(header)) + "|\n"
	for _, w := range widths {
		scores, err := b.measure(ctx, w)
		if err != nil {
			return fmt.Errorf("%v: %w", w, err)
		}
		row := []string{w.String()}
		for _, score := range scores {
			row = append(row, fmt.Sprintf("%.2f", score))
		}
		table += markdownRow(row)
	}
	_, err = fmt.Fprintf(out, "Float: %.2f\n\n%s", float, table)
	return err
}

func markdownRow(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// measure gives the scores of one row of the table.
func (b *benchmark) measure(ctx context.Context, w width) (scores []float64, err error) {
	for _, correct := range []bool{false, true} {
		checkpoint, err := b.prepare(ctx, w, "--calibrate", b.data, fmt.Sprint("--correct-bias=", correct), "--threads=1")
		if err != nil {
			return nil, err
		}
		score, err := b.ship(ctx, checkpoint)
		if err != nil {
			return nil, err
		}
		log.Printf("%v calibrated, bias correction %v: %.2f", w, correct, score)
		scores = append(scores, score)
	}
	prepared, err := b.prepare(ctx, w)
	if err != nil {
		return nil, err
	}
	var mean float64
	for seed := range b.seeds {
		trained := b.file("trained")
		if _, err := b.call(ctx, "train", prepared, "--data", b.data, "--epochs=2", "--seed", strconv.Itoa(seed), "--threads=1", "-o", trained); err != nil {
			return nil, err
		}
		score, err := b.ship(ctx, trained)
		if err != nil {
			return nil, err
		}
		log.Printf("%v trained, seed %d: %.2f", w, seed, score)
		scores, mean = append(scores, score), mean+score/float64(b.seeds)
	}
	return append(scores, mean), nil
}

func (b *benchmark) prepare(ctx context.Context, w width, flags ...string) (path string, err error) {
	path = b.file("prepared")
	arguments := []string{"prepare", b.model, "--weight-bits", strconv.Itoa(w.weights), "--act-bits", strconv.Itoa(w.activations), "-o", path}
	_, err = b.call(ctx, append(arguments, flags...)...)
	return path, err
}

// ship converts a checkpoint, checks the result against it, and gives its accuracy.
func (b *benchmark) ship(ctx context.Context, checkpoint string) (float64, error) {
	converted := b.file("converted")
	if _, err := b.call(ctx, "convert", checkpoint, "-o", converted); err != nil {
		return 0, err
	}
	if err := checkSameOutputs(ctx, checkpoint, converted, b.data); err != nil {
		return 0, err
	}
	return b.accuracy(ctx, converted)
}

// accuracy gives a model's top-1 percentage on the test split.
func (b *benchmark) accuracy(ctx context.Context, model string) (float64, error) {
	output, err := b.call(ctx, "eval", model, "--data", b.data, "--threads=1", "--json")
	if err != nil {
		return 0, err
	}
	var result struct{ Accuracy *float64 }
	if err := json.Unmarshal(output, &result); err != nil {
		return 0, fmt.Errorf("the output of qatctl eval: %w", err)
	}
	if result.Accuracy == nil {
		return 0, fmt.Errorf("%s has no class labels to score against", b.data)
	}
	return 100 * *result.Accuracy, nil
}

func (b *benchmark) file(name string) string { return filepath.Join(b.scratch, name+".safetensors") }

func (b *benchmark) call(ctx context.Context, arguments ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, b.qatctl, append(arguments, "--quiet")...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return output, nil
}
