package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/qat"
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
	seed                    uint64
	correctBias             bool
}

func (f *calibrationFlags) register(cmd *cobra.Command) {
	f.samples = qat.DefaultSamples
	pathFlag(cmd, &f.data, "calibrate", "", "DATA from which activations get their scales; it needs no labels")
	intFlag(cmd, &f.samples, "samples", 0, unbounded, "calibrate on this many samples, picked at random, or 0 for all")
	cmd.Flags().Uint64Var(&f.seed, "seed", 0, "seed `N` of that pick")
	intFlag(cmd, &f.batch, "batch", 1, unbounded, "samples to calibrate on at once")
	cmd.Flags().BoolVar(&f.correctBias, "correct-bias", true, "take the mean error of rounding the weights out of each bias")
	threadsFlag(cmd, &f.threads)
}

func (f *calibrationFlags) check(c *call) error {
	return c.requires("--calibrate", f.data != "", "samples", "batch", "correct-bias")
}

// calibrate changes g in place, if there is data for it.
func (f *calibrationFlags) calibrate(c *call, g *graph.Graph) error {
	if f.data == "" {
		return nil
	}
	set, err := openData(f.data, g, 0)
	if err != nil {
		return err
	}
	err = qat.Calibrate(c.ctx, g, set, qat.Samples(f.samples), qat.Seed(f.seed), qat.Batch(f.batch),
		qat.CorrectBias(f.correctBias), qat.Threads(f.threads), qat.Progress(c.log))
	return about(c.models[0]+" on "+f.data, err)
}
