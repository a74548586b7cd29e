package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/qat"
)

type evalFlags struct {
	data                    string
	samples, batch, threads int
	source                  sourceFlags
}

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval MODEL --data DATA",
		Short: "Score a model on labelled data",
		Long: `Score a model as it would be shipped: a float one in float, and a quantized one in integers.

Class labels give accuracy and cross-entropy, and other targets the mean squared error.
Of a folder that holds IDX files for training and for testing, the test files are used.`,
		Example: `  qatctl eval int8.safetensors --data test.npz
  qatctl eval model.onnx --data photos/ --short-side 256 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --json`,
	}
	var f evalFlags
	dataFlag(cmd, &f.data, "DATA with targets")
	intFlag(cmd, &f.samples, "samples", 0, unbounded, "use this many samples, picked at random (default all)")
	intFlag(cmd, &f.batch, "batch", 1, unbounded, "samples to run at once")
	threadsFlag(cmd, &f.threads)
	f.source.registerWithImages(cmd)
	return define(cmd, 1, f.run)
}

type evalResult struct {
	// Accuracy is over all outputs, and nil if none has labels.
	Accuracy *float64 `json:"accuracy,omitempty"`
	*qat.Evaluation
}

func (f *evalFlags) run(c *call) error {
	g, err := f.source.open(c, c.models[0])
	if err != nil {
		return err
	}
	set, err := openData(f.data, g, f.samples, data.TestSplit())
	if err != nil {
		return err
	}
	c.nameClasses(g, set)
	e, err := qat.Evaluate(c.ctx, g, set, qat.Batch(f.batch), qat.Threads(f.threads), qat.Progress(c.log))
	if err != nil {
		return about(c.models[0]+" on "+f.data, err)
	}
	r := evalResult{Evaluation: e}
	for _, s := range e.Outputs {
		if s.Labels > 0 {
			r.Accuracy = new(e.Accuracy())
		}
	}
	return c.print(r)
}

func (r evalResult) write(p *page) {
	for _, s := range r.Outputs {
		text := "mean squared error " + strconv.FormatFloat(s.MeanSquaredError, 'g', 6, 64)
		if s.Labels > 0 {
			text = fmt.Sprintf("accuracy %s (%d of %d), top-5 %s, cross-entropy %.4f", percent(s.Accuracy), s.Correct, s.Labels, percent(s.Top5), s.CrossEntropy)
		}
		p.line("output %s on %s: %s", printable(s.Name), counted(r.Samples, "sample"), text)
	}
}
