// Package imagefile decodes PNG, JPEG, BMP, WebP, GIF and TIFF files the way a viewer shows them: turned upright as
// their EXIF orientation says.
package imagefile

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"os"
	"slices"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"
)

// Formats lists the formats that Decode reads, for messages.
const Formats = "PNG, JPEG, BMP, WebP, GIF or TIFF (not BigTIFF)"

// Limits on one image, checked before its pixels are allocated.
const (
	MaxFileSize = 256 << 20
	MaxPixels   = 1 << 27
	MaxSide     = 1 << 16
)

// densest is the most pixels that a byte of PNG or JPEG can hold: a bit each, at the best ratio of DEFLATE.
// WebP, GIF and TIFF can hold a blank image in next to nothing, so they may have blankPixels in any case.
const densest, blankPixels = 8 * 1032, 1 << 24

type format struct {
	// In magic, ? stands for any byte.
	magic  string
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
	exif   func(content []byte) []byte
	free   int64
}

const pngMagic, jpegMagic = "\x89PNG\r\n\x1a\n", "\xff\xd8"

var formats = []format{
	{pngMagic, png.DecodeConfig, png.Decode, pngExif, 0},
	{jpegMagic, jpeg.DecodeConfig, decodeJPEG, jpegExif, 0},
	{"BM????\x00\x00\x00\x00", bmp.DecodeConfig, bmp.Decode, noExif, 0},
	{"GIF8?a", gif.DecodeConfig, decodeGIF, noExif, blankPixels},
	{"RIFF????WEBP", webp.DecodeConfig, decodeWebP, webpExif, blankPixels},
	{"II*\x00", tiff.DecodeConfig, decodeTIFF, tiffExif, blankPixels},
	{"MM\x00*", tiff.DecodeConfig, decodeTIFF, tiffExif, blankPixels},
}

// Recognize reports whether the first twelve bytes of a file are those of an image that Decode reads.
func Recognize(start []byte) bool { return formatOf(start) != nil }

func formatOf(content []byte) *format {
	for i, f := range formats {
		if slices.EqualFunc([]byte(f.magic), content[:min(len(content), len(f.magic))], func(m, b byte) bool { return m == b || m == '?' }) {
			return &formats[i]
		}
	}
	return nil
}

// Load decodes the image in a file.
func Load(path string) (image.Image, error) { return load(path, Decode) }

// Size returns the size of the image that Load would return, without decoding its pixels.
func Size(path string) (image.Point, error) {
	return load(path, func(r io.Reader) (image.Point, error) {
		content, f, size, err := inspect(r)
		if err == nil && turns[orientation(f.exif(content))].transpose {
			size.X, size.Y = size.Y, size.X
		}
		return size, err
	})
}

func load[T any](path string, read func(io.Reader) (T, error)) (result T, _ error) {
	f, err := os.Open(path)
	if err != nil {
		return result, err
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err == nil && info.Size() > MaxFileSize {
		return result, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	if result, err = read(f); err != nil {
		return result, fmt.Errorf("%s: %w", path, err)
	}
	return result, nil
}

var errTooLarge = fmt.Errorf("the image is past the limit of %d bytes", MaxFileSize)

// Decode reads r to its end, detects the format from the content, and returns the image upright, as PIL's ImageOps.exif_transpose
// does. Of an animation it returns the first frame.
func Decode(r io.Reader) (image.Image, error) {
	content, f, _, err := inspect(r)
	if err != nil {
		return nil, err
	}
	img, err := f.decode(bytes.NewReader(content))
	if err != nil {
		return nil, undecodable(err)
	}
	return upright(img, orientation(f.exif(content))), nil
}

func undecodable(err error) error {
	return fmt.Errorf("the image cannot be decoded: %w; if a viewer shows it, save it as PNG", err)
}

// inspect reads a file, and holds the size in its header to the limits.
func inspect(r io.Reader) (_ []byte, _ *format, size image.Point, _ error) {
	content, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	if err != nil {
		return nil, nil, size, err
	}
	if len(content) > MaxFileSize {
		return nil, nil, size, errTooLarge
	}
	f := formatOf(content)
	if f == nil {
		return nil, nil, size, errors.New("the content is not " + Formats + "; convert the image to one of them")
	}
	config, err := f.config(bytes.NewReader(content))
	if err != nil {
		return nil, nil, size, undecodable(err)
	}
	w, h := config.Width, config.Height
	switch pixels := int64(w) * int64(h); {
	case max(w, h) > MaxSide || pixels > MaxPixels:
		return nil, nil, size, fmt.Errorf("an image of %d×%d is past the limit of %d pixels, or %d a side", w, h, MaxPixels, MaxSide)
	case pixels > max(densest*int64(len(content)), f.free):
		return nil, nil, size, fmt.Errorf("the file is cut short: %d bytes cannot hold an image of %d×%d", len(content), w, h)
	}
	return content, f, image.Pt(w, h), nil
}
