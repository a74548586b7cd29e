package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/analyze/report"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/atomicfile"
	"github.com/qatkit/qatkit/internal/progress"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/train"
)

type analyzeFlags struct {
	data, trained, metrics string
	output, report         string
	config                 widthFlags
	maxSize                int64
	maxDrop, minSNR        float64
	options                analyze.Options
	source                 sourceFlags
}

func analyzeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "analyze MODEL --data DATA",
		Short: "Show what a model keeps at each size, and choose the size for a budget",
		Long: `Calibrate a float model at several sizes, and show what each keeps and which layers get the bits.
With a budget, choose the size; -o writes the choice as a file for --config.
Models are calibrated, not trained. Give training data, since the choice is fitted to it.`,
		Example: `  qatctl analyze model.onnx --data train.npz --max-size 4MB -o mixed.yaml
  qatctl analyze model.onnx --data train.npz --max-drop 1 -o mixed.yaml --report report.html
  qatctl analyze model.onnx --data train.npz --trained trained.safetensors --metrics log.jsonl --report report.html`,
	}
	f := analyzeFlags{options: analyze.Options{Samples: analyze.DefaultSamples}}
	dataFlag(cmd, &f.data, "DATA to calibrate and score on; --max-drop needs labels")
	cmd.Flags().Var(parsed[int64]{&f.maxSize, "SIZE", prepare.ParseSize}, "max-size", "budget: size of the converted file, such as 9000, 300kB or 1.5MiB")
	floatFlag(cmd, &f.maxDrop, "max-drop", interval{0, 100, "from 0 to 100"}, "budget: loss of accuracy or mAP, in percentage points")
	floatFlag(cmd, &f.minSNR, "min-snr", nonNegative, "budget: signal-to-noise of the outputs, in dB")
	pathFlag(cmd, &f.output, "output", "o", "YAML configuration to write; it needs a budget")
	pathFlag(cmd, &f.report, "report", "", "HTML page to write")
	pathFlag(cmd, &f.metrics, "metrics", "", "metrics log of a training run, to draw in the report")
	pathFlag(cmd, &f.trained, "trained", "", "checkpoint or converted model made from MODEL, to score and to draw in the report")
	pathFlag(cmd, &f.config.file, "config", "", "YAML file with the settings to start from")
	intFlag(cmd, &f.config.weightBits, "weight-bits", quant.MinBits, quant.MaxBits, "width of weights to report on, without a budget (default 8)")
	intFlag(cmd, &f.config.actBits, "act-bits", quant.MinBits, quant.MaxBits, "width of activations, from 2 to 8 (default 8)")
	intFlag(cmd, &f.config.edgeBits, "edge-bits", quant.MinBits, quant.MaxBits, "least width of the input and of the first and last layers (default 8)")
	intFlag(cmd, &f.options.Samples, "samples", 1, unbounded, "calibrate on this many samples, and score on four times as many")
	forceFlag(cmd, forceMisfit)
	threadsFlag(cmd, &f.options.Threads)
	f.source.samples.registerIgnoring(cmd)
	f.source.registerWithSamples(cmd)
	return define(cmd, 1, f.run)
}

// check finds what is wrong with the call before any work, and sets the budget.
func (f *analyzeFlags) check(c *call) error {
	for flag, budget := range map[string]*analyze.Budget{
		"max-size": analyze.MaxBytes(f.maxSize), "max-drop": analyze.MaxDrop(f.maxDrop / 100), "min-snr": analyze.MinSNR(analyze.Decibels(f.minSNR)),
	} {
		if c.given(flag) && f.options.Budget != nil {
			return wrongCallf("give only one of --max-size, --max-drop and --min-snr")
		} else if c.given(flag) {
			f.options.Budget = budget
		}
	}
	if f.options.Budget != nil && c.given("weight-bits") {
		return wrongCallf("a budget takes the place of a width, so leave out --weight-bits")
	}
	err := cmp.Or(
		c.requires("a budget: --max-size, --max-drop or --min-snr", f.options.Budget != nil, "output"),
		c.requires("--report", f.report != "", "metrics"))
	taken := []string{c.models[0], f.data, f.config.file, f.trained, f.metrics, f.source.samples.classes}
	for _, path := range []string{f.output, f.report} {
		if err == nil && path != "" {
			err = c.willReplace(path, taken...)
		}
	}
	return err
}

// read fills in the options from their flags and files, and gives the metrics.
func (f *analyzeFlags) read(c *call) (_ []train.Progress, err error) {
	f.options.Force = c.force
	if f.options.Config, err = f.config.load(); err != nil {
		return nil, err
	}
	if f.trained != "" {
		if f.options.Trained, err = f.source.open(c, f.trained); err != nil {
			return nil, err
		}
	}
	if f.metrics == "" {
		return nil, nil
	}
	log, err := os.Open(f.metrics)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // it was only read
	metrics, err := report.ReadMetrics(log)
	return metrics, about(f.metrics, err)
}

func (f *analyzeFlags) run(c *call) error {
	if err := f.check(c); err != nil {
		return err
	}
	metrics, err := f.read(c)
	if err != nil {
		return err
	}
	g, err := f.source.open(c, c.models[0])
	if err != nil {
		return err
	}
	if g.Stage != graph.Float {
		return fmt.Errorf("%s: the model is already %s; analyze the float model that it came from, and give this one as --trained", c.models[0], g.Stage)
	}
	set, err := f.source.samples.open(c, f.data, g, 0)
	if err != nil {
		return err
	}
	stages := progress.NewStages(c.log)
	f.options.Progress = stages.Set
	a, err := analyze.Model(c.ctx, g, set, f.options)
	if stages.Close(); err != nil {
		return about(c.models[0]+" on "+f.data, err)
	}
	if f.output != "" {
		if err := a.Config.Save(f.output); err != nil {
			return err
		}
	}
	if f.report != "" {
		if err := atomicfile.Write(f.report, report.Page{Title: filepath.Base(c.models[0]), Analysis: a, Metrics: metrics}.Write); err != nil {
			return err
		}
	}
	return c.print(analyzeResult{a, f.output, f.report})
}
