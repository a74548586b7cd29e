package imagefile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/preprocess"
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
		"12000×12000 is past the limit": huge,
		"cannot be decoded":             fixture(t, "chroma420.jpg")[:700],
		"neither PNG nor JPEG":          []byte("GIF89a"),
	} {
		_, err := Decode(bytes.NewReader(content))
		assert.ErrorContains(t, err, want)
	}
}

func TestCutExifGivesNoOtherOrientation(t *testing.T) {
	exif := jpegExif(fixture(t, "turned6.jpg")[2:])
	require.Equal(t, 6, orientation(exif))
	for size := range exif {
		assert.Contains(t, []int{0, 6}, orientation(exif[:size:size]))
	}
}

func FuzzDecode(f *testing.F) {
	for _, name := range []string{"turned6.jpg", "turned7.png", "palette.png", "cmyk.jpg", "grey.jpg"} {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if img, err := Decode(bytes.NewReader(content)); err == nil && !img.Bounds().Empty() {
			s := preprocess.Settings{Channels: 3, Height: 4, Width: 4, ShortSide: 5, Filter: preprocess.Bicubic}
			require.NoError(t, s.Apply(make([]float32, 48), img))
		}
	})
}

func Example() {
	img, err := Open("../testdata/turned6.jpg") // stored on its side, as 26×19
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(img.Bounds().Size())
	// Output: (19,26)
}
