package imagefile

import (
	"bytes"
	"encoding/binary"
	"image"
	"io"
	"iter"

	"golang.org/x/image/riff"

	"github.com/qatkit/qatkit/preprocess/internal/pixels"
)

// jpegSegments yields those ahead of the pixels. Each is a marker, a length that counts itself, and a body.
func jpegSegments(content []byte) iter.Seq2[byte, []byte] {
	const padding, startOfScan = 0xff, 0xda
	return func(yield func(byte, []byte) bool) {
		for b := content[len(jpegMagic):]; len(b) >= 4 && b[0] == 0xff && b[1] != startOfScan; {
			if b[1] == padding {
				b = b[1:]
				continue
			}
			end := 2 + int(binary.BigEndian.Uint16(b[2:]))
			if end < 4 || end > len(b) || !yield(b[1], b[4:end]) {
				return
			}
			b = b[end:]
		}
	}
}

const exifMagic = "Exif\x00\x00"

func jpegExif(content []byte) []byte {
	const app1 = 0xe1
	for marker, body := range jpegSegments(content) {
		if exif, found := bytes.CutPrefix(body, []byte(exifMagic)); found && marker == app1 {
			return exif
		}
	}
	return nil
}

// tiffExif is the file itself, since EXIF borrows its form.
func tiffExif(content []byte) []byte { return content }

func webpExif(content []byte) []byte {
	_, chunks, err := riff.NewReader(bytes.NewReader(content))
	for err == nil {
		var id riff.FourCC
		var body io.Reader
		if id, _, body, err = chunks.Next(); string(id[:]) == "EXIF" && err == nil {
			exif, _ := io.ReadAll(body)
			return bytes.TrimPrefix(exif, []byte(exifMagic))
		}
	}
	return nil
}

// pngExif looks through the chunks: a length, a type, a body and a checksum.
func pngExif(content []byte) []byte {
	for b := content[len(pngMagic):]; len(b) >= 12; {
		length := binary.BigEndian.Uint32(b)
		if length > uint32(len(b)-12) {
			break
		}
		if string(b[4:8]) == "eXIf" {
			return b[8 : 8+length]
		}
		b = b[12+length:]
	}
	return nil
}

func noExif([]byte) []byte { return nil }

func orientation(exif []byte) int { return tiffTag(exif, 0x0112) }

// tiffTag gives a number from the first TIFF directory. Broken EXIF gives 0: viewers ignore it too.
func tiffTag(exif []byte, tag uint16) int {
	const entrySize, long = 12, 4
	if len(exif) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if string(exif[:2]) == "II" {
		order = binary.LittleEndian
	}
	directory := order.Uint32(exif[4:])
	if directory > uint32(len(exif)-2) {
		return 0
	}
	entries := exif[directory+2:]
	for range min(int(order.Uint16(exif[directory:])), len(entries)/entrySize) {
		if order.Uint16(entries) == tag {
			if order.Uint16(entries[2:]) == long {
				return int(order.Uint32(entries[8:]))
			}
			return int(order.Uint16(entries[8:]))
		}
		entries = entries[entrySize:]
	}
	return 0
}

// turns undoes each orientation: mirror the stored image, then exchange its axes.
var turns = map[int]struct{ mirrorX, mirrorY, transpose bool }{
	2: {true, false, false},
	3: {true, true, false},
	4: {false, true, false},
	5: {false, false, true},
	6: {false, true, true},
	7: {true, true, true},
	8: {true, false, true},
}

func upright(img image.Image, orientation int) image.Image {
	turn, needed := turns[orientation]
	if !needed {
		return img
	}
	width, height := img.Bounds().Dx(), img.Bounds().Dy()
	bounds, stepX, stepY := image.Rect(0, 0, width, height), 1, width
	if turn.transpose {
		bounds, stepX, stepY = image.Rect(0, 0, height, width), height, 1
	}
	origin := 0
	if turn.mirrorX {
		origin, stepX = origin+(width-1)*stepX, -stepX
	}
	if turn.mirrorY {
		origin, stepY = origin+(height-1)*stepY, -stepY
	}
	turned, pix, size, rowAt := blankLike(img, bounds)
	for y := range height {
		row := rowAt(y)
		for x := range width {
			copy(pix[size*(origin+y*stepY+x*stepX):], row[size*x:][:size])
		}
	}
	return turned
}

// blankLike gives an image that can hold the pixels of img, its bytes, the size of a pixel, and the rows of img in
// that form. The indices of a palette and 16-bit levels are kept, since they may be labels.
func blankLike(img image.Image, bounds image.Rectangle) (_ image.Image, pix []uint8, size int, rowAt func(y int) []uint8) {
	switch img := img.(type) {
	case *image.Paletted:
		blank := image.NewPaletted(bounds, img.Palette)
		return blank, blank.Pix, 1, func(y int) []uint8 { return img.Pix[y*img.Stride:] }
	case *image.Gray16:
		blank := image.NewGray16(bounds)
		return blank, blank.Pix, 2, func(y int) []uint8 { return img.Pix[y*img.Stride:] }
	case *image.RGBA64:
		blank := image.NewRGBA64(bounds)
		return blank, blank.Pix, 8, func(y int) []uint8 { return img.Pix[y*img.Stride:] }
	}
	blank, buffer := image.NewNRGBA(bounds), make([]uint8, pixels.Size*img.Bounds().Dx())
	return blank, blank.Pix, pixels.Size, func(y int) []uint8 { return pixels.Row(buffer, img, y) }
}
