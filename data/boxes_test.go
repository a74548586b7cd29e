package data

import (
	"fmt"
	"image"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
)

// detecting takes 32×32, in which an image of 64×32 lies from 8 to 24.
func detecting(t testing.TB, names ...string) *graph.Graph {
	g := model(1, 3, 32, 32)
	for i, n := range []graph.Node{
		{Op: graph.Flatten, Attrs: graph.Attrs{Axis: 1}},
		{Op: graph.Slice, Attrs: graph.Attrs{Spans: []graph.Span{{Axis: 1, End: 21 * 7, Step: 1}}}},
		{Op: graph.Reshape, Attrs: graph.Attrs{Dims: []int{0, 21, 7}}},
	} {
		n.Name, n.Inputs = fmt.Sprint("step", i), []*graph.Node{g.Outputs[0].Node}
		g.Outputs[0].Node = g.Add(&n)
	}
	require.NoError(t, preprocess.Settings{Letterbox: preprocess.Centre}.Store(g))
	require.NoError(t, detect.YOLOX.Store(g))
	preprocess.SetClasses(g, names)
	return g
}

const (
	yoloText = "1 0.5 0.5 0.5 0.25\n0 0.125 0.25 0.25 0.5\n"
	yamlText = "path: /elsewhere\ntrain: none\nval: images/val\nnames:\n  0: cat\n  1: dog\n"
	cocoText = `{"images": [{"id": 7, "file_name": "a.png", "width": "128", "height": 64}, {"id": "b", "file_name": "b.png"}, {"id": 9, "file_name": "c.png"}],
"categories": [{"id": 90, "name": "dog"}, {"id": 3, "name": "cat"}],
"annotations": [{"id": 1, "image_id": 7, "category_id": 90, "bbox": [32, 24, "64", 16], "iscrowd": 0},
{"id": 2, "image_id": 7.0, "category_id": 3.0, "bbox": [0, 0, 32, 32]}]}`
)

// withImages adds three to a folder of some files.
func withImages(t testing.TB, folder string, files map[string]string) string {
	files = maps.Clone(files)
	for _, name := range []string{"a", "b", "c"} {
		files[folder+"/"+name+".png"] = encoded(t, image.NewGray(image.Rect(0, 0, 64, 32)))
	}
	return writeFiles(t, t.TempDir(), files)
}

func TestBoxesAsPeopleHaveThem(t *testing.T) {
	frame := []float32{0, 8, 32, 24, Frame, 0}
	want := slices.Concat([]float32{8, 14, 24, 18, 1, 0, 0, 8, 8, 16, 0, 0}, slices.Repeat(frame, 7))
	for name, c := range map[string]struct {
		open, images string
		files        map[string]string
	}{
		"folders":     {"", "images", map[string]string{"labels/a.txt": yoloText, "labels/b.txt": ""}},
		"splits":      {"", "images/val", map[string]string{"labels/val/a.txt": yoloText, "images/train/x.png": ""}},
		"one split":   {"images/val", "images/val", map[string]string{"labels/val/a.txt": yoloText}},
		"beside":      {"", "all", map[string]string{"all/a.txt": "\ufeff" + strings.NewReplacer("\n", "\r\n\r\n", " ", "\t").Replace(yoloText)}},
		"polygons":    {"", "images", map[string]string{"labels/a.txt": "1.0 .25 .375 .75 .5 .5 .625\n0 0 0 .25 0 0 .5"}},
		"yaml":        {"d.yml", "images/val", map[string]string{"labels/val/a.txt": yoloText, "d.yml": yamlText}},
		"roboflow":    {"", "valid/images", map[string]string{"valid/labels/a.txt": yoloText, "data.yaml": "val: ../valid/images\nnames: [cat, dog]"}},
		"list":        {"d.yaml", "s/images", map[string]string{"s/labels/a.txt": yoloText, "d.yaml": "path: s\nval: [v.txt]", "s/v.txt": "./images/a.png\nimages\\b.png\nimages/c.png\n"}},
		"other order": {"d.yaml", "images", map[string]string{"labels/a.txt": "0 .5 .5 .5 .25\n1 .125 .25 .25 .5", "d.yaml": "val: images\nnames: [dog, cat]"}},
		"coco":        {"annotations/instances_val2017.json", "val2017", map[string]string{"annotations/instances_val2017.json": cocoText}},
		"coco inside": {"v", "v", map[string]string{"v/_annotations.coco.json": cocoText}},
	} {
		t.Run(name, func(t *testing.T) {
			b := opened(t, filepath.Join(withImages(t, c.images, c.files), c.open), ForModel(detecting(t, "cat", "dog")), TestSplit(), IgnoreLabel(8))
			assert.Equal(t, want, b.Boxes.Floats)
			assert.Empty(t, b.Targets)
		})
	}
	crowd := strings.Replace(cocoText, `7, "category_id": 90, "bbox": [32, 24, "64", 16], "iscrowd": 0`, `"b", "category_id": 90, "bbox": [16, 12, 32, 8], "iscrowd": 1`, 1)
	b := opened(t, filepath.Join(withImages(t, "images", map[string]string{"c.json": crowd}), "c.json"), ForModel(detecting(t)))
	assert.Equal(t, []float32{8, 14, 24, 18, 1, 1}, b.Boxes.Floats[12:18])
	b = opened(t, withImages(t, "cat", map[string]string{}), ForModel(detecting(t)))
	assert.Empty(t, b.Targets, "a detector's folders are no classes")
	assert.Empty(t, b.Boxes.Floats)
}

