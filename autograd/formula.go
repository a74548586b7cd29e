package autograd

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/training"
)

// formula is an operation whose forward pass is the engine's, and whose gradients are expressions.
type formula struct {
	*Unit
	kernels *training.Kernels
	// x has a leaf for each slot of the node: the activations, and then the parameters.
	x     []*expr
	y, dy *expr

	result *expr
	// gradients has an expr for each slot that needs one.
	gradients []*expr
	err       error
}

// derivative gives the gradient of the operand in a slot.
type derivative func(f *formula, slot int) *expr

// nonlinear gives the layer of an operation whose gradient may read x and y.
func nonlinear(d derivative) constructor {
	return func(u *Unit) (layer, error) {
		u.savesInputs = true
		return linearMap(d)(u)
	}
}

// linearMap gives the layer of an operation whose gradient reads neither.
func linearMap(d derivative) constructor {
	return inFloat(func(u *Unit) (operation, error) { return newFormula(u).derive(d) })
}

func newFormula(u *Unit) *formula {
	f := &formula{Unit: u, kernels: training.KernelsFor(u.isa()), y: &expr{shape: u.Out.Shape}, dy: &expr{shape: u.Out.Shape}}
	for slot, in := range u.Node.Inputs {
		if slot < len(u.In) {
			f.x = append(f.x, &expr{shape: u.In[slot].Shape, integer: u.In[slot].integer})
		} else {
			f.x = append(f.x, &expr{shape: in.Value.Shape, values: u.param(slot).Values})
		}
	}
	return f
}

// derive plans the forward pass, unless it has been set, and the gradients.
func (f *formula) derive(d derivative) (*formula, error) {
	if f.result == nil {
		attrs := f.sized.Attrs
		attrs.Clip = nil // the unit's to apply
		f.result = f.planned(&graph.Node{Name: f.Node.Name, Op: f.Node.Op, Attrs: attrs, Element: f.Node.Element}, f.x)
	}
	f.gradients = make([]*expr, len(f.x))
	for slot := range f.x {
		if slot < len(f.In) && f.In[slot].NeedsGradient && f.Out.NeedsGradient || slot >= len(f.In) && f.training() && f.param(slot).Trainable() {
			f.gradients[slot] = d(f, slot)
		}
	}
	return f, f.err
}

func (f *formula) bind(x [][]float32) {
	for i, values := range x {
		f.x[i].values = values
	}
}

func (f *formula) forward(y []float32, x [][]float32) {
	f.bind(x)
	f.result.evaluate(f.model, y)
}

func (f *formula) backward(dx [][]float32, dy []float32, x [][]float32, y []float32) {
	m := f.model
	f.bind(x)
	f.y.values, f.dy.values = y, dy
	for slot, gradient := range f.gradients {
		switch {
		case gradient == nil:
		case slot < len(dx):
			gradient.evaluate(m, dx[slot])
		default:
			sum := m.tempFloats(graph.Elements(gradient.shape))
			gradient.evaluate(m, sum.data)
			m.addTo(f.param(slot).Gradient(), sum.data)
			sum.release(&m.memory)
		}
	}
}
