package data

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/testkit"
)

func encoded(t testing.TB, img image.Image) string {
	var b bytes.Buffer
	require.NoError(t, png.Encode(&b, img))
	return b.String()
}

func row(t *testing.T, levels ...uint8) string {
	return encoded(t, &image.Gray{Pix: levels, Stride: len(levels), Rect: image.Rect(0, 0, len(levels), 1)})
}

// mapping gives a model of grey images, whose output has so many channels and is so many times as large.
func mapping(channels, times, height, width int) *graph.Graph {
	g := &graph.Graph{Stage: graph.Float}
	x := g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: []int{1, 1, height, width}}})
	y := g.Add(&graph.Node{Name: "pick", Op: graph.Gather, Inputs: []*graph.Node{x}, Attrs: graph.Attrs{Axis: 1, Dims: make([]int, channels*times*times)}})
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(&graph.Node{Name: "up", Op: graph.PixelShuffle, Inputs: []*graph.Node{y}, Attrs: graph.Attrs{Block: times}})}}
	return g
}

// Case 65.
func TestImagesAndMasksArePairs(t *testing.T) {
	paletted := image.NewPaletted(image.Rect(0, 0, 4, 1), color.Palette{color.White, color.Black, color.RGBA{255, 0, 0, 255}})
	copy(paletted.Pix, []uint8{2, 2, 1, 1})
	root := folder(t, map[string]string{
		"images/a.jpg": flat(t, 51, true), "masks/a.png": row(t, 0, 255), "images/b.png": row(t, 0, 102), "masks/b_mask.png": encoded(t, paletted),
	})
	var notes strings.Builder
	b := opened(t, root, ForModel(mapping(3, 1, 1, 2)), IgnoreLabel(255), Notes(&notes))
	assert.Regexp(t, `a.jpg is 3×2, but .*a.png is 2×1`, notes.String())
	assert.Equal(t, []float32{0.2, 0.2, 0, 0.4}, b.Inputs[0].Floats)
	assert.Equal(t, []Array{{Name: "y", Shape: []int{2, 1, 2}, Floats: []float32{0, -100, 2, 1}, Integer: true}}, b.Targets)

	classes, err := Classes(root, ForModel(mapping(21, 1, 1, 2)), IgnoreLabel(255))
	require.NoError(t, err)
	assert.Equal(t, []string{"0", "1", "2"}, classes)
	_, err = Classes(root, ForModel(mapping(21, 1, 1, 2)))
	assert.ErrorContains(t, err, "--ignore-label")
}

func TestAMaskIsCutAsItsImageIs(t *testing.T) {
	root, g := folder(t, map[string]string{"images/a.png": row(t, 9, 9), "masks/a.png": row(t, 250, 3)}), mapping(1, 1, 3, 2)
	require.NoError(t, preprocess.Settings{Letterbox: preprocess.Centre}.Store(g))
	assert.Equal(t, []float32{-100, -100, 1, 0, -100, -100}, opened(t, root, ForModel(g)).Targets[0].Floats)
}

func TestSmallAndLargeArePairsUnlessTheModelIsAClassifier(t *testing.T) {
	root, g := folder(t, map[string]string{"small/a.png": flat(t, 51, false), "large/a.png": flat(t, 102, false)}), mapping(1, 2, 1, 1)
	require.NoError(t, preprocess.Settings{Deviation: []float32{0.5}}.Store(g))
	set, err := Open(root, ForModel(g))
	require.NoError(t, err)
	assert.Equal(t, Field{Name: "y", Shape: []int{1, 2, 2}, Target: true, Peak: 2}, set.Fields()[1])
	assert.Equal(t, []float32{0.8, 0.8, 0.8, 0.8}, everything(t, set).Targets[0].Floats)
	assert.Equal(t, []float32{0, 1}, opened(t, root, ForModel(scoring(2, 1, 1, 1, 1))).Targets[0].Floats)
}

func TestBadPairs(t *testing.T) {
	red := image.NewNRGBA(image.Rect(0, 0, 1, 1))
	red.Set(0, 0, color.NRGBA{255, 0, 0, 255})
	for want, files := range map[string]map[string]string{
		"has the colour #ff0000":     {"masks/a.png": encoded(t, red)},
		"give --ignore-label 255":    {"masks/a.png": row(t, 1, 255)},
		"give each pair one name":    {"masks/other.png": ""},
		"are targets of one image":   {"masks/a.png": "", "masks/a.bmp": ""},
		"have no file of their name": {"masks/a.png": "", "images/b.png": ""},
	} {
		files["images/a.png"] = row(t, 0)
		set, err := Open(folder(t, files), ForModel(mapping(2, 1, 1, 2)))
		if err == nil {
			err = new(Batch).Gather(set, []int{0})
		}
		assert.ErrorContains(t, err, want)
	}
}

