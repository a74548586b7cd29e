package autograd

import (
	"slices"
)

func (l *weighted) Backward(gradient *Buffer[float32]) {
	dy, q := gradient.Data, l.quantizer
	folded := l.folds()
	switch {
	case !folded:
		l.denormalize(dy)
	case q != nil:
		l.maskWithOffsets(dy, q.fold.Gains)
	default:
		l.maskWithOffsets(dy, l.fold.Gains)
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
	} else if l.gamma != nil && l.folds() {
		l.unfold(dw)
	}
	if total != nil && !fresh {
		m.AddTo(total, dw)
	}
}

// unfold makes the gradient of the float weights W·k that of W, in place, and adds to that of γ.
func (l *weighted) unfold(dw []float32) {
	products, weights := l.products, l.master.Values
	clear(products)
	for row := range slices.Chunk(dw, len(products)) {
		for c, gradient := range row {
			products[c] += float64(gradient * weights[c])
		}
		weights = weights[len(row):]
	}
	for c, product := range products {
		l.addFoldedGamma(c, product)
	}
	l.timesGains(dw, dw)
}

func (l *weighted) inputGradient(dy []float32) {
	m := l.Model
	weights, loan := l.effectiveWeights()
	defer loan.Release(&m.Memory)
	dx := m.BorrowFloats(l.In[0].Size())
	l.gradients.Input(m.Team(), dx.Data, dy, weights)
	l.In[0].GiveGradient(&dx)
}
