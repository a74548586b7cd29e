// Package preprocess turns an image, audio or the rows of a table into the input of a model, identically in training and in
// serving, and with the same bits on every architecture.
//
// The steps are those of torchvision on a PIL image, and of torchaudio. The settings and the class names are stored in the model.
// Packages imagefile and soundfile decode files; they are separate so that a program links only the decoders that it needs.
package preprocess

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"math"
	"slices"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/kernels/pixel"
	"github.com/qatkit/qatkit/preprocess/internal/pixels"
)

// MaxSide is the limit on Height, Width and ShortSide.
const MaxSide = 1 << 13

// Settings says how an image becomes one sample. For an opaque 8-bit PNG the result is bit-identical to torchvision's on a PIL
// image; JPEG decoders differ by a few levels of 255.
//
// Transparent pixels are composited on white, or on black if the rest of the image is white. Of 16-bit pixels the high byte is
// used, and an image that stays below 16,384 is an error unless it was widened from 8 bits.
type Settings struct {
	// Channels is 1 for grey or 3 for RGB, as by PIL's convert("L") and convert("RGB").
	Channels int `json:"channels"`
	Height   int `json:"height"`
	Width    int `json:"width"`
	// ShortSide, if set, is Resize(ShortSide) followed by CenterCrop((Height, Width)). Otherwise the whole image is stretched, as by
	// Resize((Height, Width)).
	ShortSide int `json:"short_side,omitempty"`
	// Letterbox, if set, resizes the whole image to fit, keeping the aspect ratio, and pads with the pixel value Fill.
	Letterbox Placement `json:"letterbox,omitempty"`
	Fill      uint8     `json:"fill,omitempty"`
	// BGR selects OpenCV's channel order. Mean and Deviation are then in that order too.
	BGR bool `json:"bgr,omitempty"`
	// Filter is Bilinear unless set.
	Filter Filter `json:"filter,omitempty"`
	// A value is (pixel/255 − Mean)/Deviation, as by ToTensor and Normalize. Each has one entry per channel, one for all channels, or
	// none, which means 0 and 1.
	Mean      []float32 `json:"mean,omitempty"`
	Deviation []float32 `json:"deviation,omitempty"`
	// ChannelsLast gives (height, width, channels), as models from TensorFlow take it.
	ChannelsLast bool `json:"channels_last,omitempty"`
}

// Placement says where a letterboxed image is placed.
type Placement string

// The placements.
const (
	Centre Placement = "centre"
	Corner Placement = "corner" // the top left one
)

// Shape returns the shape of one sample, without the batch axis.
func (s Settings) Shape() []int {
	if s.ChannelsLast {
		return []int{s.Height, s.Width, s.Channels}
	}
	return []int{s.Channels, s.Height, s.Width}
}

// Validate reports invalid settings.
func (s Settings) Validate() error {
	switch {
	case !isImageDepth(s.Channels):
		return fmt.Errorf("an image has 1 or 3 channels, not %d", s.Channels)
	case min(s.Height, s.Width) < 1 || max(s.Height, s.Width, s.ShortSide) > MaxSide:
		return fmt.Errorf("the image size %d×%d, and the short side if set, must be between 1 and %d", s.Height, s.Width, MaxSide)
	case s.ShortSide != 0 && s.ShortSide < max(s.Height, s.Width):
		return fmt.Errorf("a short side of %d is too small for a crop of %d×%d", s.ShortSide, s.Height, s.Width)
	case s.Letterbox != "" && s.Letterbox != Centre && s.Letterbox != Corner:
		return fmt.Errorf("the letterbox %q is neither %s nor %s", s.Letterbox, Centre, Corner)
	case s.Letterbox != "" && s.ShortSide != 0:
		return errors.New("an image is either letterboxed or cropped to a short side, not both")
	case s.Filter.kernel().weight == nil:
		return fmt.Errorf("the filter %q is neither %s nor %s", s.Filter, Bilinear, Bicubic)
	}
	return checkStandardization(s.Mean, s.Deviation, s.Channels, "channels")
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
	if err := checkRoom(dst, s.Shape()); err != nil {
		return err
	}
	isa, err := kernels.DefaultISA()
	if err == nil {
		img, err = pixels.Visible(img, isa)
	}
	if err != nil {
		return err
	}
	r := resizers.Get().(*resizer)
	defer resizers.Put(r)
	if r.isa, r.size = isa, pixels.Size; s.Channels == 1 {
		r.size = 1
	}
	rows, columns := s.axes(img.Bounds().Size())
	if s.Letterbox != "" {
		fill := slices.Repeat([]uint8{s.Fill}, s.Channels*s.Width)
		for y := range s.Height {
			s.store(dst, r, fill, y*s.Width, s.Width)
		}
	}
	r.resize(img, rows.taps(s.Filter), columns.taps(s.Filter), func(y int, planes []uint8) {
		s.store(dst, r, planes, (rows.margin+y)*s.Width+columns.margin, columns.out)
	})
	return nil
}

