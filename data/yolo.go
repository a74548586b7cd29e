package data

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"

	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/internal/textfile"
)

// The limits on a data.yaml, on the labels of one image, and on a list of images.
const maxYAMLBytes, maxLabelBytes, maxListBytes = 1 << 20, 16 << 20, 256 << 20

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// readText tells of a file that labels are read from. It must be a regular one, since a pipe would block.
func (o options) readText(path string, limit int) (string, error) {
	if _, err := withFile(path, func(file) (bool, error) { return true, o.onRead(path) }); err != nil {
		return "", err
	}
	return textfile.Read(path, limit)
}

// openDetectorFolder finds the labels that a folder has. Without any it gives the images alone, since their folders are not classes.
func openDetectorFolder(root string, o options) (Set, error) {
	if path := filepath.Join(root, "data.yaml"); exists(path) {
		return openYAML(path, o)
	}
	if path := filepath.Join(root, "_annotations.coco.json"); exists(path) {
		return openCOCO(path, o)
	}
	folder := o.splitOf(root)
	if inner := filepath.Join(folder, "images"); isDir(inner) {
		folder = o.splitOf(inner)
	}
	files, err := filesUnder(folder, nil)
	if err != nil {
		return nil, err
	}
	a := &annotations{images: images.pick(files)}
	if err := a.readYOLO(o); err != nil {
		return nil, err
	}
	set, err := a.open(o)
	return set, inFile(root, err)
}

// splitOf gives the folder for training or for validation, if a folder has both, and otherwise that folder.
func (o options) splitOf(root string) string {
	_, folders, _ := list(root) // whoever reads it will report an error
	find := func(prefix string) int {
		return slices.IndexFunc(folders, func(path string) bool { return strings.HasPrefix(strings.ToLower(filepath.Base(path)), prefix) })
	}
	split, held := find("train"), find("val")
	if held < 0 {
		held = find("test")
	}
	if split < 0 || held < 0 {
		return root
	}
	if o.test {
		split = held
	}
	o.note("%s has several splits, of which %s is used", root, filepath.Base(folders[split]))
	return folders[split]
}

// labelFile gives where YOLO has the labels of an image: with labels for the last folder named images, or else beside it.
func labelFile(image string) string {
	path := strings.TrimSuffix(image, filepath.Ext(image)) + ".txt"
	whole, _ := filepath.Abs(path) // the folder may be above the working one
	for folder := filepath.Dir(whole); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if labels := filepath.Join(filepath.Dir(folder), "labels"); filepath.Base(folder) == "images" && isDir(labels) {
			return labels + whole[len(folder):]
		}
	}
	return path
}

// readYOLO reads the labels of the images. One without a file has no objects, unless none has a file: then there are no labels.
func (a *annotations) readYOLO(o options) error {
	classes := len(a.names)
	if o.model != nil {
		if d, err := detect.Of(o.model); err != nil {
			return err
		} else if classes == 0 && d != nil {
			classes = d.Classes()
		}
	}
	objects, missing := map[string][]object{}, 0
	var kept []string
	for _, image := range a.images {
		path := labelFile(image)
		text, err := o.readText(path, maxLabelBytes)
		if err == nil {
			objects[image], err = parseYOLO(path, text, cmp.Or(classes, MaxClasses))
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			missing++
		case err != nil && o.skipping == nil:
			return fmt.Errorf("%w; mend the file, or leave its image out with --skip-broken", err)
		case err != nil:
			o.note("skipped %v", err)
			continue
		}
		kept = append(kept, image)
	}
	if a.images = kept; missing < len(kept) {
		if a.objects = objects; missing > 0 {
			o.note("%d of %d images have no file of labels, and count as empty", missing, len(kept))
		}
	}
	return nil
}

func parseYOLO(path, text string, classes int) (objects []object, _ error) {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if fields := strings.Fields(line); len(fields) > 0 {
			b, err := parseObject(fields, classes)
			if err == nil && len(objects) == MaxBoxes {
				err = fmt.Errorf("the image is past the limit of %d boxes", MaxBoxes)
			}
			if err != nil {
				return nil, fmt.Errorf("%s:%d: %w", path, number, err)
			}
			objects = append(objects, b)
		}
	}
	return objects, nil
}

