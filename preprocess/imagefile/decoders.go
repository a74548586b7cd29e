package imagefile

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"io"

	"golang.org/x/image/webp"
)

// decodeJPEG explains a refusal that the decoder's own words do not.
func decodeJPEG(r io.Reader) (image.Image, error) {
	content, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	img, err := jpeg.Decode(bytes.NewReader(content))
	const progressive, restartInterval = 0xc2, "\xff\xdd\x00\x04"
	if _, malformed := errors.AsType[jpeg.FormatError](err); malformed && bytes.Contains(content, []byte(restartInterval)) {
		for marker := range jpegSegments(content) {
			if marker == progressive {
				return nil, fmt.Errorf("it is a progressive JPEG with restart markers, which Go's decoder refuses; "+
					"save it as a baseline JPEG, as jpegtran does without loss, or as PNG (%w)", err)
			}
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
