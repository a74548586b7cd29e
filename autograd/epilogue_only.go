package autograd

import "github.com/qatkit/qatkit/graph"

// epilogueOnly is a Clip or an Observe that follows no layer of its own.
type epilogueOnly struct{ *epilogue }

func newEpilogueOnly(u *Unit) (layer, error) { return &epilogueOnly{newEpilogue(u, 1)}, nil }

func (l *epilogueOnly) Forward() error {
	if l.Node.Op == graph.Observe && (!l.In[0].quantized || l.In[0].channels != nil || l.Node.Observer.PerChannel) {
		return l.quantizeFloats()
	}
	return l.convertedOr(func() error {
		x, temp := l.In[0].asFloats()
		defer temp.release(&l.model.memory)
		return l.finish(x, &temp)
	})
}

// quantizeFloats rounds as the converted model does. The epilogue rounds otherwise, so here
// it serves only the backward pass.
func (l *epilogueOnly) quantizeFloats() error {
	x, temp := l.In[0].asFloats()
	defer temp.release(&l.model.memory)
	if l.Out.NeedsGradient {
		if err := l.finish(x, nil); err != nil {
			return err
		}
	} else {
		err := l.newCodes(x)
		if l.measured = false; err != nil {
			return err
		}
	}
	if !l.Out.quantize(x) {
		return ErrNotFinite
	}
	return nil
}

func (l *epilogueOnly) Backward(gradient *buffer[float32]) {
	l.mask(gradient.data, false)
	l.In[0].giveGradient(gradient)
}
