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
	values := in.Out.NewFloats()
	in.Model.toChannelsLast(values, in.source.values, in.Out.Shape)
	for i := 0; in.Node.Codes != nil && i < len(values); i++ {
		values[i] = in.Node.Codes.Dequantize(in.Node.Codes.Quantize(values[i]))
	}
	return nil
}

func (*input) Backward(*Buffer[float32]) {}

// newDecoded passes a raw input on, which is real values already.
func newDecoded(u *Unit) (operation, error) {
	f := newFormula(u)
	f.result = f.x[0]
	f, err := f.derive(reshapeGradient)
	return linearFormula{f}, err
}

// sizeValue is a number that the shapes of the inputs decide.
type sizeValue struct{ *Unit }

func newSize(u *Unit) (Layer, error) { return sizeValue{u}, nil }

func (s sizeValue) Forward() error {
	s.Out.NewFloats()[0] = s.sized.Alpha
	return nil
}

func (sizeValue) Backward(*Buffer[float32]) {}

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
		m.fromKernelOrder(*p.layout, loan.Data, p.Values)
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