// parseObject takes a class with a centre and a size, or with the corners of a polygon.
func parseObject(fields []string, classes int) (object, error) {
	const slack = 0.05 // tools let a box stick out a little
	if len(fields) < 5 || len(fields)%2 == 0 {
		return object{}, fmt.Errorf("the line has %d values, but a label is a class, the x and y of a centre, a width and a height, with spaces between", len(fields))
	}
	values := make([]float64, len(fields))
	for i, field := range fields {
		v, err := strconv.ParseFloat(field, 64)
		switch values[i] = v; {
		case err != nil:
			return object{}, fmt.Errorf("%.40q is not a number, such as 3 or 0.25", field)
		case i == 0 && !scores.IsLabel(float32(v), classes):
			return object{}, fmt.Errorf("the class %.40s is not one of the %d, which count from 0", field, classes)
		case i > 0 && !(v >= -slack && v <= 1+slack) || len(fields) == 5 && i > 2 && v < 0:
			return object{}, fmt.Errorf("%.40s is not from 0 to 1, as a share of the image's width or height is", field)
		}
	}
	b, v := object{class: int(float32(values[0]))}, values[1:]
	if len(v) == 4 {
		b.edges = [4]float64{v[0] - v[2]/2, v[1] - v[3]/2, v[0] + v[2]/2, v[1] + v[3]/2}
		return b, nil
	}
	b.edges = [4]float64{math.Inf(1), math.Inf(1), math.Inf(-1), math.Inf(-1)}
	for i, x := range v {
		b.edges[i%2], b.edges[2+i%2] = min(b.edges[i%2], x), max(b.edges[2+i%2], x)
	}
	return b, nil
}

// dataset is what a data.yaml says.
type dataset struct {
	Path       string
	Train, Val paths
	Names      classNames
	Keypoints  []int `yaml:"kpt_shape"`
}

// paths is one, or a list.
type paths []string

func (p *paths) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode {
		*p = paths{n.Value}
		return nil
	}
	return n.Decode((*[]string)(p))
}

// classNames is a list, or a map from numbers. Those in a gap are their own names.
type classNames []string

func (c *classNames) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind != yaml.MappingNode {
		return n.Decode((*[]string)(c))
	}
	for pair := range slices.Chunk(n.Content, 2) {
		class, err := strconv.Atoi(pair[0].Value)
		if err != nil || class < 0 || class >= MaxClasses || pair[1].Kind != yaml.ScalarNode || class < len(*c) && (*c)[class] != strconv.Itoa(class) {
			return fmt.Errorf("line %d: each class needs a number of its own below %d, and a name, as in \"0: person\"", pair[0].Line, MaxClasses)
		}
		for len(*c) <= class {
			*c = append(*c, strconv.Itoa(len(*c)))
		}
		(*c)[class] = pair[1].Value
	}
	return nil
}

func openYAML(path string, o options) (Set, error) {
	text, err := o.readText(path, maxYAMLBytes)
	if err != nil {
		return nil, err
	}
	set, err := readDataset(filepath.Dir(path), text, o)
	return set, inFile(path, err)
}

func readDataset(folder, text string, o options) (Set, error) {
	var d dataset
	if err := yaml.Unmarshal([]byte(text), &d); err != nil {
		return nil, err
	}
	key, split := "train", d.Train
	if o.test {
		key, split = "val", d.Val
	}
	switch {
	case len(split) == 0:
		return nil, fmt.Errorf("it has no key %q; give that the folder of the images, as YOLO's data.yaml does", key)
	case d.Keypoints != nil:
		return nil, errors.New("it has kpt_shape, but keypoints are not read; give labels of boxes or polygons")
	}
	a := &annotations{names: d.Names}
	for _, entry := range split {
		// The path is often that of another machine, and Roboflow writes ../ before folders that lie beside the file.
		places := []string{below(below(folder, d.Path), entry), below(folder, entry), below(folder, strings.TrimPrefix(entry, "../"))}
		at := slices.IndexFunc(places, exists)
		if at < 0 {
			return nil, fmt.Errorf("its %s, %s, does not exist; give a path from the folder of this file", key, places[0])
		}
		found, err := listImages(places[at], o)
		if err != nil {
			return nil, err
		}
		a.images = append(a.images, found...)
	}
	if err := a.readYOLO(o); err != nil {
		return nil, err
	}
	return a.open(o)
}

// below takes a path from a folder, unless it is absolute. It may have been written on Windows.
func below(folder, path string) string {
	if path = filepath.FromSlash(strings.ReplaceAll(path, `\`, "/")); filepath.IsAbs(path) {
		folder = ""
	}
	for _, form := range []norm.Form{norm.NFC, norm.NFD} { // or on macOS, which decomposes accents
		if other := filepath.Join(folder, form.String(path)); !form.IsNormalString(path) && exists(other) {
			return other
		}
	}
	return filepath.Join(folder, path)
}

// listImages takes a folder, or a text file with an image on each line.
func listImages(path string, o options) (found []string, err error) {
	if isDir(path) {
		found, err = filesUnder(path, nil)
		return images.pick(found), err
	}
	text, err := o.readText(path, maxListBytes)
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			found = append(found, below(filepath.Dir(path), line))
		}
	}
	return found, err
}
