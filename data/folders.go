package data

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

// tree is what a folder holds: files of its own, and folders with all the files below each.
type tree struct {
	root    string
	loose   []string
	folders []subfolder
}

type subfolder struct {
	path, name string
	files      []string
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
		// As rune conversion does, a model stores a byte that is not UTF-8 as U+FFFD. macOS decomposes accents.
		t.folders = append(t.folders, subfolder{path, norm.NFC.String(string([]rune(filepath.Base(path)))), files})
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

// Files lists the image or audio files under a folder, as [Open] finds them, and reports the number of other files to [Notes].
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

var errNoSamples = errors.New("the folder holds no IDX files, no WAV sounds, and no images in " + imagefile.Formats)

func openTree(root string, o options) (Set, error) {
	t, err := readTree(root)
	if err != nil {
		return nil, err
	}
	if t.isWrapper(o) {
		o.note("%s holds only the folder %q, which is used", root, t.folders[0].name)
		return openTree(t.folders[0].path, o)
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

// isWrapper reports whether the folders of the set lie inside one more, as when an archive is unpacked into a folder of its name.
func (t *tree) isWrapper(o options) bool {
	m := t.medium(o)
	if len(t.folders) != 1 || len(m.pick(t.loose)) > 0 {
		return false
	}
	known, _ := o.knownClasses() // whoever needs them reports an error
	_, isClass := numberingOf(known).find(t.folders[0].name)
	loose, inner, _ := list(t.folders[0].path) // it has been read before
	return !isClass && len(inner) > 1 && len(m.pick(loose)) == 0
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
			o.note("%s: skipping %d of %d files that are not samples, such as %q", t.root, len(others), count, others[:min(len(others), 3)])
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
	case amongNames(classes, trainingSplits) >= 0 && amongNames(classes, heldOutSplits) >= 0:
		return nil, fmt.Errorf("its folders %q look like splits, not classes; give one of them, such as %s", classes, filepath.Join(t.root, classes[amongNames(classes, trainingSplits)]))
	}
	s, err := newFileSet(paths, m, o)
	if err != nil {
		return nil, err
	}
	names, err := o.knownClasses()
	if names == nil {
		names = t.classNames(classes, counts, o.outputShape(s.fields[0].Shape), o)
	}
	return s, cmp.Or(err, s.label(classes, counts, names))
}

// amongNames gives the place of the first name that is one of some words, or −1.
func amongNames(names, words []string) int {
	return slices.IndexFunc(names, func(name string) bool { return slices.Contains(words, strings.ToLower(name)) })
}

// classNames gives those of a model that has none, from the folders that hold so many samples. They are in the order of their
// names, as torchvision has them. With fewer than the model has outputs, that order would shift the labels.
func (t *tree) classNames(folders []string, counts []int, output []int, o options) []string {
	outputs, samples := 2, map[string]int{}
	if !scores.Alone(output) {
		outputs = output[1]
	}
	for i, name := range folders {
		samples[name] += counts[i]
	}
	names := o.classesAmong(samples, outputs)
	if output == nil || o.ownClasses || len(names) >= outputs {
		return names
	}
	all := slices.Clone(names)
	for _, f := range t.folders {
		if len(f.files) == 0 {
			all = append(all, f.name)
		}
	}
	if slices.Sort(all); len(all) == outputs {
		return all
	}
	numbers := scores.Numbers(outputs)
	labels := numberingOf(numbers)
	if !slices.ContainsFunc(names, func(name string) bool { _, found := labels.find(name); return !found }) {
		return numbers
	}
	return names
}

// label numbers the samples, of which each folder has so many, by the place of its name among those of the classes.
func (s *fileSet) label(classes []string, counts []int, names []string) error {
	labels, rest := numberingOf(names), s.samples
	for i, class := range classes {
		label, found := labels.find(class)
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

// systemNames are those of the folders that archivers, file servers and operating systems leave among people's files.
var systemNames = []string{
	"__macosx", "__pycache__", "@eadir", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "$recycle.bin", "system volume information", "lost+found",
}

// list gives the files and the folders in a folder, sorted by name, without what is hidden. A link that leads nowhere is a broken file.
func list(folder string) (files, folders []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		name, mode := entry.Name(), entry.Type()
		if strings.HasPrefix(name, ".") || slices.Contains(systemNames, strings.ToLower(name)) {
			continue
		}
		path := filepath.Join(folder, name)
		if mode&(fs.ModeSymlink|fs.ModeIrregular) != 0 { // the second is a junction on Windows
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
