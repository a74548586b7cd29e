package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/eval/misfit"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/internal/cores"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/internal/progress"
	"github.com/qatkit/qatkit/prepare/ranges"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/imagefile"
	"github.com/qatkit/qatkit/preprocess/soundfile"
)

// runInput is what --input holds.
type runInput struct {
	path  string
	count int
	read  func(i int) (sample, error)
	// many is set for a folder or a table, and arrays for a file of them or a model that gives no labels.
	many, arrays, skipBroken bool
	// files lists the images or sounds.
	files []string
}

// sample is a batch of one, unless it came as arrays. It has a file, or the number of its last row in a table. An image has a size.
type sample struct {
	inputs map[string]infer.Tensor
	file   string
	row    int
	image  image.Image
	size   image.Point
}

func (f *sourceFlags) openInput(c *call, path string, g *graph.Graph, m *infer.Model) (*runInput, error) {
	in, files, start := &runInput{path: path, count: 1}, []string{path}, startOf(path, magicBytes)
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	if err := c.requires("an image; other inputs are not preprocessed with it", isFolder(path) || imagefile.Recognize(start), c.givenIn(imageGroup)...); err != nil {
		return nil, err
	}
	switch {
	case isFolder(path):
		var err error
		if files, err = data.Files(path, data.ForModel(g), data.Notes(c.log), data.OnRead(c.willRead)); err != nil {
			return nil, err
		}
		in.count, in.many, in.skipBroken = len(files), true, f.samples.skipBroken
	case takesText(g) && !isNumPy(start):
		return in, in.openTexts(c, g)
	case !imagefile.Recognize(start) && !soundfile.Recognize(start):
		return in, f.openOther(c, g, m, in, start)
	}
	in.files, in.read = files, func(i int) (sample, error) { return readFile(m, files[i]) }
	return in, nil
}

// magicBytes tell the format of a file.
const magicBytes = 12

// startOf leaves a file that cannot be read for the reader of arrays to report.
func startOf(path string, count int) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	start, _ := io.ReadAll(io.LimitReader(file, int64(count)))
	return start
}

func isNumPy(start []byte) bool {
	return bytes.HasPrefix(start, []byte("PK\x03")) || bytes.HasPrefix(start, []byte("\x93NUMPY"))
}

// openOther reads a table if the model takes one and the file is text, and otherwise arrays.
func (f *sourceFlags) openOther(c *call, g *graph.Graph, m *infer.Model, in *runInput, start []byte) error {
	var t *preprocess.Table
	if !isNumPy(start) {
		err := f.samples.table.apply(c, g, in.path)
		if err == nil {
			t, err = preprocess.TableOf(g)
		}
		if err != nil {
			return err
		}
	}
	if t == nil && !isNumPy(start) && start != nil {
		return fmt.Errorf("%s: it is not an NPZ, NPY or WAV file (not RF64), nor an image in %s; "+
			"convert it to one of those, or give --columns for a table or --tokenizer for text", in.path, imagefile.Formats)
	}
	if t == nil {
		inputs, err := readArrays(c, g, m, in.path)
		in.arrays, in.read = true, func(int) (sample, error) { return sample{inputs: inputs, file: in.path}, nil }
		return cmp.Or(err, c.requires("an image, audio or a table; for arrays the raw outputs are printed", false, "top"))
	}
	t.Label = "" // the cells that are to be predicted may hold anything
	if err := t.Store(g); err != nil {
		return about(c.models[0], err)
	}
	set, err := data.Open(in.path, data.ForModel(g))
	if err != nil {
		return err
	}
	var batch data.Batch
	in.count, in.many, in.read = set.Len(), true, func(i int) (sample, error) {
		if err := batch.Gather(set, []int{i}); err != nil {
			return sample{}, err
		}
		x, err := eval.Encode(enginePort(m.Inputs()[0]), batch.Inputs[0])
		return sample{inputs: only(m, infer.Tensor(x)), row: i*cmp.Or(t.Step, t.Window, 1) + max(t.Window, 1)}, err
	}
	return nil
}

func enginePort(p infer.Port) engine.Port {
	return engine.Port{Name: p.Name, Shape: p.Shape, Type: cmp.Or(p.Whole, p.Type), Codes: p.Codes}
}

func only(m *infer.Model, x infer.Tensor) map[string]infer.Tensor {
	return map[string]infer.Tensor{m.Inputs()[0].Name: x}
}

