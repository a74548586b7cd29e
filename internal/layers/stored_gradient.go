package layers

import (
	"slices"

	"github.com/qatkit/qatkit/kernels"
)

// StoredGradient gives a copy of Gradient in the order of the graph's tensor.
func (p *Param) StoredGradient() []float32 {
	gradient := slices.Clone(p.Gradient())
	if p.layout != nil {
		kernels.FromKernelOrder(*p.layout, gradient, p.Gradient())
	}
	return gradient
}
