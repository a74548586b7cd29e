// Package preprocess turns a decoded image into the input of a model, the same in training and in
// service, and with the same bits on every architecture.
//
// Its steps are those of torchvision on a PIL image: convert, Resize, CenterCrop, ToTensor and
// Normalize. The settings and the class names travel with the model. Package imagefile decodes PNG
// and JPEG; it stands apart so that a program without images does not link the decoders.
package preprocess

import (
	"errors"
	"fmt"
	"image"
	"math"
	"slices"
)

// MaxSide is the limit on Height, Width and ShortSide.
const MaxSide = 1 << 13

// Settings says how an image becomes one sample. Alpha is dropped.
type Settings struct {
	// Channels is 1 for grey, or 3 for red, green and blue.
	Channels int `json:"channels"`
	Height   int `json:"height"`
	Width    int `json:"width"`
	// ShortSide, if set, resizes the shorter side to this length, keeping the proportions, and then
	// crops the centre. Otherwise the whole image is stretched to Height and Width.
	ShortSide int `json:"short_side,omitempty"`
	// Filter is Bilinear unless set.
	Filter Filter `json:"filter,omitempty"`
	// A value is (pixel/255 − Mean)/Deviation. Each has one entry per channel, one for all channels,
	// or none, which means 0 and 1.
	Mean      []float32 `json:"mean,omitempty"`
	Deviation []float32 `json:"deviation,omitempty"`
	// ChannelsLast gives (height, width, channels), as models from TensorFlow take it.
	ChannelsLast bool `json:"channels_last,omitempty"`
}

// Shape gives the shape of one sample, without the batch axis.
func (s Settings) Shape() []int {
	if s.ChannelsLast {
		return []int{s.Height, s.Width, s.Channels}
	}
	return []int{s.Channels, s.Height, s.Width}
}

// Validate reports settings that no image can meet.
func (s Settings) Validate() error {
	notFinite := func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }
	lengths := []int{0, 1, s.Channels}
	switch {
	case !isImageDepth(s.Channels):
		return fmt.Errorf("an image has 1 or 3 channels, not %d", s.Channels)
	case min(s.Height, s.Width) < 1 || max(s.Height, s.Width, s.ShortSide) > MaxSide:
		return fmt.Errorf("the image size %d×%d, and the short side if set, must be between 1 and %d", s.Height, s.Width, MaxSide)
	case s.ShortSide != 0 && s.ShortSide < max(s.Height, s.Width):
		return fmt.Errorf("a short side of %d is too small for a crop of %d×%d", s.ShortSide, s.Height, s.Width)
	case s.Filter.kernel().weight == nil:
		return fmt.Errorf("the filter %q is neither %s nor %s", s.Filter, Bilinear, Bicubic)
	case !slices.Contains(lengths, len(s.Mean)) || !slices.Contains(lengths, len(s.Deviation)):
		return fmt.Errorf("the mean %v and the deviation %v each need one value, or one for each of %d channels", s.Mean, s.Deviation, s.Channels)
	case slices.ContainsFunc(s.Mean, notFinite):
		return fmt.Errorf("the mean %v must be finite", s.Mean)
	case slices.ContainsFunc(s.Deviation, func(v float32) bool { return v <= 0 || notFinite(v) }):
		return fmt.Errorf("the deviation %v must be positive and finite", s.Deviation)
	}
	return nil
}

func isImageDepth(channels int) bool { return channels == 1 || channels == 3 }

// Apply writes the sample for img to dst, which has as many elements as Shape.
func (s Settings) Apply(dst []float32, img image.Image) error {
	if err := s.Validate(); err != nil {
		return err
	}
	if img == nil || img.Bounds().Empty() {
		return errors.New("the image is empty")
	}
	if want := s.Channels * s.Height * s.Width; len(dst) != want {
		return fmt.Errorf("a sample of the shape %v has %d elements, not %d", s.Shape(), want, len(dst))
	}
	rows, columns := s.axes(img.Bounds().Size())
	resized := resize(img, s.Channels, rows.taps(s.Filter), columns.taps(s.Filter))
	for c := range s.Channels {
		values, out, step := s.values(c), dst[c*s.Height*s.Width:], 1
		if s.ChannelsLast {
			out, step = dst[c:], s.Channels
		}
		for i := range s.Height * s.Width {
			out[i*step] = values[resized[i*s.Channels+c]]
		}
	}
	return nil
}

// axes rounds sizes and offsets as torchvision does.
func (s Settings) axes(size image.Point) (rows, columns axis) {
	along := func(in, out int) axis {
		if s.ShortSide == 0 {
			return axis{in: in, scaled: float64(out), out: out}
		}
		scaled := float64(int64(s.ShortSide) * int64(in) / int64(min(size.X, size.Y)))
		return axis{in: in, scaled: scaled, skipped: math.RoundToEven((scaled - float64(out)) / 2), out: out}
	}
	return along(size.Y, s.Height), along(size.X, s.Width)
}

// values gives what each of the 256 levels of a channel becomes.
func (s Settings) values(channel int) (values [256]float32) {
	pick := func(list []float32, otherwise float32) float32 {
		if len(list) == 0 {
			return otherwise
		}
		return list[min(channel, len(list)-1)]
	}
	mean, deviation := pick(s.Mean, 0), pick(s.Deviation, 1)
	for level := range values {
		values[level] = (float32(level)/255 - mean) / deviation
	}
	return values
}
