// Package imagefile decodes PNG and JPEG files the way a viewer shows them: turned upright as their
// EXIF orientation says. It uses only the standard library.
package imagefile

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"os"
)

// Limits on one image, checked before its pixels are allocated.
const (
	MaxFileSize = 256 << 20
	MaxPixels   = 1 << 27
	MaxSide     = 1 << 16
)

// densest is the most pixels that a byte can hold: a bit each, at the best ratio of DEFLATE.
const densest = 8 * 1032

type format struct {
	magic  string
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
	exif   func(afterMagic []byte) []byte
}

var formats = []format{
	{"\x89PNG\r\n\x1a\n", png.DecodeConfig, png.Decode, pngExif},
	{"\xff\xd8", jpeg.DecodeConfig, jpeg.Decode, jpegExif},
}

// Recognize reports whether the first eight bytes of a file are those of a PNG or a JPEG.
func Recognize(start []byte) bool { return formatOf(start) != nil }

func formatOf(content []byte) *format {
	for i, f := range formats {
		if bytes.HasPrefix(content, []byte(f.magic)) {
			return &formats[i]
		}
	}
	return nil
}

// Load decodes the image in a file.
func Load(path string) (image.Image, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err == nil && info.Size() > MaxFileSize {
		return nil, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	img, err := Decode(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return img, nil
}

var errTooLarge = fmt.Errorf("the image is past the limit of %d bytes", MaxFileSize)

// Decode reads r to its end and decodes it, telling the format by content.
func Decode(r io.Reader) (image.Image, error) {
	content, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(content) > MaxFileSize {
		return nil, errTooLarge
	}
	f := formatOf(content)
	if f == nil {
		return nil, errors.New("the content is neither PNG nor JPEG; convert the image to one of them")
	}
	config, err := f.config(bytes.NewReader(content))
	if err != nil {
		return nil, fmt.Errorf("the image cannot be decoded: %w", err)
	}
	w, h := config.Width, config.Height
	switch pixels := int64(w) * int64(h); {
	case max(w, h) > MaxSide || pixels > MaxPixels:
		return nil, fmt.Errorf("an image of %d×%d is past the limit of %d pixels, or %d a side", w, h, MaxPixels, MaxSide)
	case pixels > densest*int64(len(content)):
		return nil, fmt.Errorf("the file is cut short: %d bytes cannot hold an image of %d×%d", len(content), w, h)
	}
	img, err := f.decode(bytes.NewReader(content))
	if err != nil {
		return nil, fmt.Errorf("the image cannot be decoded: %w", err)
	}
	return upright(img, orientation(f.exif(content[len(f.magic):]))), nil
}
