package preprocess_test

import (
	"encoding/json"
	"hash/crc32"
	"image"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/testkit"
)

// chirp is the function of that name in testdata/sounds.py.
func chirp(count int) []float32 {
	sound := make([]float32, count)
	for i := range sound {
		x := float64(i)
		sound[i] = float32(0.5*math.Sin(0.0007*x*x) + 0.1*math.Sin(0.37*x*x+1.3*x))
	}
	return sound
}

// hiss has the same bits on every architecture.
func hiss(count int) []float32 {
	random, sound := rand.New(rand.NewPCG(1, 2)), make([]float32, count)
	for i := range sound {
		sound[i] = float32(random.IntN(1<<16)-1<<15) / (1 << 15)
	}
	return sound
}

func heard(t *testing.T, s preprocess.Sound, sound []float32, rate int) []float32 {
	t.Helper()
	sample := make([]float32, graph.Elements(s.Shape()))
	require.NoError(t, s.Apply(sample, sound, rate))
	return sample
}

func TestSoundMatchesTorchaudio(t *testing.T) {
	content, err := os.ReadFile("testdata/sounds.json")
	require.NoError(t, err)
	var cases []struct {
		Rate, Count int
		Settings    preprocess.Sound
		Shape       []int
		Want        []byte
	}
	require.NoError(t, json.Unmarshal(content, &cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		require.Equal(t, c.Shape, c.Settings.Shape())
		testkit.Close(t, rawbytes.View[float32](c.Want), heard(t, c.Settings, chirp(c.Count), c.Rate), 1e-4, "%+v", c.Settings)
	}
}

func TestSoundHasTheSameBitsOnEveryArchitecture(t *testing.T) {
	sample := heard(t, preprocess.Sound{Rate: 16000, Samples: 3000, Mels: 40}, hiss(9000), 44100)
	assert.Equal(t, uint32(0xb1f6d774), crc32.ChecksumIEEE(rawbytes.LittleEndian(sample)))
}

func TestAClipIsTheMiddleOfASound(t *testing.T) {
	s := preprocess.Sound{Rate: 8000, Samples: 4}
	assert.Equal(t, []float32{0, 0.5, 1, 0}, heard(t, s, []float32{0.5, 1}, 8000))
	assert.Equal(t, []float32{2, 3, 4, 5}, heard(t, s, []float32{1, 2, 3, 4, 5, 6}, 8000))
}

func TestAStreamGivesTheBitsOfWholeClipsInChunksOfAnySize(t *testing.T) {
	for _, s := range []preprocess.Sound{{Rate: 8000, Samples: 900, Mels: 8}, {Rate: 8000, Samples: 800, Mels: 8, FFT: 75, TimeFirst: true}, {Rate: 8000, Samples: 500}} {
		for _, rate := range []int{8000, 11025} {
			sound := hiss(rate / 2)
			resampled := heard(t, preprocess.Sound{Rate: 8000, Samples: 4000}, sound, rate)
			for _, size := range []int{1, 7, 333, len(sound)} {
				stream, err := s.Stream(rate, 20*time.Millisecond)
				require.NoError(t, err)
				end := s.Samples
				for chunk := range slices.Chunk(sound, size) {
					require.NoError(t, stream.Feed(chunk, func(sample []float32, at time.Duration) error {
						require.Equal(t, time.Duration(end)*time.Second/8000, at)
						require.Equal(t, heard(t, s, resampled[end-s.Samples:end], 8000), sample)
						end += 160
						return nil
					}))
				}
				require.Greater(t, end, 3900)
			}
		}
	}
}

func taking(dims ...int) *graph.Graph {
	g := &graph.Graph{Stage: graph.Float}
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: dims}})}}
	return g
}

