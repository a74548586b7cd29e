package main

import (
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
)

// soundFlags say how a recording becomes a model's input.
type soundFlags struct {
	preprocess.Sound
	clip time.Duration
}

func (f *soundFlags) register(cmd *cobra.Command) {
	beginGroup(cmd, soundGroup)
	intFlag(cmd, &f.Rate, "sample-rate", preprocess.MinRate, preprocess.MaxRate, "sample rate that the model expects, in Hz")
	cmd.Flags().DurationVar(&f.clip, "clip", 0, "clip length, such as 1s (default the model's)")
	intFlag(cmd, &f.Mels, "mels", 1, preprocess.MaxFFT, "n_mels of the log-mel spectrogram (default the model's)")
	intFlag(cmd, &f.FFT, "fft", 2, preprocess.MaxFFT, "n_fft, in samples (default the window length)")
	intFlag(cmd, &f.Window, "fft-window", 2, preprocess.MaxFFT, "win_length, in samples (default n_fft, or 25 ms)")
	intFlag(cmd, &f.Hop, "hop", 1, preprocess.MaxSamples, "hop_length, in samples (default 10 ms)")
	floatFlag(cmd, &f.MinFrequency, "min-frequency", nonNegative, "f_min, in Hz")
	floatFlag(cmd, &f.MaxFrequency, "max-frequency", positive, "f_max, in Hz (default half the sample rate)")
	floatFlag(cmd, &f.Offset, "log-offset", positive, "offset in log(power + offset) (default 1e-6)")
	cmd.Flags().BoolVar(&f.Decibels, "decibels", false, "use decibels instead of log, as AmplitudeToDB does")
	cmd.MarkFlagsMutuallyExclusive("log-offset", "decibels")
}

// apply replaces the settings that g carries, whose defaults were those of another rate.
func (f *soundFlags) apply(c *call, g *graph.Graph) error {
	if c.givenIn(soundGroup) == nil {
		return nil
	}
	if err := c.requires("--sample-rate", f.Rate > 0, c.givenIn(soundGroup)...); err != nil {
		return err
	}
	s := f.Sound
	s.Samples = int(math.Round(min(f.clip, time.Hour).Seconds() * float64(s.Rate)))
	return s.Store(g)
}
