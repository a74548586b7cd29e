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
		Short: "Show accuracy against model size, and choose bit widths for a budget",
		Long: `Calibrate a float model at several file sizes, and show the quality and the bits per layer of each.

With a budget, it chooses a size, and -o writes that choice as a file for --config.
Models are calibrated, not trained. Give it training data, since the choice is fitted to the data.`,
		Example: `  qatctl analyze model.onnx --data train.npz --max-size 4MB -o mixed.yaml
  qatctl analyze model.onnx --data train.npz --max-drop 1 -o mixed.yaml --report report.html
  qatctl analyze model.onnx --data train.npz --trained trained.safetensors --metrics log.jsonl --report report.html`,
	}
	f := analyzeFlags{options: analyze.Options{Samples: analyze.DefaultSamples}}
	dataFlag(cmd, &f.data, "DATA to calibrate and evaluate on; --max-drop needs labels")
	intFlag(cmd, &f.options.Samples, "samples", 1, unbounded, "calibrate on N samples, and evaluate on 4N")
	pathFlag(cmd, &f.output, "output", "o", "YAML configuration to write; needs a budget")
	forceFlag(cmd, forceMisfit)
	threadsFlag(cmd, &f.options.Threads)
	f.source.samples.registerIgnoring(cmd)

	beginGroup(cmd, "Budget (give at most one)")
	cmd.Flags().Var(parsed[int64]{&f.maxSize, "SIZE", prepare.ParseSize}, "max-size", maxSizeUsage)
	floatFlag(cmd, &f.maxDrop, "max-drop", interval{0, 100, "from 0 to 100"}, "maximum drop in accuracy or mAP, in percentage points")
	floatFlag(cmd, &f.minSNR, "min-snr", nonNegative, "minimum signal-to-noise ratio of the outputs, in dB")

	beginGroup(cmd, "Report")
	pathFlag(cmd, &f.report, "report", "", "HTML report to write")
	pathFlag(cmd, &f.metrics, "metrics", "", "log from train --log, to plot in the report")
	pathFlag(cmd, &f.trained, "trained", "", "checkpoint or converted model made from MODEL, to evaluate and plot too")

	f.config.register(cmd)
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
		return wrongCallf("a budget chooses the bit widths, so leave out --weight-bits")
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
