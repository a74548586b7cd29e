package soundfile_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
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

func TestBadFilesAreRefused(t *testing.T) {
	_, _, err := soundfile.Load("testdata/a-law.wav")
	assert.ErrorContains(t, err, "a-law.wav: its encoding (type 6")
	whole, err := os.ReadFile("testdata/s16.wav")
	require.NoError(t, err)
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
