package data

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

// Option changes how Open reads a set.
type Option func(*options)

type options struct {
	model    *graph.Graph
	settings *preprocess.Settings
	test     bool
}

// ForModel has Open prepare images by the settings of g, number classes by its class names, and
// Match the set to it.
func ForModel(g *graph.Graph) Option { return func(o *options) { o.model = g } }

// Images has Open prepare images by s, in place of the model's settings.
func Images(s preprocess.Settings) Option { return func(o *options) { o.settings = &s } }

// TestSplit picks the test files from a folder that holds IDX files for both training and testing.
func TestSplit() Option { return func(o *options) { o.test = true } }

// Open reads a set, which it tells by content: an NPZ or NPY file; a folder of IDX files, or the
// images file of one; a folder of images, with a folder for each class if they have labels; or one
// image. Images in PNG and JPEG are decoded only when they are read; all else is loaded at once.
func Open(path string, opts ...Option) (Set, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	set, err := open(path, o)
	if err != nil || o.model == nil {
		return set, err
	}
	set, err = Match(set, o.model)
	return set, inFile(path, err)
}

func open(path string, o options) (Set, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return openFolder(path, o)
	}
	kind, err := withFile(path, func(f file) (file, error) { return f, nil })
	switch {
	case err != nil:
		return nil, err
	case kind.isNumPy():
		return withFile(path, func(f file) (Set, error) { return openNumPy(f, o) })
	case imagefile.Recognize([]byte(kind.start)):
		set, err := newImageSet([]string{path}, o)
		return set, inFile(path, err)
	case kind.isIDX():
		return openIDX(path, o)
	default:
		return nil, fmt.Errorf("%s: it is not an NPZ, NPY, IDX, PNG or JPEG file", path)
	}
}

func openFolder(path string, o options) (Set, error) {
	images, err := findIDX(path, o.test)
	if err != nil {
		return nil, inFile(path, err)
	}
	if images != "" {
		return openIDX(images, o)
	}
	set, err := openImageFolder(path, o)
	return set, inFile(path, err)
}

func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}

// file is an open file, with the bytes by which its format is told.
type file struct {
	io.ReaderAt
	size  int64
	start string
}

func newFile(r io.ReaderAt, size int64) (file, error) {
	start := make([]byte, 8)
	n, err := r.ReadAt(start, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return file{r, size, string(start[:n])}, err
}

func (f file) startsWith(magic string) bool { return strings.HasPrefix(f.start, magic) }
func (f file) reader() io.Reader            { return io.NewSectionReader(f, 0, f.size) }

// withFile puts the path in front of any error of use.
func withFile[T any](path string, use func(file) (T, error)) (result T, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return result, err
	}
	if !info.Mode().IsRegular() {
		return result, fmt.Errorf("%s: it is a folder, a pipe or a device; give a file", path)
	}
	r, err := os.Open(path)
	if err != nil {
		return result, err
	}
	defer func() { _ = r.Close() }()
	f, err := newFile(r, info.Size())
	if err == nil {
		result, err = use(f)
	}
	return result, inFile(path, err)
}
