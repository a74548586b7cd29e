package nn

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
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
	a, err := data.FromTensor("", t)
	if len(a.Shape) == 0 {
		a.Shape = []int{1}
	}
	return graph.Floats(slices.Clone(a.Floats), a.Shape...), errors.Unwrap(err) // it has no name
}