// store normalizes a run of pixels, given as planes, into the sample from a position on.
func (s Settings) store(sample []float32, r *resizer, planes []uint8, at, count int) {
	dst, step := sample[at:], s.Height*s.Width
	if s.ChannelsLast {
		dst, step = sized(&r.floats, s.Channels*count), count
	}
	for c := range s.Channels {
		source := c
		if s.BGR {
			source = s.Channels - 1 - c
		}
		pixel.KernelsFor(r.isa).Normalize(dst[c*step:][:count], planes[source*count:][:count], pick(s.Mean, c, 0), pick(s.Deviation, c, 1))
	}
	if s.ChannelsLast {
		pass.FloatsFor(r.isa).Transposer().Rectangle(sample[at*s.Channels:][:len(dst)], dst, s.Channels, count, s.Channels, count)
	}
}

// View returns the region of a non-empty image of the given size that a sample shows, in image pixels. It lies inside an image
// that is cropped, and extends beyond one that is letterboxed.
func (s Settings) View(size image.Point) (left, top, right, bottom float64) {
	rows, columns := s.axes(size)
	return columns.source(0), rows.source(0), columns.source(s.Width), rows.source(s.Height)
}

// axes rounds sizes and offsets as torchvision does.
func (s Settings) axes(size image.Point) (rows, columns axis) {
	along := func(in, out int) axis {
		if s.Letterbox != "" {
			ratio := min(float64(s.Width)/float64(size.X), float64(s.Height)/float64(size.Y))
			a := axis{in: in, scaled: max(math.RoundToEven(float64(float64(in)*ratio)), 1)}
			if a.out = int(a.scaled); s.Letterbox == Centre {
				a.margin = (out - a.out) / 2
			}
			return a
		}
		if s.ShortSide == 0 {
			return axis{in: in, scaled: float64(out), out: out}
		}
		scaled := float64(int64(s.ShortSide) * int64(in) / int64(min(size.X, size.Y)))
		return axis{in: in, scaled: scaled, skipped: math.RoundToEven((scaled - float64(out)) / 2), out: out}
	}
	return along(size.Y, s.Height), along(size.X, s.Width)
}

// ForOutput returns the settings for an image that the model outputs with the given shape. Its Channels may be any number, as for
// a mask. A shape without four axes returns s unchanged.
func (s Settings) ForOutput(shape []int) Settings {
	if len(shape) != 4 {
		return s
	}
	like := s
	like.ChannelsLast = shape[3] < shape[1] && (s.ChannelsLast || isImageDepth(shape[3]))
	if like.Channels, like.Height, like.Width = shape[1], shape[2], shape[3]; like.ChannelsLast {
		like.Height, like.Width, like.Channels = shape[1], shape[2], shape[3]
	}
	if like.ShortSide = s.ShortSide * like.Height / max(s.Height, 1); like.Channels != s.Channels && max(len(s.Mean), len(s.Deviation)) > 1 {
		like.Mean, like.Deviation = nil, nil
	}
	return like
}

// Span returns the distance between the values of black and of white, as a mean over the channels.
func (s Settings) Span() (span float32) {
	for c := range s.Channels {
		span += 1 / pick(s.Deviation, c, 1)
	}
	return span / float32(s.Channels)
}

// Image inverts Apply, except for the resizing: it denormalizes a sample into an image.
func (s Settings) Image(sample []float32) (image.Image, error) {
	if err := cmp.Or(s.Validate(), checkRoom(sample, s.Shape())); err != nil {
		return nil, err
	}
	img, area := image.NewNRGBA(image.Rect(0, 0, s.Width, s.Height)), s.Height*s.Width
	for i := range img.Pix {
		pixel, c := i/4, min(i%4, s.Channels-1)
		if s.BGR {
			c = s.Channels - 1 - c
		}
		at := c*area + pixel
		if s.ChannelsLast {
			at = pixel*s.Channels + c
		}
		if level := (float32(sample[at]*pick(s.Deviation, c, 1)) + pick(s.Mean, c, 0)) * 255; i%4 == 3 || level >= 255 {
			img.Pix[i] = 255
		} else if level > 0 {
			img.Pix[i] = uint8(math.Round(float64(level)))
		}
	}
	return img, nil
}
