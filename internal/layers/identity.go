package layers

import "github.com/qatkit/qatkit/graph"

// identity is a unit that is all ending: a Clip or an Observe.
type identity struct {
	*ending
	exact exactStep
}

func newIdentity(u *Unit) (layer, error) { return &identity{ending: newEnding(u, 1)}, nil }

func (l *identity) forward() error {
	if l.Node.Op == graph.Observe && !l.In[0].onGrid {
		return l.quantizeFloats()
	}
	return l.exact.around(l.Unit, func() error {
		x, loan := l.In[0].real()
		defer loan.release(&l.model.memory)
		return l.finish(x, &loan)
	})
}

// quantizeFloats divides by the scale, as the converted model does. The ending multiplies, so here
// it serves only the backward pass.
func (l *identity) quantizeFloats() error {
	x := l.In[0].floats.data
	if l.Out.NeedsGradient {
		if err := l.finish(x, nil); err != nil {
			return err
		}
	} else {
		params, err := l.updateAndGetParams(x)
		if l.measured = false; err != nil {
			return err
		}
		l.Out.newCodes(params)
	}
	if !l.model.codes.Quantize(l.Out.codes.data, x, l.Out.params) {
		return ErrNotFinite
	}
	return nil
}

func (l *identity) backward(gradient *buffer[float32]) {
	l.mask(gradient.data, false)
	l.In[0].giveGradient(gradient)
}
