package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
)

// Option changes how Open reads a set.
type Option func(*options)

type options struct {
	model    *graph.Graph
	settings *preprocess.Settings
	test     bool
	notes    io.Writer
	// skipping is the context of SkipBroken.
	skipping context.Context
	ignored  *int
	// ownClasses has the data keep its classes, whichever the model has.
	ownClasses bool
	onRead     func(path string) error
}

func newOptions(opts []Option) options {
	o := options{notes: io.Discard, onRead: func(string) error { return nil }}
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

func (o options) note(format string, args ...any) { _, _ = fmt.Fprintf(o.notes, format+"\n", args...) }

// ForModel has Open prepare images, sounds and tables by the settings of g, number classes by its class names, and
// Match the set to it.
func ForModel(g *graph.Graph) Option { return func(o *options) { o.model = g } }

// Images has Open prepare images by s, in place of the model's settings.
func Images(s preprocess.Settings) Option { return func(o *options) { o.settings = &s } }

// TestSplit picks the test files from IDX files or an NPZ file for both training and testing, and the validation images of a detector's data.
func TestSplit() Option { return func(o *options) { o.test = true } }

// Notes has Open say which files and columns it passes over, and show the progress of SkipBroken.
func Notes(w io.Writer) Option { return func(o *options) { o.notes = cmp.Or(w, io.Discard) } }

// SkipBroken has Open read every file of a folder once, and leave out the samples that cannot be read or lack their pair.
func SkipBroken(ctx context.Context) Option { return func(o *options) { o.skipping = ctx } }

// IgnoreLabel has Open give a set that is Ignoring a label.
func IgnoreLabel(label int) Option { return func(o *options) { o.ignored = &label } }

// OnRead has Open and Files tell of each file that they find in a folder or beside another, and end with an error from that.
func OnRead(tell func(path string) error) Option { return func(o *options) { o.onRead = tell } }

// Open reads a set, which it tells by content: an NPZ or NPY file; a folder of IDX files, or the images file of one; a folder of
// images or sounds, with a folder for each class if they have labels; a pair of folders such as images and masks; one image or
// sound; a CSV file; lines of text, for a model with a tokenizer; or images with boxes, as YOLO or COCO have them.
// Images and sounds are decoded only when they are read; all else is loaded at once.
func Open(path string, opts ...Option) (Set, error) {
	o := newOptions(opts)
	set, err := open(path, o)
	if err != nil {
		return nil, err
	}
	if o.ignored != nil {
		set = Ignoring(set, *o.ignored)
	}
	if o.model == nil {
		return set, nil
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
	switch extension(path) {
	case ".yaml", ".yml":
		return openYAML(path, o)
	case ".json":
		return openCOCO(path, o)
	}
	kind, err := withFile(path, func(f file) (file, error) { return f, nil })
	switch {
	case err != nil:
		return nil, err
	case kind.isNumPy():
		return withFile(path, func(f file) (Set, error) { return openNumPy(f, o) })
	case o.model != nil && o.model.Meta[preprocess.TextKey] != "":
		return openText(path, o)
	case kind.isIDX():
		return openIDX(path, o)
	}
	for _, m := range []*medium{images, sounds} {
		if m.recognize([]byte(kind.start)) {
			set, err := newFileSet([]string{path}, m, o)
			return set, inFile(path, err)
		}
	}
	return openTable(path, o)
}

func openFolder(path string, o options) (Set, error) {
	if o.model != nil && detect.LayoutIn(o.model.Meta) != "" {
		return openDetectorFolder(path, o)
	}
	idx, err := findIDX(path, o.test)
	if err != nil {
		return nil, inFile(path, err)
	}
	if idx != "" {
		return openIDX(idx, o)
	}
	set, err := openTree(path, o)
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
	start := make([]byte, 12)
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
