package imagefile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/preprocess"
)

// sealed mends the checksums of a PNG's chunks, so that a change reaches the code behind them.
func sealed(content []byte) []byte {
	content = slices.Clone(content)
	chunks, isPNG := bytes.CutPrefix(content, []byte(formats[0].magic))
	for isPNG && len(chunks) >= 12 && binary.BigEndian.Uint32(chunks) <= uint32(len(chunks)-12) {
		end := 8 + binary.BigEndian.Uint32(chunks)
		binary.BigEndian.PutUint32(chunks[end:], crc32.ChecksumIEEE(chunks[4:end]))
		chunks = chunks[end+4:]
	}
	return content
}

func FuzzDecode(f *testing.F) {
	for _, name := range []string{"turned6.jpg", "turned7.png", "palette.png", "grey.png", "cmyk.jpg", "grey.jpg", "chroma420.jpg",
		"colour.bmp", "palette.bmp", "turned6.tif", "turned6.webp", "lossy.webp", "restarts.jpeg", "ink.gif", "ink.webp", "ink.tif"} {
		require.Equal(f, fixture(f, name), sealed(fixture(f, name)))
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		img, err := Decode(bytes.NewReader(sealed(content)))
		if err != nil || img.Bounds().Empty() {
			return
		}
		for _, s := range []preprocess.Settings{
			{Channels: 3, Height: 4, Width: 4, ShortSide: 5, Filter: preprocess.Bicubic}, {Channels: 1, Height: 3, Width: 2},
		} {
			if err := s.Apply(make([]float32, s.Channels*s.Height*s.Width), img); err != nil {
				require.ErrorContains(t, err, "16-bit image reaches only")
			}
		}
	})
}

// FuzzExif reads its input as a JPEG's segments, as a PNG's chunks and as EXIF itself.
func FuzzExif(f *testing.F) {
	jpeg, png := fixture(f, "turned6.jpg"), fixture(f, "turned7.png")
	for _, seed := range [][]byte{jpeg[2:], png[8:], jpegExif(jpeg), pngExif(png)} {
		f.Add(seed)
	}
	img := &image.Gray{Pix: []uint8{1, 2, 3, 4, 5, 6}, Stride: 3, Rect: image.Rect(0, 0, 3, 2)}
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, exif := range [][]byte{jpegExif(append([]byte(jpegMagic), content...)), pngExif(append([]byte(pngMagic), content...)), webpExif(content), content} {
			require.Contains(t, []image.Point{{3, 2}, {2, 3}}, upright(img, orientation(exif)).Bounds().Size())
		}
	})
}
