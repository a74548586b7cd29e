package imagefile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
