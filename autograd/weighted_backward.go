package autograd

import (
	"slices"
)

func (l *weighted) Backward(gradient *buffer[float32]) {
	dy, q := gradient.data, l.quantizer
	folded := l.folds()
	switch {
	case !folded:
		l.backwardNorm(dy)
	case q != nil:
		l.backwardFolded(dy, q.fold.Gains)
	default:
		l.backwardFolded(dy, l.fold.Gains)
	}
	if l.master.Trainable() || folded && l.gamma.Trainable() || q != nil && l.model.learnedScale(q.observe) != nil {
		l.weightGradient(dy)
	}
	if l.In[0].NeedsGradient {
		l.inputGradient(dy)
	}
}

func (l *weighted) weightGradient(dy []float32) {
	m, in := l.model, l.In[0]
	var total []float32
	fresh := false
	if l.master.Trainable() {
		total, fresh = l.master.claimGradient()
	}
	dw := total
	if !fresh {
		temp := m.tempFloats(len(l.master.Values))
		defer temp.release(&m.memory)
		dw = temp.data
	}
	if in.quantized && in.channels == nil {
		l.gradients.WeightsFromCodes(m.team, dw, dy, in.codes.data, in.params)
	} else {
		x, temp := in.asFloats()
		l.gradients.Weights(m.team, dw, dy, x)
		temp.release(&m.memory)
	}
	if l.quantizer != nil {
		l.quantizer.backward(dw, l.norm)
	} else if l.gamma != nil && l.folds() {
		l.unfoldGradient(dw)
	}
	if total != nil && !fresh {
		m.addTo(total, dw)
	}
}

// unfoldGradient turns the gradient of the folded weights W·k into that of W, in place, and adds to the gradient of γ.
func (l *weighted) unfoldGradient(dw []float32) {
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
	m := l.model
	weights, temp := l.effectiveWeights()
	defer temp.release(&m.memory)
	dx := m.tempFloats(l.In[0].Size())
	l.gradients.Input(m.team, dx.data, dy, weights)
	l.In[0].giveGradient(&dx)
}
