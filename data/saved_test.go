package data

import (
	"fmt"
	"image"
	"image/color"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/testkit"
)

// Cases 114 and 115.
func TestMasksAsPeopleSaveThem(t *testing.T) {
	read := func(name, content string, classes int, opts ...Option) ([]float32, error) {
		set, err := Open(folder(t, map[string]string{"images/a.png": flat(t, 0, false), "masks/a" + filepath.Ext(name): content}), append(opts, ForModel(mapping(classes, 1, 2, 3)))...)
		require.NoError(t, err, name)
		labels := make([]float32, 6)
		return labels, set.Read(labels, 1, []int{0})
	}
	paths, err := filepath.Glob("testdata/masks/*")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		classes, want := 2, []float32{0, 1, 1, 0, 0, 1}
		if filepath.Base(path)[0] == '3' {
			classes, want = 3, []float32{2, 0, 1, 2, 2, 1}
		}
		if got, err := read(path, string(content), classes); filepath.Base(path) == "either.png" {
			assert.ErrorContains(t, err, "a.png: the mask is black where it is opaque")
		} else if assert.NoError(t, err, path) {
			assert.Equal(t, want, got, path)
		}
	}

	deep, blank := image.NewRGBA64(image.Rect(0, 0, 1, 1)), &image.NRGBA{Pix: []uint8{255, 255, 255, 0}, Stride: 4, Rect: image.Rect(0, 0, 1, 1)}
	deep.Set(0, 0, color.Gray16{Y: 1})
	whiteSecond := &image.Paletted{Pix: []uint8{1}, Stride: 1, Rect: blank.Rect, Palette: color.Palette{color.Black, color.White}}
	for img, want := range map[image.Image]float32{deep: 1, blank: 0, whiteSecond: 1} {
		got, err := read("a.png", encoded(t, img), 2, IgnoreLabel(255))
		require.NoError(t, err)
		assert.Equal(t, want, got[0], "%T", img)
	}
}

// labelsOfFolders gives those of a folder that has an image in each of some others, and is empty where a name ends with a slash.
func labelsOfFolders(t *testing.T, outputs int, known []string, folders ...string) (labels []float32, classes []string) {
	root, g := t.TempDir(), scoring(outputs, 1, 1, 1, 1)
	for _, name := range folders {
		if require.NoError(t, os.MkdirAll(filepath.Join(root, name), 0o700)); !strings.HasSuffix(name, "/") {
			writeFiles(t, root, map[string]string{name + "/a.png": flat(t, 0, false)})
		}
	}
	preprocess.SetClasses(g, known)
	set, err := Open(root, ForModel(g))
	require.NoError(t, err)
	return everything(t, set).Targets[0].Floats, set.Fields()[1].Classes
}

// Cases 119 and 124.
func TestClassFoldersAsPeopleHaveThem(t *testing.T) {
	const composed, decomposed = "caf\u00e9", "cafe\u0301"
	for _, c := range []struct {
		outputs        int
		known, folders string
		want           []float32
	}{
		{10, "", "7 8 9", []float32{7, 8, 9}},
		{10, "", "0/ 07 8", []float32{7, 8}},
		{3, "", "1 2 3", []float32{0, 1, 2}},
		{3, "", "1 3", []float32{0, 1}},
		{3, "", "bird/ cat dog", []float32{1, 2}},
		{2, "", "bird/ cat dog", []float32{0, 1}},
		{2, "", "@eaDir cat cat/@eaDir dog $RECYCLE.BIN lost+found", []float32{0, 1}},
		{2, "", "photos/cat photos/dog", []float32{0, 1}},
		{2, "cat dog", "dog/old dog/new", []float32{1, 1}},
		{2, "", decomposed + " caff", []float32{1, 0}},
		{2, "tea " + composed, decomposed, []float32{1}},
		{2, "tea " + decomposed, composed, []float32{1}},
		{2, "cat Sea_lion", "sealion", []float32{1}},
	} {
		got, _ := labelsOfFolders(t, c.outputs, strings.Fields(c.known), strings.Fields(c.folders)...)
		assert.Equal(t, c.want, got, c.folders)
	}
	_, classes := labelsOfFolders(t, 2, nil, decomposed, "tea")
	assert.Equal(t, []string{composed, "tea"}, classes)

	_, found := numberingOf([]string{"Co", "CO"}).find("co")
	assert.False(t, found)
	root := folder(t, map[string]string{decomposed + ".png": ""})
	assert.FileExists(t, below(root, composed+".png"))
}

