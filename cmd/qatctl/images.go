package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
)

// imageFlags say how an image becomes a model's input, and what its classes are called.
type imageFlags struct {
	preprocess.Settings
	size    []int
	classes string
}

var imageSettingNames = []string{"image-size", "short-side", "filter", "mean", "std"}

func (f *imageFlags) register(cmd *cobra.Command) {
	cmd.Flags().Var(parsed[[]int]{&f.size, "HxW", func(text string) ([]int, error) {
		size, err := parseShape(text)
		if err != nil || len(size) > 2 || slices.Max(size) > preprocess.MaxSide {
			return nil, fmt.Errorf("it must be one size or two, such as 224 or 240x320, of at most %d", preprocess.MaxSide)
		}
		return size, nil
	}}, "image-size", "size that images are given (default the model's)")
	intFlag(cmd, &f.ShortSide, "short-side", 0, preprocess.MaxSide, "resize an image's shorter side to this and crop the centre, instead of stretching")
	choiceFlag(cmd, &f.Filter, "filter", []preprocess.Filter{preprocess.Bilinear, preprocess.Bicubic}, "how images are resized")
	cmd.Flags().Var(parsed[[]float32]{&f.Mean, "X,X,X", parseChannels}, "mean", "subtract this from pixels / 255, by channel")
	cmd.Flags().Var(parsed[[]float32]{&f.Deviation, "X,X,X", parseChannels}, "std", "then divide by this, by channel")
	pathFlag(cmd, &f.classes, "classes", "", "text file with the name of each class on a line")
}

func parseChannels(text string) ([]float32, error) {
	var values []float32
	for field := range strings.SplitSeq(strings.Trim(text, "[]()"), ",") {
		value, err := strconv.ParseFloat(strings.TrimSpace(field), 32)
		if err != nil {
			return nil, errors.New("it must be one number, or one for each channel, joined by commas")
		}
		values = append(values, float32(value))
	}
	return values, nil
}

// apply lays the flags over the settings that g carries.
func (f *imageFlags) apply(c *call, g *graph.Graph) error {
	if f.classes != "" {
		names, err := readClasses(f.classes)
		if err != nil {
			return err
		}
		if shapes, err := g.Shapes(nil); err == nil {
			if scores := shapes[g.Outputs[0].Node]; len(scores) > 1 && !slices.Contains(scores[1:], len(names)) {
				return fmt.Errorf("its output has the shape %v, but %s has %s", scores, f.classes, counted(len(names), "name"))
			}
		}
		preprocess.SetClasses(g, names)
	}
	if !slices.ContainsFunc(imageSettingNames, c.given) {
		return nil
	}
	s, _ := preprocess.ForModel(g) // if the model leaves something open, the flags or Store will speak of it
	if f.size != nil {
		s.Height, s.Width = f.size[0], f.size[len(f.size)-1]
	}
	if c.given("short-side") {
		s.ShortSide = f.ShortSide
	}
	if f.Mean != nil {
		s.Mean = f.Mean
	}
	if f.Deviation != nil {
		s.Deviation = f.Deviation
	}
	s.Filter = cmp.Or(f.Filter, s.Filter)
	return s.Store(g)
}

func readClasses(path string) ([]string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	names := strings.Split(strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), " \t\r\n"), "\n")
	for i, name := range names {
		if names[i] = strings.TrimSpace(name); names[i] == "" {
			return nil, fmt.Errorf("%s:%d: the line is empty, but each names a class", path, i+1)
		}
	}
	return names, nil
}
