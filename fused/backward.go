package fused

import "github.com/qatkit/qatkit/internal/autograd"

func (l *weighted) Backward(gradient *autograd.Buffer[float32]) {
	dy, q := gradient.Data, l.quantizer
	folded := q != nil && !l.live
	if folded {
		l.maskWithOffsets(dy, q.fold.Gains)
	} else {
		l.denormalize(dy)
	}
	if l.master.Trainable() || folded && l.gamma.Trainable() || q != nil && l.Model.LearnedScale(q.observe) != nil {
		l.weightGradient(dy)
	}
	if l.In[0].NeedsGradient {
		l.inputGradient(dy)
	}
}

func (l *weighted) weightGradient(dy []float32) {
	m, in := l.Model, l.In[0]
	var total []float32
	fresh := false
	if l.master.Trainable() {
		total, fresh = l.master.ClaimGradient()
	}
	dw := total
	if !fresh {
		loan := m.BorrowFloats(len(l.master.Values))
		defer loan.Release(&m.Memory)
		dw = loan.Data
	}
	if in.Quantized && in.Channels == nil {
		l.gradients.WeightsFromCodes(m.Team(), dw, dy, in.Codes.Data, in.Params)
	} else {
		x, loan := in.Real()
		l.gradients.Weights(m.Team(), dw, dy, x)
		loan.Release(&m.Memory)
	}
	if l.quantizer != nil {
		l.quantizer.backward(dw, l.norm)
	}
	if total != nil && !fresh {
		m.AddTo(total, dw)
	}
}

func (l *weighted) inputGradient(dy []float32) {
	m, weights := l.Model, l.master.Values
	if q := l.quantizer; q != nil {
		loan := m.BorrowFloats(len(weights))
		defer loan.Release(&m.Memory)
		m.Passes.DequantizeWeights(loan.Data, q.codes, q.units)
		q.unshare(loan.Data)
		weights = loan.Data
	}
	dx := m.BorrowFloats(l.In[0].Size())
	l.gradients.Input(m.Team(), dx.Data, dy, weights)
	l.In[0].GiveGradient(&dx)
}
