package imagefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/gif"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/testkit"
)

func fixture(t testing.TB, name string) []byte {
	content, err := os.ReadFile("../testdata/" + name)
	require.NoError(t, err)
	return content
}

func TestBadImagesAreRefused(t *testing.T) {
	huge := fixture(t, "grey.png")
	binary.BigEndian.PutUint64(huge[16:], 12_000<<32|12_000)
	binary.BigEndian.PutUint32(huge[29:], crc32.ChecksumIEEE(huge[12:29]))
	for want, content := range map[string][]byte{
		"12000×12000 is past the limit":         huge,
		"cannot be decoded":                     fixture(t, "chroma420.jpg")[:700],
		"progressive JPEG with restart markers": fixture(t, "restarts.jpeg"), // case 70
		"not PNG, JPEG, BMP":                    []byte("P6 1 1 255 abc"),
		"a plane for each channel":              fixture(t, "planar.tiff"),
	} {
		_, err := Decode(bytes.NewReader(content))
		assert.ErrorContains(t, err, want)
	}
}

func TestCutExifGivesNoOtherOrientation(t *testing.T) {
	exif := jpegExif(fixture(t, "turned6.jpg"))
	require.Equal(t, 6, orientation(exif))
	for size := range exif {
		assert.Contains(t, []int{0, 6}, orientation(exif[:size:size]))
	}
}

func TestOtherFormatsGiveThePixelsThatPILReads(t *testing.T) {
	for _, name := range []string{"colour.bmp", "palette.bmp", "colour.tif", "turned6.tif", "lossless.webp", "turned6.webp", "lossy.webp"} {
		got, err := Load("../testdata/" + name)
		require.NoError(t, err, name)
		want, err := Load("../testdata/" + name + ".png")
		require.NoError(t, err)
		require.Equal(t, want.Bounds(), got.Bounds(), name)
		s := preprocess.Settings{Channels: 3, Height: want.Bounds().Dy(), Width: want.Bounds().Dx()}
		a, b := make([]float32, 3*s.Height*s.Width), make([]float32, 3*s.Height*s.Width)
		require.NoError(t, errors.Join(s.Apply(a, want), s.Apply(b, got)))
		testkit.Close(t, a, b, map[bool]float64{true: 3.5 / 255}[name == "lossy.webp"], name)
	}
}

// Case 120.
func TestAJPEGNeedsNoEndMarker(t *testing.T) {
	for _, name := range []string{"chroma420.jpg", "grey.jpg"} {
		whole := fixture(t, name)
		want, err := Decode(bytes.NewReader(whole))
		require.NoError(t, err)
		got, err := Decode(bytes.NewReader(whole[:len(whole)-2]))
		require.NoError(t, err)
		assert.Equal(t, want, got)
		_, err = Decode(bytes.NewReader(whole[:len(whole)-8]))
		assert.Error(t, err)
	}
}

func TestAGIFFrameLiesInItsPicture(t *testing.T) {
	frame := &image.Paletted{Pix: []uint8{0}, Stride: 1, Rect: image.Rect(1, 1, 2, 2), Palette: color.Palette{color.White, color.Transparent}}
	var file bytes.Buffer
	require.NoError(t, gif.EncodeAll(&file, &gif.GIF{Image: []*image.Paletted{frame}, Delay: []int{0}, Config: image.Config{Width: 3, Height: 2}}))
	img, err := Decode(&file)
	require.NoError(t, err)
	assert.Equal(t, []uint8{1, 1, 1, 1, 0, 1}, img.(*image.Paletted).Pix)
}
