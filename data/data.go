// Package data brings samples to a model: from NumPy's files, IDX files, folders of images or sounds,
// tables, or memory.
//
// Open gives a Set, Match lines it up with the inputs and outputs of a model, and a Batch gathers
// samples from it into buffers that it reuses.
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

// ErrMisfit is the cause when data is evidently not what a model was made for, as when its images are normalized otherwise.
var ErrMisfit = errors.New("the data does not fit the model")

// Set is a numbered collection of samples. Implement it to stream data from elsewhere.
type Set interface {
	Len() int
	// Fields describes the parts of every sample. The caller does not change the result.
	Fields() []Field
	// Read writes one field of the given samples to dst, one after another. The indices are in
	// range, and dst has just the room needed. Several goroutines may read at once.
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
	// Boxes marks a target that has a row of BoxColumns for each object in an image, and rows of the class Frame after those.
	Boxes bool
	// Classes names the labels by index, if they have names.
	Classes []string
	// Axis is the one along which a batch has its samples. Match sets it, as for the state of a recurrent model.
	Axis int
	// Peak is the span from black to white of a target that is a picture, and otherwise 0.
	Peak float32
	// Settings, unless it is nil, made this input from an image, a sound or a table. A model that is calibrated or
	// trained on the set carries them from then on.
	Settings preprocess.FrontEnd
	// Overlap is how many of the next samples share values with each, as the windows of a recording may.
	Overlap int
}

// BatchShape gives the shape of so many samples.
func (f Field) BatchShape(samples int) []int {
	return slices.Insert(slices.Clone(f.Shape), f.Axis, samples)
}

// Batch holds samples of a set, with the batch axis where their fields have it and the values in Floats. Its zero value
// is ready for use.
type Batch struct {
	Inputs, Targets []Array
	// Boxes holds the target of that kind, which is not among Targets since it is no value of one output.
	Boxes Array
	// axis is that of the samples of the first input.
	axis int
}

// Len gives the number of samples.
func (b *Batch) Len() int {
	if len(b.Inputs) == 0 {
		return 0
	}
	return b.Inputs[0].Shape[b.axis]
}

// Gather fills b with the samples at indices. It reuses the buffers of b, and so overwrites them.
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

// Subset gives the samples of set at indices, in that order, without copying them.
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
