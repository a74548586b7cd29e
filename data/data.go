// Package data loads datasets: NumPy files, IDX files, folders of images or audio, CSV tables, text, detection labels, or arrays
// in memory.
//
// [Open] returns a [Set], [Match] lines it up with the inputs and outputs of a model, and a [Batch] gathers samples from it into
// buffers that it reuses.
package data

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/preprocess"
)

// The names of an input and a target that are not named after the model's.
const (
	inputName  = "x"
	targetName = "y"
)

// ErrMisfit is wrapped by errors about data that clearly does not match the model, such as images with the wrong normalization.
// The message names the likely cause.
var ErrMisfit = errors.New("the data does not fit the model")

// Set is an indexed dataset, like PyTorch's map-style Dataset. Implement it to stream data from elsewhere.
type Set interface {
	Len() int
	// Fields describes the inputs and targets of every sample. The caller must not modify the result.
	Fields() []Field
	// Read writes one field of the given samples to dst, one after another. The indices are in range, and dst has exactly the length
	// needed. It must be safe for concurrent use.
	Read(dst []float32, field int, indices []int) error
}

// Field is an input or a target.
type Field struct {
	Name string
	// Shape is that of one sample, without the batch axis; a class label has none.
	Shape  []int
	Target bool
	// Integer says that the values are whole numbers, as class labels are.
	Integer bool
	// Boxes marks a detection target: one row of BoxColumns values per object, padded with rows of the class Frame.
	Boxes bool
	// Classes names the labels by index, if they have names.
	Classes []string
	// Axis is the batch axis. Match sets it; it is not 0 for the state of some recurrent models.
	Axis int
	// Peak is the range from black to white of an image target, as PSNR needs it, and otherwise 0.
	Peak float32
	// Settings, if not nil, is the preprocessing that made this input from an image, audio or a table. Calibration and training save
	// it in the model, replacing any that the model had.
	Settings preprocess.FrontEnd
	// Overlap is the number of following samples that share values with each sample, as sliding windows do.
	Overlap int
}

// BatchShape returns the shape of a batch of the given size.
func (f Field) BatchShape(samples int) []int {
	return slices.Insert(slices.Clone(f.Shape), f.Axis, samples)
}

// Batch holds samples of a dataset as Floats, with the batch axis at each field's Axis. The zero value is ready for use.
type Batch struct {
	Inputs, Targets []Array
	// Boxes holds the detection target. It is not among Targets, since it matches no single output.
	Boxes Array
	// axis is that of the samples of the first input.
	axis int
}

// Len returns the number of samples.
func (b *Batch) Len() int {
	if len(b.Inputs) == 0 {
		return 0
	}
	return b.Inputs[0].Shape[b.axis]
}

// Gather fills b with the samples at indices, overwriting and reusing its buffers. Image and audio files are decoded here, on all
// cores, and a broken file is an error that names it.
func (b *Batch) Gather(set Set, indices []int) error {
	if err := checkIndices(set, indices); err != nil {
		return err
	}
	b.Inputs, b.Targets = b.Inputs[:0], b.Targets[:0]
	if !HasBoxes(set) {
		b.Boxes = Array{}
	}
	for i, f := range set.Fields() {
		list := &b.Inputs
		if f.Target {
			list = &b.Targets
		}
		a := &b.Boxes
		if !f.Boxes {
			*list = slices.Grow(*list, 1)[:len(*list)+1]
			a = &(*list)[len(*list)-1]
		}
		a.Name, a.Integer, a.Shape = f.Name, f.Integer, append(append(a.Shape[:0], len(indices)), f.Shape...)
		if err := graph.CheckShape(a.Shape); err != nil {
			return fmt.Errorf("a batch of %q: %w", f.Name, err)
		}
		if err := memory.Resize("a batch", &a.Floats, graph.Elements(a.Shape)); err != nil {
			return err
		}
		if err := set.Read(a.Floats, i, indices); err != nil {
			return err
		}
		if len(b.Inputs) == 1 && !f.Target {
			b.axis = f.Axis
		}
		if f.Axis > 0 {
			a.moveAxis(0, f.Axis)
		}
	}
	return nil
}

func checkIndices(set Set, indices []int) error {
	if len(indices) == 0 {
		return errors.New("no sample was asked for")
	}
	for _, i := range []int{slices.Min(indices), slices.Max(indices)} {
		if i < 0 || i >= set.Len() {
			return fmt.Errorf("there is no sample %d in a set of %d", i, set.Len())
		}
	}
	return nil
}

// Subset returns the samples of set at indices, in that order, without copying them.
func Subset(set Set, indices []int) (Set, error) {
	if err := checkIndices(set, indices); err != nil {
		return nil, err
	}
	return &subset{set, slices.Clone(indices)}, nil
}

type subset struct {
	Set
	indices []int
}

func (s *subset) Len() int { return len(s.indices) }

func (s *subset) Read(dst []float32, field int, indices []int) error {
	buffer := indexBuffers.Get().(*[]int)
	defer indexBuffers.Put(buffer)
	*buffer = (*buffer)[:0]
	for _, i := range indices {
		*buffer = append(*buffer, s.indices[i])
	}
	return s.Set.Read(dst, field, *buffer)
}

// indexBuffers keeps a warm Read from allocating.
var indexBuffers = sync.Pool{New: func() any { return new([]int) }}
