package layers

import (
	"github.com/qatkit/qatkit/kernels/f32"
	i8 "github.com/qatkit/qatkit/kernels/int8"
	"github.com/qatkit/qatkit/quant"
)

// weighted is a convolution or a linear layer, with its batch norm, Clip and observers.
type weighted struct {
	*norm
	*weights
	codesPlan  *i8.ConvPlan
	floatsPlan *f32.ConvPlan
	gradients  *f32.ConvGradients
	// units holds the real value of one in each channel's accumulator.
	units []float32
	// output is where an evaluated layer keeps the parameters of its codes.
	output quant.Params
}

func newWeighted(u *Unit) (layer, error) {
	l := &weighted{norm: newNorm(u), weights: u.model.weightOf[u.Node], units: make([]float32, u.Out.Shape[1])}
	u.rereads = true
	u.depend(l.master)
	if l.quantizer != nil {
		u.depend(u.model.scaleOf[l.quantizer.observe.Observer])
	}
	var err error
	if x := u.In[0].Shape; u.Out.NeedsGradient {
		l.gradients, err = f32.PlanGradients(u.isa(), l.conv, x[0], x[2:], u.team().Threads())
	}
	return l, err
}

func (l *weighted) forward() error {
	switch {
	case l.quantizer == nil:
		return l.forwardFloats()
	case l.convertedAlready():
		return l.forwardConverted()
	default:
		return l.forwardCodes()
	}
}

// convertedAlready reports whether the int8 kernel can finish the layer, with nothing to observe or keep.
func (l *weighted) convertedAlready() bool { return !l.training() && !l.usesBatchStatistics() }

func (l *weighted) forwardFloats() (err error) {
	m, in, packed := l.model, l.In[0], &l.packed[l.plan.mode]
	if packed.version != m.version {
		if err := packed.setFloats(m, f32.Layer{Conv: l.conv, Weights: l.master.Values, Mutable: true}); err != nil {
			return err
		}
	}
	if l.floatsPlan == nil {
		if l.floatsPlan, err = packed.floats.Plan(in.Shape[0], in.Shape[2:], m.team.Threads()); err != nil {
			return err
		}
	}
	x, loan := in.real()
	y := m.borrowFloats(l.Out.size())
	defer y.release(&m.memory)
	l.floatsPlan.Run(m.team, y.data, x)
	loan.release(&m.memory)
	return l.normalize(y.data, &y, l.ones.Gain)
}

// forwardCodes has the int8 kernel give f32(acc), and leaves the multiplier to the ending, since it
// depends on statistics of that very result.
func (l *weighted) forwardCodes() error {
	m, in, q := l.model, l.In[0], l.quantizer
	if err := l.pack(); err != nil {
		return err
	}
	y := m.borrowFloats(l.Out.size())
	defer y.release(&m.memory)
	l.codesPlan.RunFloat(m.team, y.data, in.codes.data)
	for c, unit := range q.units {
		l.units[c] = in.params.Scale * unit
	}
	if l.usesBatchStatistics() {
		return l.normalize(y.data, &y, l.units)
	}
	l.live = false
	copy(l.real.Gain, l.units)
	clear(l.real.Offset)
	return l.finish(y.data, &y)
}

func (l *weighted) forwardConverted() (err error) {
	if l.observe != nil {
		if l.output, err = l.model.lowering.Codes(l.observe); err != nil {
			return err
		}
	}
	if err := l.pack(); err != nil {
		return err
	}
	if x := l.In[0].codes.data; l.observe != nil {
		l.codesPlan.Run(l.team(), l.Out.newCodes(l.output), x)
	} else {
		l.codesPlan.RunFloat(l.team(), l.Out.newFloats(), x)
	}
	return nil
}

// pack quantizes and packs the weights, unless they are as they were at the last evaluation.
func (l *weighted) pack() (err error) {
	m, in, q, packed := l.model, l.In[0], l.quantizer, &l.packed[l.plan.mode]
	if packed.version != m.version {
		if err := q.quantize(l.Unit, in.params.Scale); err != nil {
			return err
		}
		layer := i8.Layer{Conv: l.conv, Weights: q.codes, Bias: q.fold.Bias, Scales: q.fold.Scales, Input: in.params, Mutable: true}
		switch {
		case !l.convertedAlready():
			layer.Input.Scale, layer.Scales = 1, l.ones.Gain
		case l.observe != nil:
			layer.Output = &l.output
		default:
			layer.Clip = l.Node.Clip
		}
		if err := packed.setCodes(m, layer); err != nil {
			return err
		}
	}
	if l.codesPlan == nil {
		l.codesPlan, err = packed.codes.Plan(in.Shape[0], in.Shape[2:], m.team.Threads())
	}
	return err
}

func (l *weighted) backward(gradient *buffer[float32]) {
	dy, q := gradient.data, l.quantizer
	folded := q != nil && !l.live
	if folded {
		l.maskWithOffsets(dy, q.fold.Gains)
	} else {
		l.denormalize(dy)
	}
	if l.master.Trainable() || folded && l.gamma.Trainable() || q != nil && l.model.learning(q.observe) != nil {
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
		loan := m.borrowFloats(len(l.master.Values))
		defer loan.release(&m.memory)
		dw = loan.data
	}
	if in.onGrid {
		l.gradients.WeightsFromCodes(m.team, dw, dy, in.codes.data, in.params)
	} else {
		l.gradients.Weights(m.team, dw, dy, in.floats.data)
	}
	if l.quantizer != nil {
		l.quantizer.backward(dw, l.norm)
	}
	if total != nil && !fresh {
		m.addTo(total, dw)
	}
}

func (l *weighted) inputGradient(dy []float32) {
	m, weights := l.model, l.master.Values
	if q := l.quantizer; q != nil {
		loan := m.borrowFloats(len(weights))
		defer loan.release(&m.memory)
		m.sweep.DequantizeWeights(loan.data, q.codes, q.units)
		weights = loan.data
	}
	dx := m.borrowFloats(l.In[0].size())
	l.gradients.Input(m.team, dx.data, dy, weights)
	l.In[0].giveGradient(&dx)
}
