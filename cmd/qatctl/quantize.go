package main

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/progress"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/quant"
)

// configFlags say how a float model is quantized. They override the general settings of the file.
type configFlags struct {
	file                string
	weightBits, actBits int
	edgeBits            int
	observer            string
	perTensor, equalize bool
	floatLayers         []string
}

var configFlagNames = []string{"weight-bits", "act-bits", "config", "edge-bits", "observer", "per-tensor", "equalize", "keep-float"}

func (f *configFlags) register(cmd *cobra.Command) {
	intFlag(cmd, &f.weightBits, "weight-bits", quant.MinBits, quant.MaxBits, "width of weights, from 2 to 8 (default 8)")
	intFlag(cmd, &f.actBits, "act-bits", quant.MinBits, quant.MaxBits, "width of activations, from 2 to 8 (default 8)")
	pathFlag(cmd, &f.file, "config", "", "YAML file with settings for the model and for single layers")
	intFlag(cmd, &f.edgeBits, "edge-bits", quant.MinBits, quant.MaxBits, "least width of the input and of the first and last layers (default 8)")
	choiceFlag(cmd, &f.observer, "observer", observers.Kinds(), "observer of activations")
	cmd.Flags().BoolVar(&f.perTensor, "per-tensor", false, "give weights one scale for a tensor, not one for each channel")
	cmd.Flags().BoolVar(&f.equalize, "equalize", false, "even out the channels of neighbouring layers, for --per-tensor")
	cmd.Flags().StringSliceVar(&f.floatLayers, "keep-float", nil, "leave the layers with these `NAMES` in float; * stands for any text")
	must(cmd.MarkFlagFilename("config", "yaml", "yml"))
}

func (f *configFlags) prepare(c *call, g *graph.Graph) (_ *graph.Graph, err error) {
	var config prepare.Config
	if f.file != "" {
		if config, err = prepare.LoadConfig(f.file); err != nil {
			return nil, err
		}
	}
	config.Weights.Bits = cmp.Or(f.weightBits, config.Weights.Bits)
	config.Activations.Bits = cmp.Or(f.actBits, config.Activations.Bits)
	config.EdgeBits = cmp.Or(f.edgeBits, config.EdgeBits)
	if f.observer != "" && f.observer != config.Activations.Observer {
		config.Activations.Observer, config.Activations.Options = f.observer, nil
	}
	if c.given("per-tensor") {
		config.Weights.PerChannel = new(!f.perTensor)
	}
	if c.given("equalize") {
		config.Equalize = f.equalize
	}
	for _, name := range f.floatLayers {
		config.Layers = append(config.Layers, prepare.Rule{Name: name, Float: new(true)})
	}
	g, err = prepare.Graph(g, config)
	return g, about(c.models[0], err)
}

// calibrationFlags say how a prepared model gets its scales without training.
type calibrationFlags struct {
	data                    string
	samples, batch, threads int
	correctBias             bool
}

func (f *calibrationFlags) register(cmd *cobra.Command) {
	f.samples, f.batch = 1024, 32
	pathFlag(cmd, &f.data, "calibrate", "", "DATA from which activations get their scales; it needs no labels")
	intFlag(cmd, &f.samples, "samples", 0, unbounded, "calibrate on this many samples, picked at random, or 0 for all")
	intFlag(cmd, &f.batch, "batch", 1, unbounded, "samples in a batch")
	cmd.Flags().BoolVar(&f.correctBias, "correct-bias", true, "take the mean error of rounding the weights out of each bias")
	threadsFlag(cmd, &f.threads)
}

func (f *calibrationFlags) check(c *call) error {
	return c.requires("--calibrate", f.data != "", "samples", "batch", "correct-bias")
}

func (f *calibrationFlags) calibrate(c *call, g *graph.Graph) (*graph.Graph, error) {
	if f.data == "" {
		return g, nil
	}
	set, err := openData(f.data, g, f.samples)
	if err != nil {
		return nil, err
	}
	bar := progress.New(c.log, "calibrate", set.Len())
	defer bar.Close()
	g, err = convert.Calibrate(c.ctx, g, func(yield func([]convert.Input, error) bool) {
		var b data.Batch
		all := make([]int, set.Len())
		for i := range all {
			all[i] = i
		}
		for indices := range slices.Chunk(all, f.batch) {
			err := b.Gather(set, indices)
			var in []convert.Input
			for _, a := range b.Inputs {
				in = append(in, convert.Input{Name: a.Name, Shape: a.Shape, Floats: a.Floats})
			}
			if !yield(in, err) {
				return
			}
		}
	}, convert.Calibration{CorrectBias: f.correctBias, Threads: f.threads, Progress: func(n int) { bar.Set(n, "") }})
	return g, about(c.models[0]+" on "+f.data, err)
}
