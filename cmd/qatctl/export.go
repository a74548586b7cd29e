package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx"
)

type exportFlags struct {
	output string
	source sourceFlags
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export MODEL -o OUT.onnx",
		Short:   "Export a model to ONNX",
		Long:    "Export a model to ONNX. A quantized model or a checkpoint is written in QDQ format.",
		Example: "  qatctl export int8.safetensors -o int8.onnx",
	}
	var f exportFlags
	outputFlag(cmd, &f.output, "ONNX file to write")
	forceFlag(cmd, "write the model even if it has collapsed")
	f.source.register(cmd)
	return define(cmd, 1, f.run)
}

func (f *exportFlags) run(c *call) error {
	if err := c.willReplace(f.output, c.models[0]); err != nil {
		return err
	}
	m, err := f.source.openModel(c, c.models[0])
	if err != nil {
		return err
	}
	if m.Graph().Stage == graph.Prepared {
		if m, err = c.convert(m); err != nil {
			return about(c.models[0], err)
		}
	}
	if slices.ContainsFunc(m.Graph().Nodes, func(n *graph.Node) bool { return n.Type().IsPerChannel() }) {
		c.note("other runtimes are slow with per-channel activation scales; for a faster file, run: qatctl convert CHECKPOINT_OR_FLOAT_MODEL --target onnxruntime --calibrate DATA -o OUT, and export that")
	}
	return c.save(f.output, m.Graph(), onnx.Save)
}
