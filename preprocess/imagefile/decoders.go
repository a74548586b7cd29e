package imagefile

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"io"
	"slices"

	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"
)

// decodeJPEG adds the end marker, which webcams leave out, and explains a refusal that the decoder's own words do not.
func decodeJPEG(r io.Reader) (image.Image, error) {
	content, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	img, err := jpeg.Decode(bytes.NewReader(append(content, "\xff\xd9"...)))
	const progressive, restartInterval = 0xc2, "\xff\xdd\x00\x04"
	if _, malformed := errors.AsType[jpeg.FormatError](err); malformed && bytes.Contains(content, []byte(restartInterval)) {
		for marker := range jpegSegments(content) {
			if marker == progressive {
				return nil, fmt.Errorf("it is a progressive JPEG with restart markers, which Go's decoder refuses; "+
					"jpegtran makes it a baseline JPEG without loss (%w)", err)
			}
		}
	}
	return img, err
}

// decodeGIF gives the first frame, which may cover only a part of the picture.
func decodeGIF(r io.Reader) (image.Image, error) {
	var header bytes.Buffer
	config, err := gif.DecodeConfig(io.TeeReader(r, &header))
	if err != nil {
		return nil, err
	}
	img, err := gif.Decode(io.MultiReader(&header, r))
	if err != nil {
		return nil, err
	}
	frame := img.(*image.Paletted)
	whole := image.NewPaletted(image.Rect(0, 0, config.Width, config.Height), frame.Palette)
	if transparent := slices.Index(frame.Palette, color.Color(color.RGBA{})); transparent > 0 {
		whole.Pix = bytes.Repeat([]byte{uint8(transparent)}, len(whole.Pix))
	}
	for y := frame.Rect.Min.Y; y < frame.Rect.Max.Y && !frame.Rect.Empty(); y++ {
		copy(whole.Pix[whole.PixOffset(frame.Rect.Min.X, y):], frame.Pix[frame.PixOffset(frame.Rect.Min.X, y):][:frame.Rect.Dx()])
	}
	return whole, nil
}

// decodeTIFF refuses a plane for each channel, which the decoder would take for interleaved pixels. It also
// takes the runs of a fax for white and black whatever the file says, and so inverts those that Pillow writes.
func decodeTIFF(r io.Reader) (image.Image, error) {
	const compression, photometric, samplesPerPixel, planarConfiguration = 259, 262, 277, 284
	const group3, group4, blackIsZero, separate = 3, 4, 1, 2
	content, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	if tiffTag(content, planarConfiguration) == separate && tiffTag(content, samplesPerPixel) > 1 {
		return nil, errors.New("it is a TIFF with a plane for each channel")
	}
	img, err := tiff.Decode(bytes.NewReader(content))
	fax := tiffTag(content, compression) == group3 || tiffTag(content, compression) == group4
	if grey, ok := img.(*image.Gray); ok && fax && tiffTag(content, photometric) == blackIsZero {
		for i, level := range grey.Pix {
			grey.Pix[i] = ^level
		}
	}
	return img, err
}

// decodeWebP widens the levels of a lossy image, which are those of video, to those of JPEG, which package color assumes.
func decodeWebP(r io.Reader) (image.Image, error) {
	img, err := webp.Decode(r)
	if err != nil {
		return nil, err
	}
	lossy, _ := img.(*image.YCbCr)
	if transparent, ok := img.(*image.NYCbCrA); ok {
		lossy = &transparent.YCbCr
	}
	if lossy != nil {
		widen(lossy.Y, 16, 0, 219)
		widen(lossy.Cb, 128, 128, 224)
		widen(lossy.Cr, 128, 128, 224)
	}
	return img, nil
}

// widen takes the level from to the level to, and stretches a span to 255.
func widen(levels []uint8, from, to, span int) {
	for i, level := range levels {
		levels[i] = uint8(min(max(((int(level)-from)*255+to*span+span/2)/span, 0), 255))
	}
}
