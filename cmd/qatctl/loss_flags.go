package main

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/train"
)

// lossFlags say how far an output is from its target.
type lossFlags struct {
	name      string
	weights   []float64
	balanced  bool
	smoothing float64
}

var losses = map[string]train.Loss{
	"auto": {}, "cross-entropy": train.CrossEntropy(), "bce": train.BinaryCrossEntropy(), "dice": train.Dice(),
	"auto+dice": train.Loss{}.Plus(train.Dice()), "mse": train.MeanSquaredError(), "l1": train.MeanAbsoluteError(),
}

func (f *lossFlags) register(cmd *cobra.Command) {
	f.name = "auto"
	beginGroup(cmd, "Loss (auto chooses it from the targets)")
	choiceFlag(cmd, &f.name, "loss", slices.Sorted(maps.Keys(losses)), "%s")
	cmd.Flags().Var(parsed[[]float64]{&f.weights, "X,X,...", func(text string) (weights []float64, _ error) {
		if f.balanced = strings.EqualFold(text, "balanced"); f.balanced {
			return nil, nil
		}
		values, err := parseChannels(text)
		for _, value := range values {
			weights = append(weights, float64(value))
		}
		if err != nil || !(slices.Min(weights) >= 0) {
			return nil, errors.New("it must be balanced, or one non-negative number per class, separated by commas")
		}
		return weights, nil
	}}, "class-weights", "cross-entropy weight of each class, or \"balanced\"")
	floatFlag(cmd, &f.smoothing, "label-smoothing", belowOne, "label smoothing, from 0 to below 1")
}

func (f *lossFlags) loss() train.Loss {
	loss := losses[f.name].Smoothed(f.smoothing)
	if f.balanced {
		return loss.Balanced()
	}
	return loss.Weighted(f.weights...)
}