func readFile(m *infer.Model, path string) (sample, error) {
	if soundfile.Recognize(startOf(path, magicBytes)) || strings.EqualFold(filepath.Ext(path), ".wav") {
		sound, rate, err := soundfile.Load(path)
		if err != nil {
			return sample{}, err
		}
		x, err := m.PreprocessSound(sound, rate)
		return sample{inputs: only(m, x), file: path}, about(path, err)
	}
	img, err := imagefile.Load(path)
	if err != nil {
		return sample{}, err
	}
	x, err := m.Preprocess(img)
	return sample{inputs: only(m, x), file: path, image: img, size: img.Bounds().Size()}, about(path, err)
}

// readArrays finds each input by its name. A model's only input may also be x, or the only array.
func readArrays(c *call, g *graph.Graph, m *infer.Model, path string) (map[string]infer.Tensor, error) {
	arrays, err := data.ReadInputs(path, g, data.TestSplit(), data.Notes(c.log))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, a := range arrays {
		names = append(names, a.Name)
	}
	inputs := map[string]infer.Tensor{}
	for _, a := range arrays { // for the model to check those that it was imported for
		if err := memory.Check("an input", 4*int64(len(a.Uint8s)+len(a.Int8s)+len(a.Int64s))); err != nil {
			return nil, err
		}
		inputs[a.Name] = infer.Tensor{Shape: a.Shape, Floats: a.AsFloats()}
	}
	for _, port := range m.Inputs() {
		i := slices.Index(names, port.Name)
		if i < 0 && len(m.Inputs()) == 1 {
			if i = slices.Index(names, "x"); len(names) == 1 {
				i = 0
			}
		}
		if i < 0 {
			return nil, fmt.Errorf("%s holds %q, but nothing for the input %q; name an array after each input", path, names, port.Name)
		}
		x, err := eval.Encode(enginePort(port), arrays[i])
		if err != nil {
			return nil, about(path, err)
		}
		inputs[port.Name] = infer.Tensor(x)
	}
	return inputs, nil
}

// checkRanges holds some samples against the range that the model carries. One file that the model's own settings
// prepare is like a request to a service, where an outlier just saturates.
func (in *runInput) checkRanges(c *call, g *graph.Graph) error {
	const probed = 32
	if known, err := ranges.Of(g); known == nil || !in.many && !in.arrays && c.givenIn(imageGroup) == nil {
		return about(c.models[0], err)
	}
	meter := ranges.NewMeter(g)
	for _, i := range eval.Spread(probed, in.count) {
		s, _ := in.read(i) // each will speak of a broken one
		for name, x := range s.inputs {
			meter.Add(name, x.Shape, x.Floats)
		}
	}
	return about(c.models[0]+" on "+in.path, misfit.Error(meter.Check(g)))
}

// readAhead gives read for indices in order. It decodes the next files meanwhile, which takes longer than most models.
func (in *runInput) readAhead() func(i int) (sample, error) {
	if len(in.files) < 2 {
		return in.read
	}
	var pending []func() (sample, error)
	return func(i int) (sample, error) {
		for j := i + len(pending); j < min(i+2*cores.Count(), in.count); j++ {
			read := sync.OnceValues(func() (sample, error) { return in.read(j) })
			pending = append(pending, read)
			go read() //nolint:errcheck // the second call gets the error
		}
		first := pending[0]
		pending[0], pending = nil, pending[1:]
		return first()
	}
}

// each calls use for every sample that can be read.
func (in *runInput) each(c *call, use func(sample) error) error {
	bar, used := progress.New(c.log, "run", in.count), 0
	defer bar.Close()
	next := in.readAhead()
	for i := range in.count {
		s, err := next(i)
		switch {
		case c.ctx.Err() != nil:
			return c.ctx.Err()
		case err != nil && in.skipBroken:
			bar.Printf("skipped %v", err)
			continue
		case err != nil && in.many:
			return fmt.Errorf("%w; fix or remove the file, or leave it out with --skip-broken", err)
		case err != nil:
			return err
		}
		if err := use(s); err != nil {
			return about(c.models[0]+" on "+cmp.Or(s.file, in.path), err)
		}
		used++
		bar.Set(i+1, "")
	}
	if used == 0 {
		return about(in.path, errors.New("none of its files can be read"))
	}
	return nil
}