func TestBadBoxesNameThePlaceAndTheCause(t *testing.T) {
	json := func(from, to string) string { return strings.Replace(cocoText, from, to, 1) }
	for _, c := range [][3]string{
		{"labels/a.txt", yoloText + "\n1 0.5 0.5 0.5", "a.txt:4: the line has 4 values"},
		{"labels/a.txt", "1 0.5 0.5 0.5 0.5 0.9", "a.txt:1: the line has 6 values"},
		{"labels/a.txt", "2 0.5 0.5 0.5 0.5", "a.txt:1: the class 2 is not one of the 2"},
		{"labels/a.txt", "1 32 16 8 8", "a.txt:1: 32 is not from 0 to 1"},
		{"labels/a.txt", "1 NaN 0.5 0.5 0.5", "a.txt:1: NaN is not from 0 to 1"},
		{"labels/a.txt", "1 0,5 0,5 0,5 0,5", `a.txt:1: "0,5" is not a number`},
		{"labels/a.txt", strings.Repeat(yoloText, MaxBoxes), "a.txt:10001: the image is past the limit"},
		{"data.yaml", "train: nowhere", "nowhere, does not exist"},
		{"data.yaml", "val: images", `no key "train"`},
		{"data.yaml", "train: images\nnames: {0: a, 99999999: b}", "line 2: each class needs a number"},
		{"data.yaml", strings.Repeat("#", maxYAMLBytes+1), "past the limit"},
		{"_annotations.coco.json", json(`"dog"}`, `"dog"`), "json:2: it is not COCO's JSON"},
		{"_annotations.coco.json", json(`[0, 0, 32, 32]`, `"0"`), "json:4: it is not COCO's JSON"},
		{"_annotations.coco.json", json(`32, 32]`, `null, 32]`), `annotation 2, with the id "2": its bbox`},
		{"_annotations.coco.json", json(`32, 32]`, `-1, 32]`), `annotation 2, with the id "2": its bbox`},
		{"_annotations.coco.json", json(`"id": 3`, `"id": 4`), "no category has its category_id 3"},
		{"_annotations.coco.json", json(`"id": 7`, `"id": 8`), `no image has its image_id "7"`},
		{"_annotations.coco.json", json(`"id": 9,`, `"id": 7,`), "two images have the id"},
		{"_annotations.coco.json", json(`dog`, `emu`), `the class "emu" is none of the model's`},
		{"_annotations.coco.json", strings.ReplaceAll(cocoText, ".png", ".jpg"), `"a.jpg" is in none of the folders`},
	} {
		_, err := Open(withImages(t, "images", map[string]string{c[0]: c[1]}), ForModel(detecting(t, "cat", "dog")))
		assert.ErrorContains(t, err, c[2])
	}
	set, err := Open(withImages(t, "images", map[string]string{"labels/a.txt": "x", "labels/b.txt": yoloText}), ForModel(detecting(t)), SkipBroken(t.Context()))
	require.NoError(t, err)
	assert.Equal(t, 2, set.Len())
}

// fuzzBoxes changes any byte of one file. What is not refused by name must give finite boxes.
func fuzzBoxes(f *testing.F, file, seed string) {
	f.Add(seed)
	g := detecting(f, "cat", "dog")
	root := withImages(f, "set/images/val", map[string]string{"set/labels/val/a.txt": yoloText, "set/data.yaml": yamlText})
	f.Fuzz(func(t *testing.T, text string) {
		path := filepath.Join(writeFiles(t, root, map[string]string{file: text}), "set", "data.yaml")
		if extension(file) == ".json" {
			path = filepath.Join(root, file)
		}
		// Other paths could lead out of the folder.
		if extension(file) != ".txt" && (strings.Contains(text, "..") || strings.ContainsAny(text, `\!`) || strings.Count(text, "/") != strings.Count(text, "s/v")) {
			t.Skip()
		}
		set, err := Open(path, ForModel(g), TestSplit())
		var b Batch
		if err == nil {
			err = b.Gather(set, []int{0, set.Len() - 1})
		}
		if err != nil {
			require.ErrorContains(t, err, root)
			return
		}
		require.False(t, slices.ContainsFunc(b.Boxes.Floats, func(v float32) bool { return v-v != 0 }))
	})
}

func FuzzYOLOLabels(f *testing.F) { fuzzBoxes(f, "set/labels/val/a.txt", yoloText+"1 0 0 1 0 1 1") }
func FuzzYOLODataset(f *testing.F) {
	fuzzBoxes(f, "set/data.yaml", strings.Replace(yamlText, "/", "", 1))
}
func FuzzCOCO(f *testing.F) { fuzzBoxes(f, "set/val.json", cocoText) }