// Case 62.
func TestEveryFormatIsAClassAndWhatIsNotIsCountedAloud(t *testing.T) {
	files := map[string]string{"a/notes.txt": "", "d/broken.png": "broken"}
	for name, source := range map[string]string{"a/1.bmp": "colour.bmp", "b/1.webp": "lossless.webp", "b/2.jpg": "lossless.webp", "c/1.tiff": "colour.tif", "d/1.png": "colour.bmp.png"} {
		content, err := os.ReadFile("../preprocess/testdata/" + source)
		require.NoError(t, err)
		files[name] = string(content)
	}
	var notes strings.Builder
	b := opened(t, folder(t, files), ForModel(scoring(4, 1, 1, 1, 1)), Notes(&notes), SkipBroken(t.Context()))
	assert.Equal(t, []float32{0, 1, 1, 2, 3}, b.Targets[0].Floats)
	assert.Equal(t, b.Inputs[0].Floats[:4], b.Inputs[0].Floats[1:])
	assert.Regexp(t, `(?s)1 of 7 files that are not samples.*notes.txt.*skipped .*broken.png.*1 of 6 samples are broken`, notes.String())
}

func TestSoundFolders(t *testing.T) {
	root := folder(t, map[string]string{
		"no/a.wav": string(testkit.WAV([]float32{0.5, 0.5}, 8000)), "yes/b.WAV": string(testkit.WAV(testkit.Tone(0, 50, 44100), 44100)), "yes/cover.png": "",
	})
	g := scoring(2, 1, 4)
	_, err := Open(root, ForModel(g))
	assert.ErrorContains(t, err, "--sample-rate")
	require.NoError(t, preprocess.Sound{Rate: 8000}.Store(g))
	b := opened(t, root, ForModel(g))
	testkit.Close(t, []float32{0, 0.5, 0.5, 0, 0, 0, 0, 0}, b.Inputs[0].Floats, 1e-4)
	assert.Equal(t, []float32{0, 1}, b.Targets[0].Floats)
}

func TestSplitIsStratified(t *testing.T) {
	labels := Array{Name: "y", Shape: []int{200}, Integer: true, Floats: make([]float32, 200)}
	for i := range 30 {
		labels.Floats[6*i] = float32(1 + i/20)
	}
	set, err := FromArrays([]Array{{Name: "x", Shape: []int{200}, Floats: counting(200)}}, []Array{labels})
	require.NoError(t, err)
	for seed := range uint64(5) {
		rest, held, err := Split(set, 0.1, seed)
		require.NoError(t, err)
		counts := map[float32]int{}
		for _, label := range everything(t, held).Targets[0].Floats {
			counts[label]++
		}
		assert.Equal(t, map[float32]int{0: 17, 1: 2, 2: 1}, counts)
		assert.ElementsMatch(t, counting(200), append(everything(t, rest).Inputs[0].Floats, everything(t, held).Inputs[0].Floats...))
	}
}

func TestASplitRemembersThatOfTheRelease(t *testing.T) {
	set, err := FromArrays([]Array{{Name: "x", Shape: []int{10}, Floats: counting(10)}}, []Array{{Name: "y", Shape: []int{10}, Floats: counting(10)}})
	require.NoError(t, err)
	_, held, err := Split(set, 0.3, 7)
	require.NoError(t, err)
	var want []float32
	for _, i := range rand.New(rand.NewPCG(7, 0)).Perm(10)[:3] {
		want = append(want, float32(i))
	}
	assert.ElementsMatch(t, want, everything(t, held.(*part).AsOf(0)).Inputs[0].Floats)
}

func TestTheClassOfASampleIsItsRarestLabel(t *testing.T) {
	x := Array{Name: "x", Shape: []int{4, 1}, Floats: make([]float32, 4)}
	for _, c := range []struct {
		y    Array
		want []int
	}{
		{Array{Shape: []int{4}, Floats: []float32{2, 0, 2, 1}}, []int{2, 0, 2, 1}},
		{Array{Shape: []int{4, 2}, Floats: []float32{1, 0, 1, 1, 0, 0, 1, 0}}, []int{0, 1, -1, 0}},
		{Array{Shape: []int{4}, Floats: []float32{2, 0, 2, 1.5}}, nil},
	} {
		c.y.Name = "y"
		set, err := FromArrays([]Array{x}, []Array{c.y})
		require.NoError(t, err)
		got, err := ClassOf(set)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
}