// Case 121.
func TestOtherSpellingsOfALabelAreOneClass(t *testing.T) {
	for _, c := range []struct {
		labels, classes string
		outputs         int
		want            []float32
		note            string
	}{
		{"oak Oak elm oak", "elm oak", 2, []float32{1, 1, 0, 1}, `"Oak" is taken for "oak"`},
		{"Co CO Ni", "CO Co Ni", 3, []float32{1, 0, 2}, ""},
		{"a A b", "A a b", 52, []float32{1, 0, 2}, ""},
		{"oak elm oka oak elm", "elm oak oka", 2, []float32{1, 0, 2, 1, 0}, `the rarest is "oka" on line 4`},
		{"1700000002 1700000001", "1700000001 1700000002", 2, []float32{1, 0}, ""},
	} {
		var notes strings.Builder
		set, err := readTable(t, "a,label\n1,"+strings.ReplaceAll(c.labels, " ", "\n1,"), preprocess.Table{}, scoring(c.outputs, 1, 1), Notes(&notes))
		require.NoError(t, err)
		assert.Equal(t, c.want, everything(t, set).Targets[0].Floats)
		assert.Equal(t, strings.Fields(c.classes), set.Fields()[1].Classes)
		assert.Contains(t, notes.String(), c.note)
	}
}

// Case 118.
func TestStandardizingKeepsTheDigitsThatAFloat32WouldLose(t *testing.T) {
	// The deviation is √1.25, which is 2⁻¹⁷ of 146,543.
	for base, coarse := range map[int]bool{1_700_000_000: true, 147_000: true, 146_000: false} {
		text := "time,constant\n"
		for i := range 4 {
			text += fmt.Sprintf("%d,1700000000.1\n", base+1+i)
		}
		path, g := filepath.Join(folder(t, map[string]string{"a.csv": text}), "a.csv"), scoring(2, 1, 2)
		table, err := DescribeTable(path, preprocess.Table{})
		require.NoError(t, err)
		require.NoError(t, table.Store(g))
		got := opened(t, path, ForModel(g)).Inputs[0].Floats
		testkit.Close(t, []float32{-1.3416408, 0, -0.4472136, 0, 0.4472136, 0, 1.3416408, 0}, got, 1e-6)
		assert.Equal(t, coarse, table.Apply(make([]float32, 2), make([]float32, 2)) != nil, "readings in float32 are refused")
	}
}

// Case 123.
func TestArraysUnderTheirUsualNames(t *testing.T) {
	for _, c := range []struct {
		names string
		test  bool
		// want has the places of the input and of the target, if there is one.
		want []float32
	}{
		{"y X", false, []float32{1, 0}},
		{"x_test x_train y_train y_test", false, []float32{1, 2}},
		{"x_test x_train y_train y_test", true, []float32{0, 3}},
		{"X_train Y_train", true, []float32{0, 1}},
		{"train_images val_images train_labels val_labels", true, []float32{1, 3}},
		{"x_test y_train", true, []float32{0}},
		{"arr_0 arr_1", false, []float32{0, 1}},
		{"X x labels y", false, []float32{1, 3}},
		{"spectra", false, []float32{0}},
		{"images features y", false, nil},
	} {
		var arrays []Array
		for i, name := range strings.Fields(c.names) {
			arrays = append(arrays, Array{Name: name, Shape: []int{1, 1}, Floats: []float32{float32(i)}})
		}
		path, g := filepath.Join(t.TempDir(), "set.npz"), scoring(2, 1, 1)
		require.NoError(t, WriteArrays(path, arrays...))
		split := func(o *options) { o.test = c.test }
		set, err := Open(path, ForModel(g), split)
		if c.want == nil {
			assert.ErrorContains(t, err, "nothing for the input")
			continue
		}
		require.NoError(t, err, c.names)
		b := everything(t, set)
		got := b.Inputs[0].Floats
		for _, target := range b.Targets {
			got = append(got, target.Floats...)
		}
		assert.Equal(t, c.want, got, c.names)
		inputs, err := ReadInputs(path, g, split)
		require.NoError(t, err)
		assert.Equal(t, c.want[:1], inputs[0].Floats, c.names)
	}
}
