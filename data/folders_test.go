package data

import (
	"bytes"
	"compress/gzip"
	"image"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/testkit"
)

const (
	idxImages = "\x00\x00\x08\x03\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x02\x00\x33\x66\xff"
	idxLabels = "\x00\x00\x08\x01\x00\x00\x00\x02\x07\x09"
)

func folder(t *testing.T, files map[string]string) string {
	return writeFiles(t, t.TempDir(), files)
}

func writeFiles(t testing.TB, root string, files map[string]string) string {
	for name, content := range files {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return root
}

func gzipped(t testing.TB, content string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := w.Write([]byte(content))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.String()
}

func opened(t *testing.T, path string, opts ...Option) Batch {
	t.Helper()
	set, err := Open(path, opts...)
	require.NoError(t, err)
	return everything(t, set)
}

func TestIDXFolder(t *testing.T) {
	root := folder(t, map[string]string{
		"train-images-idx3-ubyte.gz": gzipped(t, idxImages), "train-labels.idx1-ubyte": idxLabels,
		"t10k-images-idx3-ubyte":   "\x00\x00\x0d\x02\x00\x00\x00\x01\x00\x00\x00\x01\x40\x20\x00\x00",
		"._t10k-images-idx3-ubyte": "stray", "README": "stray",
	})
	want := Batch{
		Inputs:  []Array{{Name: "x", Shape: []int{2, 1, 1, 2}, Floats: []float32{0, 0.2, 0.4, 1}}},
		Targets: []Array{{Name: "y", Shape: []int{2}, Floats: []float32{7, 9}, Integer: true}},
	}
	assert.Equal(t, want, opened(t, root))
	assert.Equal(t, want, opened(t, filepath.Join(root, "train-images-idx3-ubyte.gz")))
	assert.Equal(t, Batch{Inputs: []Array{{Name: "x", Shape: []int{1, 1}, Floats: []float32{2.5}}}}, opened(t, root, TestSplit()))

	g := model(1, 1, 1, 2)
	require.NoError(t, preprocess.Settings{Deviation: []float32{0.5}}.Store(g))
	assert.Equal(t, []float32{0, 0.4, 0.8, 2}, opened(t, root, ForModel(g)).Inputs[0].Floats)
}

func TestBadIDXFiles(t *testing.T) {
	for want, images := range map[string]string{
		"cut short":       idxImages[:18],
		"goes on after":   idxImages + "\x00",
		"too small for":   gzipped(t, "\x00\x00\x08\x01\x70\x00\x00\x00"),
		"not an IDX file": gzipped(t, "a tar archive"),
		"has 2 samples":   "\x00\x00\x08\x01\x00\x00\x00\x01\x00",
	} {
		_, err := Open(folder(t, map[string]string{"train-images-idx3-ubyte": images, "train-labels-idx1-ubyte": idxLabels}))
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "train-images-idx3-ubyte")
	}
}

func TestFashionMNIST(t *testing.T) {
	root := testkit.Setting(t, "QAT_FASHION")
	b, counts := opened(t, root, TestSplit()), map[float32]int{}
	assert.Equal(t, []int{10_000, 1, 28, 28}, b.Inputs[0].Shape)
	for _, label := range b.Targets[0].Floats {
		counts[label]++
	}
	for label := range 10 {
		assert.Equal(t, 1000, counts[float32(label)])
	}
}

// flat gives an image file of one shade.
func flat(t testing.TB, shade uint8, asJPEG bool) string {
	var b bytes.Buffer
	img := &image.Gray{Pix: bytes.Repeat([]byte{shade}, 6), Stride: 3, Rect: image.Rect(0, 0, 3, 2)}
	if asJPEG {
		require.NoError(t, jpeg.Encode(&b, img, &jpeg.Options{Quality: 100}))
	} else {
		require.NoError(t, png.Encode(&b, img))
	}
	return b.String()
}

func TestImageFolder(t *testing.T) {
	root := folder(t, map[string]string{
		"dog/b.PNG": flat(t, 102, false), "dog/old/a.JPEG": flat(t, 255, true), "cat/really-png.jpg": flat(t, 51, false),
		"cat/Thumbs.db": "stray", "cat/._a.jpg": "stray", "__MACOSX/a.png": "stray", ".cache/a.png": "stray", "docs/notes.txt": "stray",
		"preview.png": "stray",
	})
	_ = os.Symlink("..", filepath.Join(root, "dog/old/loop")) // where the system has links
	g := model(1, 1, 1, 1)
	set, err := Open(root, ForModel(g))
	require.NoError(t, err)
	assert.Equal(t, []string{"cat", "dog"}, set.Fields()[1].Classes)
	b := everything(t, set)
	assert.Equal(t, []float32{0.2, 0.4, 1}, b.Inputs[0].Floats)
	assert.Equal(t, []float32{0, 1, 1}, b.Targets[0].Floats)

	preprocess.SetClasses(g, []string{"dog", "bird", "cat"})
	assert.Equal(t, []float32{2, 0, 0}, opened(t, root, ForModel(g)).Targets[0].Floats)
	preprocess.SetClasses(g, []string{"dog"})
	_, err = Open(root, ForModel(g))
	assert.ErrorContains(t, err, `"cat" is none of the model's`)

	unlabelled := Batch{Inputs: []Array{{Name: "x", Shape: []int{1, 3, 1, 1}, Floats: []float32{0.2, 0.2, 0.2}}}}
	for _, path := range []string{"cat", "cat/really-png.jpg"} {
		assert.Equal(t, unlabelled, opened(t, filepath.Join(root, path), Images(preprocess.Settings{Channels: 3, Height: 1, Width: 1})))
	}
}

func TestImagesAreDecodedOnlyWhenRead(t *testing.T) {
	set, err := Open(folder(t, map[string]string{"a.png": flat(t, 0, false), "b.png": "broken"}), ForModel(model(1, 1, 1, 1)))
	require.NoError(t, err)
	var b Batch
	require.NoError(t, b.Gather(set, []int{0}))
	assert.ErrorContains(t, b.Gather(set, []int{0, 1}), "b.png")
}

func TestFoldersThatAreNoSet(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"holds no IDX files": {"notes.txt": ""},
		"look like splits":   {"train/cat/a.png": "", "val/cat/a.png": ""},
		"only in a format":   {"cat/a.heic": "", "dog/a.png": ""},
		"lie outside":        {"a.png": "", "b.png": "", "thumbnails/a.png": ""},
		"several sets":       {"digits-train-images-idx3-ubyte": "", "letters-train-images-idx3-ubyte": ""},
		"images need a size": {"a.png": ""},
	} {
		_, err := Open(folder(t, files))
		assert.ErrorContains(t, err, want)
	}
}
