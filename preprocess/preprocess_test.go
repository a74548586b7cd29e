package preprocess_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/imagefile"
	"github.com/qatkit/qatkit/testkit"
)

func apply(t testing.TB, s preprocess.Settings, img image.Image) []float32 {
	sample := make([]float32, graph.Elements(s.Shape()))
	require.NoError(t, s.Apply(sample, img))
	return sample
}

// Cases 115 and 120 are among them.
func TestAgreesWithTorchvision(t *testing.T) {
	text, err := os.ReadFile("testdata/cases.json")
	require.NoError(t, err)
	var cases []struct {
		File     string
		Settings preprocess.Settings
		Want     []byte
	}
	require.NoError(t, json.Unmarshal(text, &cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		t.Run(c.File, func(t *testing.T) {
			img, err := imagefile.Load("testdata/" + c.File)
			require.NoError(t, err)
			want := make([]float32, len(c.Want)/4)
			_, err = binary.Decode(c.Want, binary.LittleEndian, want)
			require.NoError(t, err)
			if got := apply(t, c.Settings, img); !strings.HasSuffix(c.File, ".jpg") {
				assert.Equal(t, want, got)
			} else {
				// JPEG allows decoders to differ by a level in each of luma and chroma: three in blue.
				testkit.Close(t, want, got, 3.5/255)
			}
		})
	}
}

// opaque hides the type of an image, and with it every fast path.
type opaque struct{ image.Image }

func TestEveryImageTypeAndSubImage(t *testing.T) {
	source, err := imagefile.Load("testdata/alpha.png")
	require.NoError(t, err)
	s, whole, part := preprocess.Settings{Channels: 3, Height: 5, Width: 6}, source.Bounds(), image.Rect(3, 5, 20, 16)
	for _, img := range []interface {
		draw.Image
		SubImage(image.Rectangle) image.Image
	}{image.NewRGBA(whole), image.NewNRGBA(whole), image.NewGray(whole)} {
		draw.Draw(img, whole, source, image.Point{}, draw.Src)
		assert.Equal(t, apply(t, s, opaque{img.SubImage(part)}), apply(t, s, img.SubImage(part)), "%T", img)
	}
	for ratio := range image.YCbCrSubsampleRatio410 + 1 {
		img := image.NewYCbCr(whole, ratio)
		for i := range img.Y {
			img.Y[i], img.Cb[i%len(img.Cb)], img.Cr[i%len(img.Cr)] = uint8(i), 128, 128
		}
		assert.Equal(t, apply(t, s, opaque{img.SubImage(part)}), apply(t, s, img.SubImage(part)), ratio)
	}
	deep := image.NewGray16(image.Rect(0, 0, 1, 1))
	deep.SetGray16(0, 0, color.Gray16{Y: 51 * 257})
	assert.Equal(t, float32(0.2), apply(t, s, deep)[0])
}

func TestBadSettingsAndImages(t *testing.T) {
	img := image.NewGray(image.Rect(0, 0, 2, 2))
	for want, spoil := range map[string]func(*preprocess.Settings){
		"1 or 3 channels":      func(s *preprocess.Settings) { s.Channels = 2 },
		"between 1 and":        func(s *preprocess.Settings) { s.ShortSide = 1 << 20 },
		"too small for a crop": func(s *preprocess.Settings) { s.ShortSide = 1 },
		`filter "box"`:         func(s *preprocess.Settings) { s.Filter = "box" },
		"each of 3 channels":   func(s *preprocess.Settings) { s.Mean = []float32{1, 2} },
		"must be finite":       func(s *preprocess.Settings) { s.Mean = []float32{float32(math.NaN())} },
		"must be positive":     func(s *preprocess.Settings) { s.Deviation = []float32{0} },
		"18 elements, not 12":  func(s *preprocess.Settings) { s.Width = 3 },
	} {
		s := preprocess.Settings{Channels: 3, Height: 2, Width: 2}
		spoil(&s)
		assert.ErrorContains(t, s.Apply(make([]float32, 12), img), want)
	}
	assert.ErrorContains(t, preprocess.Settings{Channels: 1, Height: 1, Width: 1}.Apply([]float32{0}, &image.Gray{}), "empty")
}

func identity(dims ...int) *graph.Graph {
	x := &graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: dims}}
	return &graph.Graph{Stage: graph.Float, Nodes: []*graph.Node{x}, Outputs: []graph.Output{{Name: "y", Node: x}}}
}

