package data

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/preprocess"
)

const gzipMagic = "\x1f\x8b"

// idxTypes gives NumPy's code for the third byte of an IDX file.
var idxTypes = map[byte]string{0x08: "u1", 0x09: "i1", 0x0b: "i2", 0x0c: "i4", 0x0d: "f4", 0x0e: "f8"}

// idxName splits a name such as t10k-images-idx3-ubyte.gz into the split and the content.
var idxName = regexp.MustCompile(`(?i)^([^.].*?|)(images|labels)[-._]idx\d[-._]\w+(\.gz)?$`)

func (f file) isIDX() bool {
	return f.startsWith(gzipMagic) || f.startsWith("\x00\x00") && len(f.start) > 2 && idxTypes[f.start[2]] != ""
}

func readIDX(f file) (Array, error) {
	r, available := io.Reader(bufio.NewReader(f.reader())), f.size
	if f.startsWith(gzipMagic) {
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return Array{}, orTruncated(err)
		}
		r, available = unzipped, f.size*maxInflation
	}
	var start [4]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return Array{}, orTruncated(err)
	}
	if start[0] != 0 || start[1] != 0 || idxTypes[start[2]] == "" || start[3] == 0 {
		return Array{}, errors.New("it is not an IDX file; if it is an archive, unpack it")
	}
	sizes := make([]int32, start[3])
	if err := binary.Read(r, binary.BigEndian, sizes); err != nil {
		return Array{}, orTruncated(err)
	}
	s := storedArray{element: elementTypes[idxTypes[start[2]]], order: rawbytes.Big}
	for _, size := range sizes {
		s.shape = append(s.shape, int(size))
	}
	if err := s.check(available); err != nil {
		return Array{}, err
	}
	return s.read(r, "")
}

// idxFiles gives, by split, the files of a folder that hold "images" or "labels". Where a file is
// there both plain and gzipped, it gives the plain one.
func idxFiles(folder, content string) (map[string]string, error) {
	entries, err := os.ReadDir(folder)
	files := map[string]string{}
	for _, entry := range slices.Backward(entries) {
		if name := idxName.FindStringSubmatch(entry.Name()); name != nil && !entry.IsDir() && strings.EqualFold(name[2], content) {
			files[strings.ToLower(name[1])] = filepath.Join(folder, entry.Name())
		}
	}
	return files, err
}

// findIDX gives the file of images to read from a folder, or "" if it has none.
func findIDX(folder string, test bool) (string, error) {
	files, err := idxFiles(folder, "images")
	if err != nil || len(files) == 0 {
		return "", err
	}
	var found []string
	for split, path := range files {
		if isTest := strings.Contains(split, "t10k") || strings.Contains(split, "test"); isTest == test || len(files) == 1 {
			found = append(found, path)
		}
	}
	if len(found) != 1 {
		return "", errors.New("it holds several sets of IDX files; give the path of the images file that you mean")
	}
	return found[0], nil
}

// openIDX reads a file of images, and the file of labels beside it if there is one.
func openIDX(path string, o options) (Set, error) {
	x, err := withFile(path, readIDX)
	if err != nil {
		return nil, err
	}
	if x.Name = inputName; len(x.Shape) == 3 {
		x.Shape = slices.Insert(x.Shape, 1, 1)
	}
	targets, err := readIDXLabels(path, o)
	if err = cmp.Or(err, o.onRead(path)); err != nil {
		return nil, err
	}
	set, err := FromArrays([]Array{x}, targets)
	if err == nil && x.Uint8s != nil {
		set, err = newPixelSet(set.(*arraySet), o)
	}
	return set, inFile(path, err)
}

func readIDXLabels(imagesPath string, o options) ([]Array, error) {
	name := idxName.FindStringSubmatch(filepath.Base(imagesPath))
	if name == nil {
		return nil, nil
	}
	if !strings.EqualFold(name[2], "images") {
		return nil, fmt.Errorf("%s: it holds labels; give the file of images, or their folder", imagesPath)
	}
	files, err := idxFiles(filepath.Dir(imagesPath), "labels")
	path, found := files[strings.ToLower(name[1])]
	if err != nil || !found {
		return nil, err
	}
	y, err := withFile(path, readIDX)
	y.Name = targetName
	return []Array{y}, cmp.Or(err, o.onRead(path))
}

// pixelSet keeps its input as bytes, and reads them as pixels: divided by 255, or by its settings.
type pixelSet struct {
	*arraySet
	settings *preprocess.Settings
}

func newPixelSet(set *arraySet, o options) (Set, error) {
	s, input := &pixelSet{arraySet: set}, &set.fields[0]
	input.Integer = false
	grey := len(input.Shape) == 3 && input.Shape[0] == 1
	if o.settings == nil && (o.model == nil || !preprocess.Stored(o.model)) {
		if grey {
			input.Settings = preprocess.Settings{Channels: 1, Height: input.Shape[1], Width: input.Shape[2]}
		}
		return s, nil
	}
	if !grey {
		return nil, fmt.Errorf("the image settings need grey images, not samples of the shape %v", input.Shape)
	}
	settings, err := o.imageSettings()
	s.settings, input.Shape, input.Settings = &settings, settings.Shape(), settings
	return s, err
}

var levels = func() (levels [256]float32) {
	for i := range levels {
		levels[i] = float32(i) / 255
	}
	return levels
}()

func (s *pixelSet) Read(dst []float32, field int, indices []int) error {
	if field != 0 {
		return s.arraySet.Read(dst, field, indices)
	}
	x := &s.arrays[0]
	stored, size := graph.Elements(x.Shape[1:]), graph.Elements(s.fields[0].Shape)
	for i, index := range indices {
		sample, pixels := dst[i*size:][:size], x.Uint8s[index*stored:][:stored]
		if s.settings == nil {
			for j, p := range pixels {
				sample[j] = levels[p]
			}
			continue
		}
		height, width := x.Shape[2], x.Shape[3]
		if err := s.settings.Apply(sample, &image.Gray{Pix: pixels, Stride: width, Rect: image.Rect(0, 0, width, height)}); err != nil {
			return err
		}
	}
	return nil
}
