package data

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

// imageSet holds only paths and labels, and decodes the images that are asked for.
type imageSet struct {
	paths    []string
	labels   []float32
	settings preprocess.Settings
	fields   []Field
}

func (o options) imageSettings() (preprocess.Settings, error) {
	switch {
	case o.settings != nil:
		return *o.settings, o.settings.Validate()
	case o.model != nil:
		return preprocess.ForModel(o.model)
	default:
		return preprocess.Settings{}, errors.New("images need a size; open them with data.ForModel or data.Images")
	}
}

func newImageSet(paths []string, o options) (*imageSet, error) {
	settings, err := o.imageSettings()
	if err != nil {
		return nil, err
	}
	return &imageSet{paths: paths, settings: settings, fields: []Field{{Name: inputName, Shape: settings.Shape()}}}, nil
}

func (s *imageSet) Len() int        { return len(s.paths) }
func (s *imageSet) Fields() []Field { return s.fields }

func (s *imageSet) Read(dst []float32, field int, indices []int) error {
	if s.fields[field].Target {
		for i, index := range indices {
			dst[i] = s.labels[index]
		}
		return nil
	}
	size := graph.Elements(s.fields[field].Shape)
	return inParallel(len(indices), func(i int) error {
		path := s.paths[indices[i]]
		img, err := imagefile.Load(path)
		if err != nil {
			return err
		}
		return inFile(path, s.settings.Apply(dst[i*size:][:size], img))
	})
}

// inParallel gives the error of the first job that has one, however the jobs were scheduled.
func inParallel(jobs int, run func(job int) error) error {
	errs := make([]error, jobs)
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(jobs, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for job := int(next.Add(1)) - 1; job < jobs; job = int(next.Add(1)) - 1 {
				errs[job] = run(job)
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}

func openImageFolder(root string, o options) (Set, error) {
	loose, folders, err := list(root)
	if err != nil {
		return nil, err
	}
	var paths, classes []string
	var counts []int
	for _, folder := range folders {
		found, err := imagesUnder(folder, nil)
		if err != nil {
			return nil, err
		}
		if len(found) > 0 {
			// As rune conversion does, a model stores a byte that is not UTF-8 as U+FFFD.
			paths, classes, counts = append(paths, found...), append(classes, string([]rune(filepath.Base(folder)))), append(counts, len(found))
		}
	}
	switch {
	case len(paths)+len(loose) == 0:
		return nil, errors.New("the folder holds neither IDX files nor PNG or JPEG images")
	case len(paths) == 0:
		return newImageSet(loose, o)
	case len(loose) > len(paths):
		return nil, fmt.Errorf("%d images lie outside the folders %q, which hold only %d; put all images in a folder for their class, or none", len(loose), classes, len(paths))
	case slices.Contains(classes, "train") && slices.ContainsFunc(classes, isHeldOutName):
		return nil, fmt.Errorf("its folders %q look like splits, not classes; give one of them, such as %s", classes, filepath.Join(root, "train"))
	}
	s, err := newImageSet(paths, o)
	if err != nil {
		return nil, err
	}
	return s, s.label(classes, counts, o.model)
}

func isHeldOutName(name string) bool {
	return slices.Contains([]string{"test", "val", "valid", "validation"}, name)
}

// label numbers the classes as the model does, if it has names for them, and otherwise in order.
func (s *imageSet) label(classes []string, counts []int, model *graph.Graph) error {
	names := classes
	if model != nil {
		known, err := preprocess.Classes(model)
		if err != nil {
			return err
		}
		if known != nil {
			names = known
		}
	}
	labels := make(map[string]int, len(names))
	for label, name := range slices.Backward(names) {
		labels[name] = label
	}
	for i, class := range classes {
		label, found := labels[class]
		if !found {
			return fmt.Errorf("the folder %q is none of the model's %d classes, which begin with %q; rename it, or give the model other class names",
				class, len(names), names[:min(len(names), 10)])
		}
		s.labels = append(s.labels, slices.Repeat([]float32{float32(label)}, counts[i])...)
	}
	s.fields = append(s.fields, Field{Name: targetName, Target: true, Integer: true, Classes: names})
	return nil
}

// imagesUnder follows symbolic links, except those that lead back to a folder above.
func imagesUnder(folder string, above []fs.FileInfo) ([]string, error) {
	info, err := os.Stat(folder)
	if err != nil || slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }) {
		return nil, err
	}
	images, folders, err := list(folder)
	if err != nil {
		return nil, err
	}
	for _, inner := range folders {
		more, err := imagesUnder(inner, append(above, info))
		if err != nil {
			return nil, err
		}
		images = append(images, more...)
	}
	return images, nil
}

// list gives the images and the folders in a folder, sorted by name, without what is hidden.
func list(folder string) (images, folders []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		name, mode := entry.Name(), entry.Type()
		if strings.HasPrefix(name, ".") || name == "__MACOSX" {
			continue
		}
		path := filepath.Join(folder, name)
		isImage := slices.Contains([]string{".png", ".jpg", ".jpeg"}, strings.ToLower(filepath.Ext(name)))
		if mode&fs.ModeSymlink != 0 {
			if info, err := os.Stat(path); err == nil {
				mode = info.Mode()
			} else if isImage {
				return nil, nil, err
			}
		}
		if mode.IsDir() {
			folders = append(folders, path)
		} else if mode.IsRegular() && isImage {
			images = append(images, path)
		}
	}
	return images, folders, err
}
