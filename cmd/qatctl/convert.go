package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/qat"
)

type convertFlags struct {
	output            string
	dtype, floatDType graph.DType
	config            configFlags
	calibration       calibrationFlags
	source            sourceFlags
}

func convertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert MODEL -o OUT",
		Short: "Convert a model to the file that a Go program loads",
		Long: `Fold batch norms and write the model that package infer loads.

A checkpoint becomes int8, with outputs bit-identical to those at the end of training.
A float model stays float, unless --calibrate applies post-training quantization.
If quantization has destroyed the outputs (the model has collapsed), nothing is written.`,
		Example: `  qatctl convert trained.safetensors -o int8.safetensors
  qatctl convert model.onnx --calibrate photos/ --classes names.txt -o int8.safetensors
  qatctl convert model.onnx --calibrate photos/ --max-size 500kB -o small.safetensors
  qatctl convert model.onnx --dtype bf16 -o half.safetensors`,
	}
	var f convertFlags
	floats := []graph.DType{graph.F32, graph.BF16, graph.F16}
	outputFlag(cmd, &f.output, "model to write")
	choiceFlag(cmd, &f.dtype, "dtype", append([]graph.DType{graph.I8}, floats...), "weight dtype: %s")
	choiceFlag(cmd, &f.floatDType, "float-dtype", floats, "dtype of the float layers of an int8 model: %s")
	forceFlag(cmd, "write the model even if it has collapsed or the data does not seem to fit")
	f.calibration.register(cmd)
	f.config.register(cmd)
	f.source.registerWithSamples(cmd)
	return define(cmd, 1, f.run)
}

func (f *convertFlags) run(c *call) error {
	path, calibrates := c.models[0], f.calibration.data != ""
	err := cmp.Or(
		f.calibration.check(c),
		c.requires("--calibrate", calibrates, c.givenIn(quantizationGroup)...),
		c.requires("--dtype int8, not "+string(f.dtype), !f.dtype.IsFloat(), "calibrate", "float-dtype"),
	)
	if err != nil {
		return err
	}
	if err := c.willReplace(f.output, path, f.config.file, f.calibration.data, f.source.samples.classes); err != nil {
		return err
	}
	m, err := f.source.openModel(c, path)
	if err != nil {
		return err
	}
	g := m.Graph()
	if calibrates && (g.Stage != graph.Prepared || c.givenIn(quantizationGroup) != nil) {
		if g, err = f.config.prepare(c, g); err != nil {
			return err
		}
		m = nil // whose weights would stay in memory
	}
	if err := f.calibration.calibrate(c, g, &f.source.samples); err != nil {
		return err
	}
	var model any = g
	if m != nil { // which knows whether its run had ended
		model = m
	}
	options, err := f.options(c, g)
	if err == nil {
		m, err = c.convert(model, options...)
	}
	if err != nil {
		return about(path, err)
	}
	return c.save(f.output, m.Graph(), modelfile.Save)
}

func (c *call) convert(model any, options ...qat.Option) (*qat.Model, error) {
	return qat.Convert(model, c.options(append(options, qat.Progress(c.stderr))...)...)
}

func (f *convertFlags) options(c *call, g *graph.Graph) ([]qat.Option, error) {
	holdsCodes := slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Type().IsCodes() })
	switch isFloat := g.Stage != graph.Prepared && !holdsCodes; {
	case f.dtype.IsFloat() && holdsCodes:
		return nil, fmt.Errorf("it is quantized already; for --dtype %s, convert its checkpoint or its float model", f.dtype)
	case f.dtype.IsFloat():
		return []qat.Option{qat.DType(f.dtype), qat.Unquantized()}, nil
	case isFloat && (f.dtype == graph.I8 || f.floatDType != ""):
		return nil, errors.New("it is a float model, with no scales for int8; add --calibrate DATA, or prepare and train it")
	case isFloat:
		c.note("%s is a float model and stays float; --calibrate DATA would make it int8", c.models[0])
	}
	return []qat.Option{qat.DType(f.floatDType)}, nil
}
