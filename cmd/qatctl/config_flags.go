package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/quant"
)

// widthFlags name a configuration file, and the widths that override its general ones.
type widthFlags struct {
	file                          string
	weightBits, actBits, edgeBits int
	maxSize                       int64
}

func (f *widthFlags) load() (config prepare.Config, err error) {
	if f.file != "" {
		if config, err = prepare.LoadConfig(f.file); err != nil {
			return config, err
		}
	}
	config.Weights.Bits = cmp.Or(f.weightBits, config.Weights.Bits)
	config.Activations.Bits = cmp.Or(f.actBits, config.Activations.Bits)
	config.EdgeBits = cmp.Or(f.edgeBits, config.EdgeBits)
	config.MaxSize = cmp.Or(f.maxSize, config.MaxSize)
	return config, nil
}

// configFlags say how a float model is quantized. They override the general settings of the file.
type configFlags struct {
	widthFlags
	observer                          string
	target                            prepare.Target
	symmetric, powerOfTwo             bool
	perTensor, actPerTensor, equalize bool
	floatLayers                       []string
}

var configFlagNames = []string{"target", "symmetric", "power-of-two", "max-size", "weight-bits", "act-bits", "config", "edge-bits", "observer", "per-tensor", "act-per-tensor", "equalize", "keep-float"}

func (f *configFlags) register(cmd *cobra.Command) {
	choiceFlag(cmd, &f.target, "target", prepare.Targets(), "runtime whose constraints to keep")
	cmd.Flags().Var(parsed[int64]{&f.maxSize, "SIZE", prepare.ParseSize}, "max-size", "most bytes of the converted file, such as 9000, 300kB or 1.5MiB")
	intFlag(cmd, &f.weightBits, "weight-bits", quant.MinBits, quant.MaxBits, "width of weights, from 2 to 8 (default 8)")
	intFlag(cmd, &f.actBits, "act-bits", quant.MinBits, quant.MaxBits, "width of activations, from 2 to 8 (default 8)")
	pathFlag(cmd, &f.file, "config", "", "YAML file with settings for the model and for single layers")
	intFlag(cmd, &f.edgeBits, "edge-bits", quant.MinBits, quant.MaxBits, "least width of the input, the first and last layers, and residual paths (default 8)")
	choiceFlag(cmd, &f.observer, "observer", observers.Kinds(), "observer of activations")
	cmd.Flags().BoolVar(&f.perTensor, "per-tensor", false, "give weights one scale for a tensor, not one for each channel")
	cmd.Flags().BoolVar(&f.actPerTensor, "act-per-tensor", false, "give activations one scale for a tensor, as other runtimes need")
	cmd.Flags().BoolVar(&f.symmetric, "symmetric", false, "give activations signed codes with the zero point 0")
	cmd.Flags().BoolVar(&f.powerOfTwo, "power-of-two", false, "make every scale a power of two")
	cmd.Flags().BoolVar(&f.equalize, "equalize", false, "even out the channels of neighbouring layers, where a tensor has one scale")
	cmd.Flags().StringSliceVar(&f.floatLayers, "keep-float", nil, "leave the layers with these `NAMES` in float; * stands for any text")
	must(cmd.MarkFlagFilename("config", "yaml", "yml"))
}

func (f *configFlags) prepare(c *call, g *graph.Graph) (*graph.Graph, error) {
	config, err := f.load()
	if err != nil {
		return nil, err
	}
	if f.observer != "" && f.observer != config.Activations.Observer {
		config.Activations.Observer, config.Activations.Options = f.observer, nil
	}
	if c.given("per-tensor") {
		config.Weights.PerChannel = new(!f.perTensor)
	}
	if c.given("act-per-tensor") {
		config.Activations.PerChannel = new(!f.actPerTensor)
	}
	if c.given("equalize") {
		config.Equalize = f.equalize
	}
	config.Target, config.Symmetric, config.PowerOfTwo = cmp.Or(f.target, config.Target), config.Symmetric || f.symmetric, config.PowerOfTwo || f.powerOfTwo
	for _, name := range f.floatLayers {
		config.Layers = append(config.Layers, prepare.Rule{Name: name, Float: new(true)})
	}
	g, err = prepare.Graph(g, config)
	return g, about(c.models[0], err)
}
