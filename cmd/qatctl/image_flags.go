package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
)

// imageFlags say how an image becomes a model's input.
type imageFlags struct {
	preprocess.Settings
	size []int
	fill int
}

const noLetterbox = "none"

func (f *imageFlags) register(cmd *cobra.Command) {
	beginGroup(cmd, imageGroup)
	cmd.Flags().Var(parsed[[]int]{&f.size, "HxW", func(text string) ([]int, error) {
		size, err := parseShape(text)
		if err != nil || len(size) > 2 || slices.Max(size) > preprocess.MaxSide {
			return nil, fmt.Errorf("it must be one size or two, such as 224 or 240x320, of at most %d", preprocess.MaxSide)
		}
		return size, nil
	}}, "image-size", "size to resize images to (default the model's)")
	intFlag(cmd, &f.ShortSide, "short-side", 0, preprocess.MaxSide, "resize the shorter side to N and centre-crop, instead of stretching")
	choiceFlag(cmd, &f.Filter, "filter", []preprocess.Filter{preprocess.Bilinear, preprocess.Bicubic}, "interpolation: %s")
	cmd.Flags().Var(parsed[[]float32]{&f.Mean, "X,X,X", parseChannels}, "mean", "per-channel mean to subtract from pixel / 255")
	cmd.Flags().Var(parsed[[]float32]{&f.Deviation, "X,X,X", parseChannels}, "std", "per-channel standard deviation to divide by")
	cmd.Flags().BoolVar(&f.BGR, "bgr", false, "use BGR channel order, as OpenCV does")
	choiceFlag(cmd, &f.Letterbox, "letterbox", []preprocess.Placement{preprocess.Centre, preprocess.Corner, noLetterbox}, "keep the aspect ratio, pad, and place the image: %s")
	intFlag(cmd, &f.fill, "letterbox-fill", 0, math.MaxUint8, "pixel value of the padding, such as 114")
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
	if c.givenIn(imageGroup) == nil {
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
	if c.given("bgr") {
		s.BGR = f.BGR
	}
	if c.given("letterbox-fill") {
		s.Fill = uint8(f.fill)
	}
	if s.Filter, s.Letterbox = cmp.Or(f.Filter, s.Filter), cmp.Or(f.Letterbox, s.Letterbox); s.Letterbox == noLetterbox {
		s.Letterbox, s.Fill = "", 0
	}
	if err := c.requires("--letterbox", s.Letterbox != "", "letterbox-fill"); err != nil {
		return err
	}
	return s.Store(g)
}
