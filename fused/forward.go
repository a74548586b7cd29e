package fused

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/autograd"
	"github.com/qatkit/qatkit/kernels/f32"
	i8 "github.com/qatkit/qatkit/kernels/int8"
	"github.com/qatkit/qatkit/quant"
)

// Package train imports this one for its layers, which are not exported.
func init() {
	for _, op := range []graph.Op{graph.Conv, graph.ConvTranspose, graph.AddMM, graph.Linear} {
		autograd.Layers[op] = newWeighted
	}
	autograd.Layers[graph.BatchNorm], autograd.ShareWeights = newBatchNorm, shareWeights
}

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

func newWeighted(u *autograd.Unit) (autograd.Layer, error) {
	l := &weighted{norm: newNorm(u), weights: u.Model.Shared[u.Node].(*weights), units: make([]float32, u.Out.Shape[1])}
	u.Rereads = true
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
	case l.quantizer == nil:
		return l.forwardFloats()
	case l.convertedAlready():
		return l.forwardConverted()
	default:
		return l.forwardCodes()
	}
}

// convertedAlready reports whether the int8 kernel can finish the layer, with nothing to observe or keep.
func (l *weighted) convertedAlready() bool { return !l.Training() && !l.UsesBatchStatistics() }

func (l *weighted) forwardFloats() (err error) {
	m, in, packed := l.Model, l.In[0], &l.packed[l.Mode()]
	if packed.version != m.Version {
		if err := packed.setFloats(m, f32.Layer{Conv: l.conv, Weights: l.master.Values, Mutable: true}); err != nil {
			return err
		}
	}
	if l.floatsPlan == nil {
		if l.floatsPlan, err = packed.floats.Plan(in.Shape[0], in.Shape[2:], m.Team().Threads()); err != nil {
			return err
		}
	}
	x, loan := in.Real()
	y := m.BorrowFloats(l.Out.Size())
	defer y.Release(&m.Memory)
	l.floatsPlan.Run(m.Team(), y.Data, x)
	loan.Release(&m.Memory)
	return l.normalize(y.Data, &y, l.Identity.Gain)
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
		l.units[c] = in.Params.Scale * unit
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
		if l.output, err = l.Model.Lowering.Codes(l.Observe); err != nil {
			return err
		}
	}
	if err := l.pack(); err != nil {
		return err
	}
	if x := l.In[0].Codes.Data; l.Observe != nil {
		l.codesPlan.Run(l.Team(), l.Out.NewCodes(l.output), x)
	} else {
		l.codesPlan.RunFloat(l.Team(), l.Out.NewFloats(), x)
	}
	return nil
}

// pack quantizes and packs the weights, unless they are as they were at the last evaluation.
func (l *weighted) pack() (err error) {
	m, in, q, packed := l.Model, l.In[0], l.quantizer, &l.packed[l.Mode()]
	if packed.version != m.Version {
		if err := q.quantize(l.Unit, in.Params.Scale); err != nil {
			return err
		}
		layer := i8.Layer{Conv: l.conv, Weights: q.codes, Bias: q.fold.Bias, Scales: q.fold.Scales, Input: in.Params, Mutable: true}
		switch {
		case !l.convertedAlready():
			layer.Input.Scale, layer.Scales = 1, l.Identity.Gain
		case l.Observe != nil:
			layer.Output = &l.output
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
