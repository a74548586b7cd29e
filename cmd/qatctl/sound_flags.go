package main

import (
	"math"
	"slices"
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

var soundSettingNames = []string{"sample-rate", "clip", "mels", "fft", "fft-window", "hop", "min-frequency", "max-frequency", "log-offset", "decibels"}

func (f *soundFlags) register(cmd *cobra.Command) {
	intFlag(cmd, &f.Rate, "sample-rate", preprocess.MinRate, preprocess.MaxRate, "the model takes sound at this rate, in Hz")
	cmd.Flags().DurationVar(&f.clip, "clip", 0, "length of a clip, such as 1s (default the model's)")
	intFlag(cmd, &f.Mels, "mels", 1, preprocess.MaxFFT, "bands of the log-mel spectrogram (default the model's)")
	intFlag(cmd, &f.FFT, "fft", 2, preprocess.MaxFFT, "its n_fft, in samples (default the window)")
	intFlag(cmd, &f.Window, "fft-window", 2, preprocess.MaxFFT, "its win_length (default n_fft, or 25 ms)")
	intFlag(cmd, &f.Hop, "hop", 1, preprocess.MaxSamples, "its hop_length (default 10 ms)")
	floatFlag(cmd, &f.MinFrequency, "min-frequency", nonNegative, "its f_min, in Hz")
	floatFlag(cmd, &f.MaxFrequency, "max-frequency", positive, "its f_max (default half of the rate)")
	floatFlag(cmd, &f.Offset, "log-offset", positive, "what is added ahead of the logarithm (default 1e-6)")
	cmd.Flags().BoolVar(&f.Decibels, "decibels", false, "take decibels instead, as AmplitudeToDB does")
	cmd.MarkFlagsMutuallyExclusive("log-offset", "decibels")
}

// apply replaces the settings that g carries, whose defaults were those of another rate.
func (f *soundFlags) apply(c *call, g *graph.Graph) error {
	if !slices.ContainsFunc(soundSettingNames, c.given) {
		return nil
	}
	if err := c.requires("--sample-rate", f.Rate > 0, soundSettingNames...); err != nil {
		return err
	}
	s := f.Sound
	s.Samples = int(math.Round(min(f.clip, time.Hour).Seconds() * float64(s.Rate)))
	return s.Store(g)
}
