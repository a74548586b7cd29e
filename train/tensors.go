package train

import (
	"fmt"
	"maps"
	"slices"

	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
)

// Tensors holds channels-first tensors by the names of a model's inputs, or of its outputs.
type Tensors map[string]*tensor.Dense

// Only wraps the tensor of a model with one input, or one output, whatever its name.
func Only(t *tensor.Dense) Tensors { return Tensors{"": t} }

// Only gives the tensor if there is just one, and otherwise nil.
func (t Tensors) Only() *tensor.Dense {
	for _, only := range t {
		if len(t) == 1 {
			return only
		}
	}
	return nil
}

// arrays gives the tensors in the order of names, leaving out those that have none.
func (t Tensors) arrays(kind string, names []string) ([]data.Array, error) {
	arrays := make([]data.Array, 0, len(t))
	for _, name := range names {
		value, given := t[name]
		if !given && len(names) == 1 {
			value, given = t[""]
		}
		if !given {
			continue
		}
		array, err := data.FromTensor(name, value)
		if err != nil {
			return nil, err
		}
		arrays = append(arrays, data.Array{Name: name, Shape: array.Shape, Floats: array.AsFloats(), Integer: array.Integer})
	}
	if len(arrays) != len(t) {
		return nil, fmt.Errorf("the model has the %s %q, but was given tensors for %q", kind, names, slices.Sorted(maps.Keys(t)))
	}
	return arrays, nil
}

// dense gives a tensor that shares nothing with its arguments.
func dense(values []float32, shape []int) *tensor.Dense {
	return tensor.New(tensor.WithShape(slices.Clone(shape)...), tensor.WithBacking(slices.Clone(values)))
}
