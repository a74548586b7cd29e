package soundfile_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/preprocess/soundfile"
)

func Example() {
	sound, rate, err := soundfile.Load("testdata/s16.wav")
	fmt.Println(sound[:3], rate, err)
	// Output: [0 0.25 0.5] 22050 <nil>
}

func TestEveryEncodingGivesTheSameSound(t *testing.T) {
	for name, channels := range map[string]float32{"u8": 1, "s16": 1, "s24-stereo": 2, "s32": 1, "f32": 1, "f64-four": 4, "piped": 1} {
		sound, rate, err := soundfile.Load("testdata/" + name + ".wav")
		require.NoError(t, err)
		for i := range sound {
			sound[i] *= 128 * channels
		}
		assert.Equal(t, []float32{0, 32, 64, 127, -128, -64, -32, -1}, sound, name)
		assert.Equal(t, 22050, rate)
	}
}

func fixture(t *testing.T, name string) []byte {
	content, err := os.ReadFile("testdata/" + name + ".wav")
	require.NoError(t, err)
	return content
}

func decoded(t *testing.T, parts ...[]byte) []float32 {
	sound, _, err := soundfile.Decode(bytes.NewReader(slices.Concat(parts...)))
	require.NoError(t, err)
	return sound
}

// Case 122.
func TestTelephoneEncodingsGiveWhatSoXReads(t *testing.T) {
	for _, name := range []string{"a-law", "mu-law"} {
		assert.Equal(t, decoded(t, fixture(t, name+"-s16")), decoded(t, fixture(t, name)), name)
	}
}

// Case 122.
func TestARecordingWhoseLengthWasNeverWrittenIsReadToItsEnd(t *testing.T) {
	whole, odd := fixture(t, "s16"), slices.Concat([]byte("JUNK\xff\x0f\x00\x00"), make([]byte, 4096))
	for _, length := range []string{"\x00\x00\x00\x00", "\xff\xff\xff\xff"} {
		assert.Equal(t, decoded(t, whole), decoded(t, whole[:36], odd, []byte("data"+length), whole[44:], []byte{1}))
	}
}

func TestFloatsMayPassFullScale(t *testing.T) {
	floats := fixture(t, "f32")
	assert.Contains(t, decoded(t, binary.LittleEndian.AppendUint32(floats[:len(floats)-4], math.Float32bits(64))), float32(64))
}

func TestBadFilesAreRefused(t *testing.T) {
	whole, floats := fixture(t, "s16"), fixture(t, "f32")
	for want, content := range map[string][]byte{
		"its encoding (type 17": slices.Concat(whole[:20], []byte{17}, whole[21:]),
		"holds no samples":      slices.Concat(whole[:40], []byte("\x00\x00\x00\x00LIST\x04\x00\x00\x00INFO")),
		"its floats reach -65":  binary.LittleEndian.AppendUint32(slices.Clone(floats[:len(floats)-4]), math.Float32bits(-65)),
	} {
		_, _, err := soundfile.Decode(bytes.NewReader(content))
		assert.ErrorContains(t, err, want)
	}
	for size := range whole {
		_, _, err := soundfile.Decode(bytes.NewReader(whole[:size]))
		assert.Error(t, err, size)
	}
}

func FuzzDecode(f *testing.F) {
	paths, err := filepath.Glob("testdata/*.wav")
	require.NoError(f, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if sound, rate, err := soundfile.Decode(bytes.NewReader(content)); err == nil {
			require.Positive(t, rate)
			require.NotEmpty(t, sound)
			require.LessOrEqual(t, len(sound), len(content))
		}
	})
}
