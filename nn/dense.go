package nn

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/graph"
)

func toDense(values []float32, shape []int) *tensor.Dense {
	defer runtime.KeepAlive(values) // WithBacking holds the address in a uintptr for a moment
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

// fromDense copies t, which may be a view, in row-major order. A scalar gets the shape (1).
func fromDense(t *tensor.Dense) (*graph.Tensor, error) {
	if t == nil || t.Dtype().Type == nil {
		return nil, errors.New("the tensor is nil or empty")
	}
	if t.Dtype() != tensor.Float32 {
		return nil, fmt.Errorf("the tensor holds %v; convert it to float32", t.Dtype())
	}
	shape := slices.Clone([]int(t.Shape()))
	if len(shape) == 0 {
		shape = []int{1}
	}
	if err := graph.CheckShape(shape); err != nil {
		return nil, err
	}
	values, source := make([]float32, graph.Elements(shape)), t.Float32s()
	if !t.RequiresIterator() && t.DataOrder().IsRowMajor() {
		copy(values, source)
		return graph.Floats(values, shape...), nil
	}
	cells := t.Iterator()
	for i := range values {
		at, err := cells.Next()
		if err != nil {
			return nil, fmt.Errorf("reading a view of shape %v: %w", shape, err)
		}
		values[i] = source[at]
	}
	return graph.Floats(values, shape...), nil
}
