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

const maxSizeUsage = "maximum size of the converted file, such as 9000, 300kB or 1.5MiB"

func (f *widthFlags) register(cmd *cobra.Command) {
	beginGroup(cmd, quantizationGroup)
	pathFlag(cmd, &f.file, "config", "", "YAML file of model-wide and per-layer settings")
	intFlag(cmd, &f.weightBits, "weight-bits", quant.MinBits, quant.MaxBits, "weight bit width, 2 to 8 (default 8)")
	intFlag(cmd, &f.actBits, "act-bits", quant.MinBits, quant.MaxBits, "activation bit width, 2 to 8 (default 8)")
	intFlag(cmd, &f.edgeBits, "edge-bits", quant.MinBits, quant.MaxBits, "minimum bits for input, first and last layers, residuals (default 8)")
	must(cmd.MarkFlagFilename("config", "yaml", "yml"))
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

func (f *configFlags) register(cmd *cobra.Command) {
	f.widthFlags.register(cmd)
	cmd.Flags().Var(parsed[int64]{&f.maxSize, "SIZE", prepare.ParseSize}, "max-size", maxSizeUsage)
	choiceFlag(cmd, &f.target, "target", prepare.Targets(), "target runtime: %s")
	choiceFlag(cmd, &f.observer, "observer", observers.Kinds(), "activation observer, such as min_max, histogram, percentile or learned")
	cmd.Flags().BoolVar(&f.perTensor, "per-tensor", false, "quantize weights per tensor instead of per channel")
	cmd.Flags().BoolVar(&f.actPerTensor, "act-per-tensor", false, "quantize activations per tensor, as other runtimes require")
	cmd.Flags().BoolVar(&f.symmetric, "symmetric", false, "quantize activations symmetrically: signed, with zero point 0")
	cmd.Flags().BoolVar(&f.powerOfTwo, "power-of-two", false, "make every scale a power of two")
	cmd.Flags().BoolVar(&f.equalize, "equalize", false, "apply cross-layer equalization where scales are per tensor")
	cmd.Flags().StringSliceVar(&f.floatLayers, "keep-float", nil, "keep the layers with these `NAMES` in float; * is a wildcard")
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
