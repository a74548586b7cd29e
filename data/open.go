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

// ForModel makes Open use the preprocessing settings and class names of g, and [Match] the dataset to it.
//
// Class names match regardless of letter case, spacing and Unicode form, so a validation folder may lack a class. Two spellings
// stay separate classes if the model names both or has an output for each, or if they are single letters.
func ForModel(g *graph.Graph) Option { return func(o *options) { o.model = g } }

// Images makes Open preprocess images with s instead of the model's settings.
func Images(s preprocess.Settings) Option { return func(o *options) { o.settings = &s } }

// TestSplit selects the held-out split of data that has several: the t10k or test files of an IDX folder, arrays such as x_test in
// an NPZ file, or the val images of detection data.
func TestSplit() Option { return func(o *options) { o.test = true } }

// Notes makes Open report to w which files and columns it skips, and the progress of [SkipBroken]. Hidden files and system folders
// such as __MACOSX are skipped silently.
func Notes(w io.Writer) Option { return func(o *options) { o.notes = cmp.Or(w, io.Discard) } }

// SkipBroken makes Open read every file of a folder once, and drop the samples that are unreadable or lack their target.
func SkipBroken(ctx context.Context) Option { return func(o *options) { o.skipping = ctx } }

// IgnoreLabel makes Open apply [Ignoring] to the dataset.
func IgnoreLabel(label int) Option { return func(o *options) { o.ignored = &label } }

// OnRead makes Open and Files call tell for each file that they find in a folder or beside another file. An error from tell stops
// them.
func OnRead(tell func(path string) error) Option { return func(o *options) { o.onRead = tell } }

// Open loads a dataset. It detects the format from the content, or for YAML and JSON from the extension:
//
//   - An NPZ or NPY file. Values become float32, unscaled. Common names such as images, labels, arr_0 and arr_1 stand
//     for x and y, and arrays that the model does not use are not read.
//   - A folder of IDX files named as MNIST's are, plain or gzipped, or the images file of one split. Bytes are divided
//     by 255, or preprocessed as images if the model has image settings.
//   - A folder of images or WAV files, with a subfolder per class if they have labels. Classes are numbered in sorted
//     order, as by torchvision's ImageFolder. Symbolic links are followed.
//   - Paired folders such as images and masks, whose files are matched by name.
//   - One image or WAV file.
//   - A CSV file, for a model with a preprocess.Table.
//   - Lines of text, for a model with a tokenizer.
//   - Images with boxes, in YOLO or COCO format.
//
// Targets are optional. Images and audio are decoded when they are read; everything else is loaded at once.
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