func TestSoundAndTableTakeTheirLayoutFromTheModel(t *testing.T) {
	for _, dims := range [][]int{{1, 1, 40, 101}, {1, 101, 40}, {1, 40, 101}} {
		g := taking(dims...)
		require.NoError(t, preprocess.Sound{Rate: 16000, Mels: 40}.Store(g))
		s, err := preprocess.SoundOf(g)
		require.NoError(t, err)
		assert.Equal(t, dims[1:], s.Shape())
		assert.Equal(t, 16000, s.Samples)
	}
	for want, dims := range map[[6]float32][]int{{0, 1, 2, 1, 2, 3}: {1, 2, 3}, {0, 1, 1, 2, 2, 3}: {1, 3, 2}} {
		g := taking(dims...)
		require.NoError(t, preprocess.Table{Columns: []string{"a", "b"}, Mean: []float32{1, 0}, Deviation: []float32{1, 10}}.Store(g))
		table, err := preprocess.TableOf(g)
		require.NoError(t, err)
		var got [6]float32
		require.NoError(t, table.Apply(got[:], []float32{1, 10, 2, 20, 3, 30}))
		assert.Equal(t, want, got)
	}
}

func TestBadSoundIsRefused(t *testing.T) {
	s, sample := preprocess.Sound{Rate: 8000, Samples: 2}, make([]float32, 2)
	for want, err := range map[string]error{
		"holds NaN at sample 1": s.Apply(sample, []float32{0, float32(math.NaN())}, 8000),
		"a sample rate of 0":    s.Apply(sample, sample, 0),
		"does not fit a hop":    preprocess.Sound{Rate: 8000, Samples: 50, Mels: 4}.Validate(),
		"half of the rate":      preprocess.Sound{Rate: 8000, Samples: 800, Mels: 4, MaxFrequency: 5000}.Validate(),
		"not that of a batch":   s.Store(taking(1, 3, 8, 8)),
	} {
		assert.ErrorContains(t, err, want)
	}
}

// FuzzSettings gives a model any metadata. What is accepted must take a sound, a row or an image.
func FuzzSettings(f *testing.F) {
	f.Add(`{"rate":8000,"samples":400,"mels":5,"fft":77,"window":50,"hop":30,"min_frequency":20,"decibels":true}`)
	f.Add(`{"columns":["a","b"],"window":3,"step":1,"mean":[1]}`)
	f.Add(`{"channels":3,"height":5,"width":4,"letterbox":"centre","fill":9,"bgr":true}`)
	f.Fuzz(func(t *testing.T, text string) {
		const most = 1 << 14
		g := taking(1, 3, 4, 4)
		g.Meta = map[string]string{"sound": text, "table": text, "preprocess": text}
		if s, _ := preprocess.SoundOf(g); s != nil && s.Samples < most && s.Rate < 50_000 && graph.Elements(s.Shape()) < most {
			heard(t, *s, hiss(100), 8000)
		}
		if table, _ := preprocess.TableOf(g); table != nil && graph.Elements(table.Shape()) < most {
			values := hiss(graph.Elements(table.Shape()))
			require.NoError(t, table.Apply(slices.Clone(values), values))
		}
		if s, err := preprocess.ForModel(g); err == nil && graph.Elements(s.Shape()) < most {
			require.NoError(t, s.Apply(make([]float32, graph.Elements(s.Shape())), image.NewGray(image.Rect(0, 0, 7, 2))))
		}
	})
}

// Case 117.
func TestAClipMovesToWhatTheMiddleWouldMiss(t *testing.T) {
	s := preprocess.Sound{Rate: 8000, Samples: 4}
	for name, c := range map[string]struct {
		sound []float32
		start int
	}{
		"a word first":         {[]float32{9, -9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, 0},
		"over an offset":       {[]float32{50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 51, 49}, 8},
		"centred":              {[]float32{0, 0, 8, -8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, 1},
		"cut by over a tenth":  {[]float32{0, 0, 0, 0, 0, 0, 8, -8, 3, -3, 0, 0}, 5},
		"cut by under a tenth": {[]float32{0, 0, 0, 0, 0, 0, 8, -8, 2, -2, 0, 0}, 4},
		"under a quarter":      {[]float32{9, -9, 9, -9, 4, -4, 4, -4, 8, -8, 8, -8}, 0},
		"over a quarter":       {[]float32{9, -9, 9, -9, 5, -5, 5, -5, 8, -8, 8, -8}, 4},
		"silence":              {make([]float32, 12), 4},
	} {
		assert.Equal(t, c.sound[c.start:][:4], heard(t, s, c.sound, 8000), name)
	}
}
