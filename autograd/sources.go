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

func newInput(u *Unit) (layer, error) {
	i := slices.IndexFunc(u.plan.inputs, func(in planInput) bool { return in.node == u.Node })
	return &input{u, &u.plan.inputs[i]}, nil
}

func (in *input) Forward() error {
	if in.Out.integer != "" {
		in.Out.setIntegers(in.source.integers.Int64s)
		return nil
	}
	values := in.Out.allocFloats()
	in.model.toChannelsLast(values, in.source.values, in.Out.Shape)
	for i := 0; in.Node.Codes != nil && i < len(values); i++ {
		values[i] = in.Node.Codes.Dequantize(in.Node.Codes.Quantize(values[i]))
	}
	return nil
}

func (*input) Backward(*buffer[float32]) {}

// newIdentity serves Dequantize too, since training feeds a quantized input as floats.
func newIdentity(u *Unit) (operation, error) {
	f := newFormula(u)
	f.result = f.x[0]
	f, err := f.derive(reshapeGradient)
	return linearFormula{f}, err
}

// sizeValue is a number that the shapes of the inputs decide.
type sizeValue struct{ *Unit }

func newSize(u *Unit) (layer, error) { return sizeValue{u}, nil }

func (s sizeValue) Forward() error {
	if integer := s.Out.integer; integer != "" {
		asIntegers(s.Out.allocFloats())[0] = integer.FromFloat(s.sized.Number)
	} else {
		s.Out.allocFloats()[0] = float32(s.sized.Number)
	}
	return nil
}

func (sizeValue) Backward(*buffer[float32]) {}

// constant is a parameter that is read as an activation.
type constant struct {
	*Unit
	source *Param
}

func newConstant(u *Unit) (layer, error) {
	c := &constant{u, u.model.paramOf[u.Node]}
	u.dependOn(c.source)
	return c, nil
}

func (c *constant) Forward() error {
	m, p, stored := c.model, c.source, c.source.Values
	if p.layout != nil {
		temp := m.tempFloats(len(stored))
		defer temp.release(&m.memory)
		m.fromKernelOrder(*p.layout, temp.data, p.Values)
		stored = temp.data
	}
	m.toChannelsLast(c.Out.allocFloats(), stored, c.Out.Shape)
	return nil
}

func (c *constant) Backward(gradient *buffer[float32]) {
	m, p := c.model, c.source
	temp := m.tempFloats(len(p.Values))
	defer temp.release(&m.memory)
	term := temp.data
	m.toChannelsFirst(term, gradient.data, c.Out.Shape)
	if p.layout != nil {
		kernels.ToKernelOrder(*p.layout, gradient.data, term)
		term = gradient.data
	}
	m.addTo(p.Gradient(), term)
}
