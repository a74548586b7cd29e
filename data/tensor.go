package data

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/graph"
)

// FromTensors returns the dataset of the inputs x and the targets y, which may be nil. Integer targets are class labels. For more
// inputs or targets, use [FromTensor] and [FromArrays].
func FromTensors(x, y *tensor.Dense) (Set, error) {
	input, err := FromTensor(inputName, x)
	if err != nil {
		return nil, err
	}
	if y == nil {
		return FromArrays([]Array{input}, nil)
	}
	target, err := FromTensor(targetName, y)
	if err != nil {
		return nil, err
	}
	return FromArrays([]Array{input}, []Array{target})
}

// FromTensor returns t as an array. A tensor of float32 or of bytes shares its memory with the array,
// unless it is transposed, column-major or a slice with gaps.
func FromTensor(name string, t *tensor.Dense) (Array, error) {
	a, err := fromTensor(t)
	if a.Name = name; err != nil {
		return Array{}, fmt.Errorf("tensor %q: %w", name, err)
	}
	return a, nil
}

func fromTensor(t *tensor.Dense) (Array, error) {
	if t == nil {
		return Array{}, errors.New("it is nil")
	}
	a := Array{Shape: slices.Clone(t.Shape()), Integer: t.Dtype() != tensor.Float32 && t.Dtype() != tensor.Float64}
	if err := graph.CheckShape(a.Shape); err != nil {
		return a, err
	}
	switch t.Dtype() {
	case tensor.Float32:
		a.Floats = t.Float32s()
	case tensor.Uint8:
		a.Uint8s = t.Uint8s()
	case tensor.Int8:
		a.Int8s = t.Int8s()
	case tensor.Float64:
		a.Floats = converted(t.Float64s())
	case tensor.Int:
		a.Floats = converted(t.Ints())
	case tensor.Int64:
		a.Floats = converted(t.Int64s())
	case tensor.Int32:
		a.Floats = converted(t.Int32s())
	case tensor.Int16:
		a.Floats = converted(t.Int16s())
	case tensor.Uint16:
		a.Floats = converted(t.Uint16s())
	default:
		return a, fmt.Errorf("its type %v is not supported; use float32 for values and int for labels", t.Dtype())
	}
	strides := t.Strides()
	if len(strides) != len(a.Shape) { // tensor may keep a single stride for a row or a column
		strides = rowMajorStrides(a.Shape)
	}
	a.straighten(strides)
	return a, nil
}

func converted[T number](values []T) []float32 {
	floats := make([]float32, len(values))
	toFloats(floats, values)
	return floats
}
