package main

import (
	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/modelfile"
)

type prepareFlags struct {
	output      string
	config      configFlags
	calibration calibrationFlags
	source      sourceFlags
}

func prepareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prepare MODEL -o OUT",
		Short: "Prepare a float model for quantization-aware training",
		Long: `Fuse the layers of a float model and insert observers and fake quantization.
OUT is a checkpoint for train.

Activations get their scales from --calibrate, or else from the first steps of training.
Class names and preprocessing settings are saved in the model.`,
		Example: `  qatctl prepare model.onnx -o prepared.safetensors
  qatctl prepare model.onnx --weight-bits 4 --act-bits 4 --calibrate train.npz -o prepared.safetensors
  qatctl prepare trained.safetensors --target onnxruntime --calibrate train.npz -o prepared.safetensors
  qatctl prepare model.onnx --config layers.yaml --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 -o prepared.safetensors`,
	}
	var f prepareFlags
	outputFlag(cmd, &f.output, "checkpoint to write")
	forceFlag(cmd, forceMisfit)
	f.config.register(cmd)
	f.calibration.register(cmd)
	f.source.registerWithSamples(cmd)
	return define(cmd, 1, f.run)
}

func (f *prepareFlags) run(c *call) error {
	if err := f.calibration.check(c); err != nil {
		return err
	}
	if err := c.willReplace(f.output, c.models[0], f.config.file, f.calibration.data, f.source.samples.classes); err != nil {
		return err
	}
	g, err := f.source.open(c, c.models[0])
	if err != nil {
		return err
	}
	if g, err = f.config.prepare(c, g); err != nil {
		return err
	}
	if err := f.calibration.calibrate(c, g, &f.source.samples); err != nil {
		return err
	}
	return c.save(f.output, g, modelfile.Save)
}
