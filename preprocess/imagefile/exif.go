package imagefile

import (
	"bytes"
	"encoding/binary"
	"image"
	"io"
	"iter"
	"slices"

	"golang.org/x/image/riff"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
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
	to := placement{origin, stepX, stepY}
	switch img := img.(type) { // The indices of a palette and 16-bit levels are kept, since they may be labels.
	case *image.Paletted:
		turned := image.NewPaletted(bounds, img.Palette)
		place(turned.Pix, to, width, height, rowsOf[uint8](img.Pix, img.Stride))
		return turned
	case *image.Gray16:
		turned := image.NewGray16(bounds)
		place(rawbytes.View[uint16](turned.Pix), to, width, height, rowsOf[uint16](img.Pix, img.Stride))
		return turned
	case *image.RGBA64:
		turned := image.NewRGBA64(bounds)
		place(rawbytes.View[uint64](turned.Pix), to, width, height, rowsOf[uint64](img.Pix, img.Stride))
		return turned
	}
	turned, reader := image.NewNRGBA(bounds), pixels.NewReader(img, slices.Max(kernels.Available()))
	place(rawbytes.View[int32](turned.Pix), to, width, height, func(dst []int32, y int) { reader.Read(dst, 0, y) })
	return turned
}

// placement puts the pixel (x, y) at origin + x·stepX + y·stepY.
type placement struct{ origin, stepX, stepY int }

// place takes several rows at a time, so that a transposition writes whole cache lines.
func place[T any](dst []T, to placement, width, height int, read func(row []T, y int)) {
	const rows = 16
	block := make([]T, rows*width)
	for top := 0; top < height; top += rows {
		count := min(rows, height-top)
		for y := range count {
			read(block[y*width:][:width], top+y)
		}
		for x := range width {
			for y := range count {
				dst[to.origin+(top+y)*to.stepY+x*to.stepX] = block[y*width+x]
			}
		}
	}
}

func rowsOf[T rawbytes.Number](pix []uint8, stride int) func(dst []T, y int) {
	return func(dst []T, y int) { copy(rawbytes.View[uint8](dst), pix[y*stride:]) }
}
