package main

import (
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/internal/progress"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/tokens"
)

type compareFlags struct {
	data    string
	samples int
	options analyze.CompareOptions
	source  sourceFlags
}

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare MODEL MODEL --data DATA",
		Short: "Compare two models layer by layer",
		Long: `Run two models on the same data, and show the error of the second against the first.

Layers are matched by name. A drop in signal-to-noise marks a layer that adds error.
"clipped" is the fraction of values outside the layer's quantization range.`,
		Example: `  qatctl compare model.onnx int8.safetensors --data test.npz
  qatctl compare trained.safetensors int8.safetensors --data photos/ --samples 200 --json`,
	}
	var f compareFlags
	dataFlag(cmd, &f.data, "DATA to run both models on; needs no labels")
	intFlag(cmd, &f.samples, "samples", 0, unbounded, "number of random samples to use (default all)")
	intFlag(cmd, &f.options.Batch, "batch", 1, unbounded, "batch size (default as many samples as fit in 64 MB)")
	threadsFlag(cmd, &f.options.Threads)
	f.source.samples.registerSkipping(cmd)
	f.source.register(cmd)
	return define(cmd, 2, f.run)
}

func (f *compareFlags) run(c *call) error {
	first, err := f.source.open(c, c.models[0])
	if err != nil {
		return err
	}
	second, err := f.source.open(c, c.models[1])
	if err != nil {
		return err
	}
	preprocess.Borrow(first, second) // an ONNX file seldom carries settings, and the model that was made from it does
	if err := tokens.PoolLike(first, second); err != nil {
		return about(c.models[0], err)
	}
	set, err := f.source.samples.open(c, f.data, first, f.samples, data.TestSplit())
	if err != nil {
		return err
	}
	bar := progress.New(c.log, "compare", set.Len())
	f.options.Progress = func(samples int) { bar.Set(samples, "") }
	r, err := analyze.Compare(c.ctx, first, second, set, f.options)
	if bar.Close(); err != nil {
		return about(fmt.Sprintf("%s and %s on %s", c.models[0], c.models[1], f.data), err)
	}
	return c.print(comparison{r})
}

type comparison struct{ *analyze.Comparison }

func (r comparison) write(p *page) {
	var rows [][]string
	for _, l := range r.Layers {
		rows = append(rows, []string{l.Name, l.Kind, snrText(l.SNR), fmt.Sprintf("%.3g", l.MaxError), percent(l.Clipped)})
	}
	p.table([]string{"layer", "operation", ">signal-to-noise", ">max error", ">clipped"}, rows)
	for _, o := range r.Outputs {
		text := fmt.Sprintf("output %s on %s: %s, max error %.3g", printable(o.Name), counted(r.Samples, "sample"), snrText(o.SNR), o.MaxError)
		if o.Predictions > 0 {
			text += fmt.Sprintf("; %d of %d predictions differ (%s)", o.Changed, o.Predictions, percent(float64(o.Changed)/float64(o.Predictions)))
		}
		p.line("%s", text)
	}
	p.line("%s", r.Verdict)
}

func snrText(snr analyze.Decibels) string {
	if math.IsInf(float64(snr), 1) {
		return "identical"
	}
	return fmt.Sprintf("%.1f dB", snr)
}
