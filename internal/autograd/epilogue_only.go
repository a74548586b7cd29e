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
	if l.Node.Op == graph.Observe && !l.In[0].Quantized {
		return l.quantizeFloats()
	}
	return l.exact.Around(l.Unit, func() error {
		x, loan := l.In[0].Real()
		defer loan.Release(&l.Model.Memory)
		return l.Finish(x, &loan)
	})
}

// quantizeFloats divides by the scale, as the converted model does. The epilogue multiplies, so here
// it serves only the backward pass.
func (l *epilogueOnly) quantizeFloats() error {
	x := l.In[0].Floats.Data
	if l.Out.NeedsGradient {
		if err := l.Finish(x, nil); err != nil {
			return err
		}
	} else {
		params, err := l.updateAndGetParams(x)
		if l.Measured = false; err != nil {
			return err
		}
		l.Out.NewCodes(params)
	}
	if !l.Model.codes.Quantize(l.Out.Codes.Data, x, l.Out.Params) {
		return ErrNotFinite
	}
	return nil
}

func (l *epilogueOnly) Backward(gradient *Buffer[float32]) {
	l.Mask(gradient.Data, false)
	l.In[0].GiveGradient(gradient)
}
