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
	// units holds the real value of one in each channel's accumulator.
	units []float32
	// products is scratch for unfold.
	products []float64
	// output is where an evaluated layer keeps the parameters of its codes.
	output graph.Type
}

func newWeighted(u *Unit) (Layer, error) {
	l := &weighted{norm: newNorm(u), weights: u.Model.weightsOf[u.Node], units: make([]float32, u.Out.Shape[1])}
	l.products, u.Rereads = make([]float64, len(l.units)), true
	u.Depend(l.master)
	if l.quantizer != nil {
		u.Depend(u.Model.ScaleOf[l.quantizer.observe.Observer])
	}
	var err error
	if x := u.In[0].Shape; u.Out.NeedsGradient {
		l.gradients, err = f32.PlanGradients(u.Model.ISA, l.conv, x[0], x[2:], u.Team().Threads())
	}
	return l, err
}

func (l *weighted) Forward() error {
	switch {
	case l.quantizer == nil && l.folds():
		return l.forwardFolded()
	case l.quantizer == nil:
		return l.forwardFloats()
	case l.convertedAlready():
		return l.forwardConverted()
	default:
		return l.forwardCodes()
	}
}

// folds reports whether the convolution includes the bias and any batch norm, as the converted model's does.
func (l *weighted) folds() bool { return l.Model.Exact() && !l.UsesBatchStatistics() }

// convertedAlready reports whether the kernel can finish the layer, with nothing to observe or keep.
func (l *weighted) convertedAlready() bool { return !l.Training() && !l.UsesBatchStatistics() }

func (l *weighted) forwardFloats() error {
	y := l.Model.BorrowFloats(l.Out.Size())
	defer y.Release(&l.Model.Memory)
	if err := l.convolveFloats(y.Data, f32.Layer{Weights: l.master.Values}); err != nil {
		return err
	}
	return l.normalize(y.Data, &y, l.Identity.Gain)
}

// forwardFolded computes a float layer among quantized ones as the converted model does.
func (l *weighted) forwardFolded() error {
	m := l.Model
	if err := l.fold.Fold(l.Node, l.conv.Out); err != nil {
		return errors.Join(ErrNotFinite, err)
	}
	weights, loan := l.effectiveWeights()
	defer loan.Release(&m.Memory)
	layer := f32.Layer{Weights: weights, Bias: l.fold.Offsets}
	if l.convertedAlready() {
		layer.Clip = l.Node.Clip
		return l.convolveFloats(l.Out.NewFloats(), layer)
	}
	y := m.BorrowFloats(l.Out.Size())
	defer y.Release(&m.Memory)
	if err := l.convolveFloats(y.Data, layer); err != nil {
		return err
	}
	l.live = false
	l.ResetReal()
	return l.Finish(y.Data, &y)
}

// effectiveWeights gives the real values that the convolution multiplies by. The caller releases the loan.
func (l *weighted) effectiveWeights() (weights []float32, loan Buffer[float32]) {
	m, q := l.Model, l.quantizer
	if q == nil && (l.gamma == nil || !l.folds()) {
		return l.master.Values, loan
	}
	if loan = m.BorrowFloats(len(l.master.Values)); q == nil {
		l.timesGains(loan.Data, l.master.Values)
	} else {
		m.Passes.DequantizeWeights(loan.Data, q.codes, q.units)
		q.unshare(loan.Data)
	}
	return loan.Data, loan
}

// timesGains multiplies weights, in kernel order, by the k of their output channel.
func (l *weighted) timesGains(dst, weights []float32) {
	l.Model.Floats.Mul(dst, weights, l.fold.Gains, pass.Channelwise(len(weights), l.conv.Out), nil)
}

func (l *weighted) convolveFloats(y []float32, layer f32.Layer) (err error) {
	m, in, packed := l.Model, l.In[0], &l.packed[l.Mode()]
	if layer.Conv, layer.Mutable, layer.Exact = l.conv, true, m.Exact(); packed.version != m.Version {
		if err := packed.setFloats(m, layer); err != nil {
			return err
		}
	}
	if l.floatsPlan == nil {
		if l.floatsPlan, err = packed.floats.Plan(in.Shape[0], in.Shape[2:], m.Team().Threads()); err != nil {
			return err
		}
	}
	x, loan := in.Real()
	defer loan.Release(&m.Memory)
	l.floatsPlan.Run(m.Team(), y, x)
	return nil
}

// forwardCodes has the int8 kernel give f32(acc), and leaves the multiplier to the epilogue, since it
// depends on statistics of that very result.
func (l *weighted) forwardCodes() error {
	m, in, q := l.Model, l.In[0], l.quantizer
	if err := l.pack(); err != nil {
		return err
	}
	y := m.BorrowFloats(l.Out.Size())
	defer y.Release(&m.Memory)
	l.codesPlan.RunFloat(m.Team(), y.Data, in.Codes.Data)
	for c, unit := range q.units {
		l.units[c] = q.inputs.Scale(c, len(q.units)) * unit
	}
	if l.UsesBatchStatistics() {
		return l.normalize(y.Data, &y, l.units)
	}
	l.live = false
	copy(l.Real.Gain, l.units)
	clear(l.Real.Offset)
	return l.Finish(y.Data, &y)
}

func (l *weighted) forwardConverted() (err error) {
	if l.Observe != nil {
		if l.output, err = l.Model.Lowering.Type(l.Observe); err != nil {
			return err
		}
	}
	if err := l.pack(); err != nil {
		return err
	}
	if x := l.In[0].Codes.Data; l.Observe != nil {
		l.codesPlan.Run(l.Team(), l.Out.NewCodesOf(l.output), x)
	} else {
		l.codesPlan.RunFloat(l.Team(), l.Out.NewFloats(), x)
	}
	return nil
}

// pack quantizes and packs the weights, unless they are as they were at the last evaluation.
func (l *weighted) pack() (err error) {
	m, in, q, packed := l.Model, l.In[0], l.quantizer, &l.packed[l.Mode()]
	if packed.version != m.Version {
		if err := q.quantize(l.Unit); err != nil {
			return err
		}
		layer := i8.Layer{Conv: l.conv, Weights: q.codes, Bias: q.fold.Bias, Scales: q.fold.Scales, Input: in.Params, InputChannels: in.Channels, Mutable: true}
		switch {
		case !l.convertedAlready():
			layer.Input.Scale, layer.InputChannels, layer.Scales = 1, slices.Clone(in.Channels), l.Identity.Gain
			for c := range layer.InputChannels {
				layer.InputChannels[c].Scale = 1
			}
		case l.Observe != nil:
			layer.Output, layer.OutputChannels = l.output.Codes, geometry.Clipped(l.output.Channels, l.Node.Clip)
		default:
			layer.Clip = l.Node.Clip
		}
		if err := packed.setCodes(m, layer); err != nil {
			return err
		}
	}
	if l.codesPlan == nil {
		l.codesPlan, err = packed.codes.Plan(in.Shape[0], in.Shape[2:], m.Team().Threads())
	}
	return err
}
