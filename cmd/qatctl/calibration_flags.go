package main

import (
	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/qat"
)

// calibrationFlags say how a prepared model gets its scales without training.
type calibrationFlags struct {
	data, rounding          string
	samples, batch, threads int
	seed                    uint64
	correctBias, promote    bool
}

func (f *calibrationFlags) register(cmd *cobra.Command) {
	f.samples = qat.DefaultSamples
	beginGroup(cmd, "Calibration")
	pathFlag(cmd, &f.data, "calibrate", "", "DATA to calibrate activation scales on; needs no labels")
	intFlag(cmd, &f.samples, "samples", 0, unbounded, "number of random calibration samples, or 0 for all")
	cmd.Flags().Uint64Var(&f.seed, "seed", 0, "random seed `N` for choosing the samples")
	intFlag(cmd, &f.batch, "batch", 1, unbounded, "calibration batch size")
	cmd.Flags().BoolVar(&f.correctBias, "correct-bias", true, "correct each bias for the mean error of weight rounding")
	choiceFlag(cmd, &f.rounding, "rounding", []string{string(convert.RoundNearest), string(convert.RoundGPTQ)}, "weight rounding: %s (default gptq under 8 bits or --max-size)")
	cmd.Flags().BoolVar(&f.promote, "promote", true, "keep the most sensitive layers of an 8-bit model in float")
	threadsFlag(cmd, &f.threads)
}

func (f *calibrationFlags) check(c *call) error {
	return c.requires("--calibrate", f.data != "", "samples", "batch", "correct-bias", "rounding", "promote")
}

// calibrate changes g in place, if there is data for it, and keeps the verdict for the result.
func (f *calibrationFlags) calibrate(c *call, g *graph.Graph, samples *sampleFlags) error {
	if f.data == "" {
		return samples.table.apply(c, g, "")
	}
	set, err := samples.open(c, f.data, g, 0)
	if err != nil {
		return err
	}
	c.verdict = &analyze.Verdict{}
	err = qat.Calibrate(c.ctx, g, set, c.options(qat.Promote(f.promote), qat.Verdict(c.verdict), qat.Samples(f.samples), qat.Seed(f.seed), qat.Batch(f.batch),
		qat.CorrectBias(f.correctBias), qat.Rounding(convert.Rounding(f.rounding)), qat.Threads(f.threads), qat.Progress(c.log))...)
	return about(c.models[0]+" on "+f.data, err)
}
