package data

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// tree is what a folder holds: files of its own, and folders with all the files below each.
type tree struct {
	root    string
	loose   []string
	folders []subfolder
}

type subfolder struct {
	name  string
	files []string
}

func readTree(root string) (*tree, error) {
	loose, folders, err := list(root)
	if err != nil {
		return nil, err
	}
	t := &tree{root: root, loose: loose}
	for _, path := range folders {
		files, err := filesUnder(path, nil)
		if err != nil {
			return nil, err
		}
		// As rune conversion does, a model stores a byte that is not UTF-8 as U+FFFD.
		t.folders = append(t.folders, subfolder{string([]rune(filepath.Base(path))), files})
	}
	return t, nil
}

func (t *tree) files() []string {
	all := slices.Clone(t.loose)
	for _, f := range t.folders {
		all = append(all, f.files...)
	}
	return all
}

// medium gives the one that the model has settings for, or else the one with the most files.
func (t *tree) medium(o options) *medium {
	all := t.files()
	if _, _, err := o.soundInput(); len(sounds.pick(all)) > 0 && (err == nil || len(sounds.pick(all)) > len(images.pick(all))) {
		return sounds
	}
	return images
}

// Files lists the images or the sounds in a folder and below it, as Open finds them, and counts the other files to Notes.
func Files(path string, opts ...Option) ([]string, error) {
	o := newOptions(opts)
	t, err := readTree(path)
	if err != nil {
		return nil, err
	}
	files := t.medium(o).pick(t.files())
	if len(files) == 0 {
		return nil, inFile(path, errNoSamples)
	}
	return files, t.report(o, files)
}

var errNoSamples = errors.New("the folder holds no IDX files, no images (PNG, JPEG, BMP, WebP or TIFF) and no WAV sounds")

func openTree(root string, o options) (Set, error) {
	t, err := readTree(root)
	if err != nil {
		return nil, err
	}
	s, err := t.openPairs(o)
	if s == nil && err == nil {
		s, err = t.openClasses(o)
	}
	if err != nil {
		return nil, err
	}
	var used []string
	for _, sample := range s.samples {
		used = append(used, sample.input, sample.target)
	}
	if err = t.report(o, used); err == nil && o.skipping != nil {
		err = s.dropBroken(o)
	}
	return s, err
}

// report tells of the files that are used, and counts the others.
func (t *tree) report(o options, used []string) error {
	taken := make(map[string]bool, len(used))
	for _, path := range used {
		if taken[path] = true; path == "" {
			continue
		}
		if err := o.onRead(path); err != nil {
			return err
		}
	}
	all := t.files()
	if count := len(all); count > 0 {
		if others := slices.DeleteFunc(all, func(path string) bool { return taken[path] }); len(others) > 0 {
			o.note("%s: %d of %d files are no samples, and are passed over, such as %q", t.root, len(others), count, others[:min(len(others), 3)])
		}
	}
	return nil
}

func (t *tree) openClasses(o options) (*fileSet, error) {
	m := t.medium(o)
	var paths, classes []string
	var counts []int
	for _, f := range t.folders {
		found := m.pick(f.files)
		foreign := slices.IndexFunc(f.files, func(path string) bool { return slices.Contains(m.foreign, extension(path)) })
		if len(found) > 0 {
			paths, classes, counts = append(paths, found...), append(classes, f.name), append(counts, len(found))
		} else if foreign >= 0 { // to skip it would shift the labels of the later ones
			return nil, fmt.Errorf("the folder %q holds %s only in a format that is not read, such as %s; convert them to one of %v", f.name, m.plural, f.files[foreign], m.extensions)
		}
	}
	switch loose := m.pick(t.loose); {
	case len(paths)+len(loose) == 0:
		return nil, errNoSamples
	case len(paths) == 0:
		return newFileSet(loose, m, o)
	case len(loose) > len(paths):
		return nil, fmt.Errorf("%d %s lie outside the folders %q, which hold only %d; put all %[2]s in a folder for their class, or none", len(loose), m.plural, classes, len(paths))
	case slices.Contains(classes, "train") && slices.ContainsFunc(classes, isHeldOutName):
		return nil, fmt.Errorf("its folders %q look like splits, not classes; give one of them, such as %s", classes, filepath.Join(t.root, "train"))
	}
	s, err := newFileSet(paths, m, o)
	if err != nil {
		return nil, err
	}
	return s, s.label(classes, counts, o)
}

func isHeldOutName(name string) bool {
	return slices.Contains([]string{"test", "val", "valid", "validation"}, name)
}

// label numbers the classes as the model does, if it has names for them, and otherwise in order.
func (s *fileSet) label(classes []string, counts []int, o options) error {
	names, err := o.knownClasses()
	if err != nil {
		return err
	}
	if names == nil {
		names = classes
	}
	labels, rest := numberingOf(names), s.samples
	for i, class := range classes {
		label, found := labels[class]
		if !found {
			return noSuchClass(fmt.Sprintf("the folder %q", class), names)
		}
		for j := range counts[i] {
			rest[j].label = float32(label)
		}
		rest = rest[counts[i]:]
	}
	s.fields = append(s.fields, Field{Name: targetName, Target: true, Integer: true, Classes: names})
	return nil
}

// filesUnder follows symbolic links, except those that lead back to a folder above.
func filesUnder(folder string, above []fs.FileInfo) ([]string, error) {
	info, err := os.Stat(folder)
	if err != nil || slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }) {
		return nil, err
	}
	files, folders, err := list(folder)
	if err != nil {
		return nil, err
	}
	for _, inner := range folders {
		more, err := filesUnder(inner, append(above, info))
		if err != nil {
			return nil, err
		}
		files = append(files, more...)
	}
	return files, nil
}

// list gives the files and the folders in a folder, sorted by name, without what is hidden. A link that leads nowhere is a broken file.
func list(folder string) (files, folders []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		name, mode := entry.Name(), entry.Type()
		if strings.HasPrefix(name, ".") || name == "__MACOSX" {
			continue
		}
		path := filepath.Join(folder, name)
		if mode&fs.ModeSymlink != 0 {
			mode = 0
			if info, err := os.Stat(path); err == nil {
				mode = info.Mode()
			}
		}
		if mode.IsDir() {
			folders = append(folders, path)
		} else if mode.IsRegular() {
			files = append(files, path)
		}
	}
	return files, folders, err
}
