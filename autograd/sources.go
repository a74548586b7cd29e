package autograd

import (
	"slices"

	"github.com/qatkit/qatkit/kernels"
)

// sourceLayer sets a value that has no operands and no gradient.
type sourceLayer func()

func (set sourceLayer) Forward() error {
	set()
	return nil
}

func (sourceLayer) Backward(*buffer[float32]) {}

// newInput brings an input of the model into channels-last order.
func newInput(u *Unit) (layer, error) {
	in := &u.plan.inputs[slices.IndexFunc(u.plan.inputs, func(in planInput) bool { return in.node == u.Node })]
	return sourceLayer(func() {
		if u.Out.integer != "" {
			u.Out.setIntegers(in.integers.Int64s)
			return
		}
		values := u.Out.allocFloats()
		u.model.toChannelsLast(values, in.values, u.Out.Shape)
		for i := 0; u.Node.Codes != nil && i < len(values); i++ {
			values[i] = u.Node.Codes.Dequantize(u.Node.Codes.Quantize(values[i]))
		}
	}), nil
}

func newIntegerConstant(u *Unit) (layer, error) {
	return sourceLayer(func() { u.Out.setIntegers(u.Node.Value.Int64s) }), nil
}

// newIdentity serves Dequantize too, since training feeds a quantized input as floats.
func newIdentity(u *Unit) (operation, error) {
	f := newFormula(u)
	f.result = f.x[0]
	return f.derive(reshapeGradient)
}

// newSize gives a number that the shapes of the inputs decide.
func newSize(u *Unit) (layer, error) {
	return sourceLayer(func() {
		if integer := u.Out.integer; integer != "" {
			asIntegers(u.Out.allocFloats())[0] = integer.FromFloat(u.sized.Number)
		} else {
			u.Out.allocFloats()[0] = float32(u.sized.Number)
		}
	}), nil
}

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
