package autograd

import "github.com/qatkit/qatkit/graph"

// epilogueOnly is a Clip or an Observe that follows no layer of its own.
type epilogueOnly struct {
	*Epilogue
	exact Frozen
}

func newEpilogueOnly(u *Unit) (Layer, error) {
	return &epilogueOnly{Epilogue: NewEpilogue(u, 1)}, nil
}

func (l *epilogueOnly) Forward() error {
	if l.Node.Op == graph.Observe && (!l.In[0].Quantized || l.In[0].Channels != nil || l.Node.Observer.PerChannel) {
		return l.quantizeFloats()
	}
	return l.exact.Around(l.Unit, func() error {
		x, loan := l.In[0].Real()
		defer loan.Release(&l.Model.Memory)
		return l.Finish(x, &loan)
	})
}

// quantizeFloats rounds as the converted model does. The epilogue rounds otherwise, so here
// it serves only the backward pass.
func (l *epilogueOnly) quantizeFloats() error {
	x, loan := l.In[0].Real()
	defer loan.Release(&l.Model.Memory)
	if l.Out.NeedsGradient {
		if err := l.Finish(x, nil); err != nil {
			return err
		}
	} else {
		err := l.newCodes(x)
		if l.Measured = false; err != nil {
			return err
		}
	}
	if !l.Out.quantize(x) {
		return ErrNotFinite
	}
	return nil
}

func (l *epilogueOnly) Backward(gradient *Buffer[float32]) {
	l.Mask(gradient.Data, false)
	l.In[0].GiveGradient(gradient)
}
