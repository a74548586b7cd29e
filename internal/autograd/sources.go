package autograd

import (
	"slices"

	"github.com/qatkit/qatkit/kernels"
)

// input brings an input of the model into channels-last order.
type input struct {
	*Unit
	source *planInput
}

func newInput(u *Unit) (Layer, error) {
	i := slices.IndexFunc(u.plan.inputs, func(in planInput) bool { return in.node == u.Node })
	return &input{u, &u.plan.inputs[i]}, nil
}

func (in *input) Forward() error {
	in.Model.toChannelsLast(in.Out.NewFloats(), in.source.values, in.Out.Shape)
	return nil
}

func (*input) Backward(*Buffer[float32]) {}

// constant is a parameter that is read as an activation.
type constant struct {
	*Unit
	source *Param
}

func newConstant(u *Unit) (Layer, error) {
	c := &constant{u, u.Model.ParamOf[u.Node]}
	u.Depend(c.source)
	return c, nil
}

func (c *constant) Forward() error {
	m, p, stored := c.Model, c.source, c.source.Values
	if p.layout != nil {
		loan := m.BorrowFloats(len(stored))
		defer loan.Release(&m.Memory)
		kernels.FromKernelOrder(*p.layout, loan.Data, p.Values)
		stored = loan.Data
	}
	m.toChannelsLast(c.Out.NewFloats(), stored, c.Out.Shape)
	return nil
}

func (c *constant) Backward(gradient *Buffer[float32]) {
	m, p := c.Model, c.source
	loan := m.BorrowFloats(len(p.Values))
	defer loan.Release(&m.Memory)
	term := loan.Data
	m.toChannelsFirst(term, gradient.Data, c.Out.Shape)
	if p.layout != nil {
		kernels.ToKernelOrder(*p.layout, gradient.Data, term)
		term = gradient.Data
	}
	m.AddTo(p.Gradient(), term)
}
