package autograd

import (
	"errors"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/f32"
	"github.com/qatkit/qatkit/kernels/geometry"
	i8 "github.com/qatkit/qatkit/kernels/int8"
	"github.com/qatkit/qatkit/kernels/pass"
)

// weighted is a convolution or a linear layer, with its batch norm, Clip and observers.
type weighted struct {
	*norm
	*weights
	codesPlan  *i8.ConvPlan
	floatsPlan *f32.ConvPlan
	gradients  *f32.ConvGradients
	// accumulatorScales holds sx·sw for each channel.
	accumulatorScales []float32
	// products is scratch for unfoldGradient.
	products []float64
	// output holds the quantization of the result in evaluation.
	output graph.Type
}

func newWeighted(u *Unit) (layer, error) {
	l := &weighted{norm: newNorm(u), weights: u.model.weightsOf[u.Node], accumulatorScales: make([]float32, u.Out.Shape[1])}
	l.products, u.savesInputs = make([]float64, len(l.accumulatorScales)), true
	u.dependOn(l.master)
	if l.quantizer != nil {
		u.dependOn(u.model.scaleOf[l.quantizer.observe.Observer])
	}
	var err error
	if x := u.In[0].Shape; u.Out.NeedsGradient {
		l.gradients, err = f32.PlanGradients(u.model.isa, l.conv, x[0], x[2:], u.model.team.Threads())
	}
	return l, err
}

func (l *weighted) Forward() error {
	switch {
	case l.quantizer == nil && l.folds():
		return l.forwardFolded()
	case l.quantizer == nil:
		return l.forwardFloats()
	case l.runsAsConverted():
		return l.forwardConverted()
	default:
		return l.forwardCodes()
	}
}

// folds reports whether the convolution includes the bias and any batch norm, as the converted model's does.
func (l *weighted) folds() bool { return l.model.Exact() && !l.usesBatchStatistics() }

// runsAsConverted reports whether the kernel can requantize by itself, since nothing is observed or saved for a
// backward pass.
func (l *weighted) runsAsConverted() bool { return !l.training() && !l.usesBatchStatistics() }

func (l *weighted) forwardFloats() error {
	y := l.model.tempFloats(l.Out.Size())
	defer y.release(&l.model.memory)
	if err := l.convolveFloats(y.data, f32.Layer{Weights: l.master.Values}); err != nil {
		return err
	}
	return l.normalize(y.data, &y, l.identity.Gain)
}

// forwardFolded computes a float layer among quantized ones as the converted model does.
func (l *weighted) forwardFolded() error {
	m := l.model
	if err := l.fold.Fold(l.Node, l.conv.Out); err != nil {
		return errors.Join(ErrNotFinite, err)
	}
	weights, temp := l.effectiveWeights()
	defer temp.release(&m.memory)
	layer := f32.Layer{Weights: weights, Bias: l.fold.Offsets}
	if l.runsAsConverted() {
		layer.Clip = l.Node.Clip
		return l.convolveFloats(l.Out.allocFloats(), layer)
	}
	y := m.tempFloats(l.Out.Size())
	defer y.release(&m.memory)
	if err := l.convolveFloats(y.data, layer); err != nil {
		return err
	}
	l.live = false
	l.resetToReal()
	return l.finish(y.data, &y)
}

// effectiveWeights gives the real values that the convolution multiplies by. The caller releases temp.
func (l *weighted) effectiveWeights() (weights []float32, temp buffer[float32]) {
	m, q := l.model, l.quantizer
	if q == nil && (l.gamma == nil || !l.folds()) {
		return l.master.Values, temp
	}
	if temp = m.tempFloats(len(l.master.Values)); q == nil {
		l.timesGains(temp.data, l.master.Values)
	} else {
		m.passes.DequantizeWeights(temp.data, q.codes, q.codeScales)
		q.undoInputScales(temp.data)
	}
	return temp.data, temp
}

// timesGains multiplies weights, in kernel order, by the k of their output channel.
func (l *weighted) timesGains(dst, weights []float32) {
	l.model.floats.Mul(dst, weights, l.fold.Gains, pass.Channelwise(len(weights), l.conv.Out), nil)
}

func (l *weighted) convolveFloats(y []float32, layer f32.Layer) (err error) {
	m, in, packed := l.model, l.In[0], &l.packed[l.plan.mode]
	if layer.Conv, layer.Mutable, layer.Exact = l.conv, true, m.Exact(); packed.version != m.version {
		if err := packed.setFloats(m, layer); err != nil {
			return err
		}
	}
	if l.floatsPlan == nil {
		if l.floatsPlan, err = packed.floats.Plan(in.Shape[0], in.Shape[2:], m.team.Threads()); err != nil {
			return err
		}
	}
	x, temp := in.asFloats()
	defer temp.release(&m.memory)
	l.floatsPlan.Run(m.team, y, x)
	return nil
}

// forwardCodes has the int8 kernel give f32(acc), and leaves the multiplier to the epilogue, since it
// depends on statistics of that very result.
func (l *weighted) forwardCodes() error {
	m, in, q := l.model, l.In[0], l.quantizer
	if err := l.pack(); err != nil {
		return err
	}
	y := m.tempFloats(l.Out.Size())
	defer y.release(&m.memory)
	l.codesPlan.RunFloat(m.team, y.data, in.codes.data)
	for c, unit := range q.codeScales {
		l.accumulatorScales[c] = q.inputs.Scale(c, len(q.codeScales)) * unit
	}
	if l.usesBatchStatistics() {
		return l.normalize(y.data, &y, l.accumulatorScales)
	}
	l.live = false
	copy(l.toReal.Gain, l.accumulatorScales)
	clear(l.toReal.Offset)
	return l.finish(y.data, &y)
}

func (l *weighted) forwardConverted() (err error) {
	if l.observe != nil {
		if l.output, err = l.model.Lowering.Type(l.observe); err != nil {
			return err
		}
	}
	if err := l.pack(); err != nil {
		return err
	}
	if x := l.In[0].codes.data; l.observe != nil {
		l.codesPlan.Run(l.model.team, l.Out.allocCodesOf(l.output), x)
	} else {
		l.codesPlan.RunFloat(l.model.team, l.Out.allocFloats(), x)
	}
	return nil
}

// pack quantizes and packs the weights, unless they are as they were at the last evaluation.
func (l *weighted) pack() (err error) {
	m, in, q, packed := l.model, l.In[0], l.quantizer, &l.packed[l.plan.mode]
	if packed.version != m.version {
		if err := q.quantize(l.Unit); err != nil {
			return err
		}
		layer := i8.Layer{Conv: l.conv, Weights: q.codes, Bias: q.fold.Bias, Scales: q.fold.Scales, Input: in.params, InputChannels: in.channels, Mutable: true}
		switch {
		case !l.runsAsConverted():
			layer.Input.Scale, layer.InputChannels, layer.Scales = 1, slices.Clone(in.channels), l.identity.Gain
			for c := range layer.InputChannels {
				layer.InputChannels[c].Scale = 1
			}
		case l.observe != nil:
			layer.Output, layer.OutputChannels = l.output.Codes, geometry.Clipped(l.output.Channels, l.Node.Clip)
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