func TestSettingsComeFromTheModel(t *testing.T) {
	s, err := preprocess.ForModel(identity(1, 8, 6, 3))
	require.NoError(t, err)
	assert.Equal(t, preprocess.Settings{Channels: 3, Height: 8, Width: 6, ChannelsLast: true}, s)

	g := identity(1, 1, 8, 6)
	assert.False(t, preprocess.Stored(g))
	require.NoError(t, preprocess.Settings{ShortSide: 9, Mean: []float32{0.1}}.Store(g))
	g.Nodes[0].Dims = nil
	s, err = preprocess.ForModel(g)
	require.NoError(t, err)
	assert.Equal(t, preprocess.Settings{Channels: 1, Height: 8, Width: 6, ShortSide: 9, Mean: []float32{0.1}}, s)

	preprocess.SetClasses(g, []string{"a, b", "犬"})
	names, err := preprocess.Classes(g)
	require.NoError(t, err)
	assert.Equal(t, []string{"a, b", "犬"}, names)

	_, err = preprocess.ForModel(identity())
	assert.ErrorContains(t, err, "what size of image")
	_, err = preprocess.ForModel(identity(1, 40))
	assert.ErrorContains(t, err, "not that of a batch of images")
}

func BenchmarkApply(b *testing.B) {
	s := preprocess.Settings{Channels: 3, Height: 224, Width: 224, ShortSide: 256}
	for _, size := range []image.Point{{500, 375}, {1920, 1080}, {4032, 3024}} {
		img := image.NewYCbCr(image.Rectangle{Max: size}, image.YCbCrSubsampleRatio420)
		b.Run(size.String(), func(b *testing.B) {
			for b.Loop() {
				apply(b, s, img)
			}
		})
	}
}

func TestTheBackdropIsBlackOnlyIfNothingWouldShowOnWhite(t *testing.T) {
	s := preprocess.Settings{Channels: 1, Height: 1, Width: 2}
	for pix, want := range map[[8]uint8][]float32{
		{190, 190, 190, 255}: {190. / 255, 1},
		{191, 191, 191, 255}: {191. / 255, 0},
		{}:                   {1, 1},   // a blank canvas
		{51, 51, 51}:         {0.2, 0}, // alpha is not used
	} {
		assert.Equal(t, want, apply(t, s, &image.NRGBA{Pix: pix[:], Stride: 8, Rect: image.Rect(0, 0, 2, 1)}), pix)
	}
}

// Case 116.
func TestSixteenBitsThatHoldFewerAreRefused(t *testing.T) {
	s := preprocess.Settings{Channels: 1, Height: 1, Width: 2}
	for peak, refused := range map[uint16]bool{200: true, 4095: true, 1<<14 - 1: true, 1<<14 + 1: false, 0: false, 9 * 257: false, 9 * 256: false} {
		for _, img := range []draw.Image{image.NewGray16(image.Rect(0, 0, 2, 1)), image.NewRGBA64(image.Rect(0, 0, 2, 1))} {
			img.Set(0, 0, color.Black)
			img.Set(1, 0, color.Gray16{Y: peak})
			if err := s.Apply(make([]float32, 2), img); refused {
				assert.ErrorContains(t, err, fmt.Sprint("reaches only ", peak))
			} else {
				assert.NoError(t, err)
			}
		}
	}
}
