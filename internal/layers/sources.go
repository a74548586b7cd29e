package layers

import (
	"slices"

	"github.com/qatkit/qatkit/kernels"
)

// input brings an input of the model into channels-last order.
type input struct {
	*Unit
	source *planInput
}

func newInput(u *Unit) (layer, error) {
	i := slices.IndexFunc(u.plan.inputs, func(in planInput) bool { return in.node == u.Node })
	return &input{u, &u.plan.inputs[i]}, nil
}

func (in *input) forward() error {
	in.model.toChannelsLast(in.Out.newFloats(), in.source.values, in.Out.Shape)
	return nil
}

func (*input) backward(*buffer[float32]) {}

// constant is a parameter that is read as an activation.
type constant struct {
	*Unit
	source *Param
}

func newConstant(u *Unit) (layer, error) {
	c := &constant{u, u.model.paramOf[u.Node]}
	u.depend(c.source)
	return c, nil
}

func (c *constant) forward() error {
	m, p, stored := c.model, c.source, c.source.Values
	if p.layout != nil {
		loan := m.borrowFloats(len(stored))
		defer loan.release(&m.memory)
		kernels.FromKernelOrder(*p.layout, loan.data, p.Values)
		stored = loan.data
	}
	m.toChannelsLast(c.Out.newFloats(), stored, c.Out.Shape)
	return nil
}

func (c *constant) backward(gradient *buffer[float32]) {
	m, p := c.model, c.source
	loan := m.borrowFloats(len(p.Values))
	defer loan.release(&m.memory)
	term := loan.data
	m.toChannelsFirst(term, gradient.data, c.Out.Shape)
	if p.layout != nil {
		kernels.ToKernelOrder(*p.layout, gradient.data, term)
		term = gradient.data
	}
	m.addTo(p.Gradient(), term)
}
