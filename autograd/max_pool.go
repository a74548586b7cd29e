package autograd

import (
	"errors"

	"github.com/qatkit/qatkit/autograd/passes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// maxPool keeps only which tap won each output, so its operand is free as soon as it has run.
type maxPool struct {
	*Unit
	geometry kernels.Pool
	pool     *passes.Pool // nil if no gradient is needed
	winners  Buffer[byte]
}

func newMaxPool(u *Unit) (Layer, error) {
	if u.Node.Clip != nil {
		return nil, errors.New("it cannot clip; put a Clip node after it")
	}
	p := &maxPool{Unit: u, geometry: geometry.Pool(u.Node, u.In[0].Shape)}
	if u.Out.NeedsGradient {
		p.pool = passes.NewPool(p.geometry)
	}
	return p, nil
}

func (p *maxPool) Forward() error {
	m, in := p.Model, p.In[0]
	if p.pool != nil {
		p.winners = borrow[byte](&m.Memory, p.pool.WinnerBytes())
	}
	switch {
	case in.Quantized && p.pool != nil:
		m.Passes.PoolCodes(p.pool, p.Out.NewCodesOf(in.Type()), p.winners.Data, in.Codes.Data)
	case in.Quantized:
		m.codes.MaxPool(p.Out.NewCodesOf(in.Type()), in.Codes.Data, p.geometry)
	case p.pool != nil:
		m.Passes.PoolFloats(p.pool, p.Out.NewFloats(), p.winners.Data, in.Floats.Data)
	default:
		m.Floats.MaxPool(p.Out.NewFloats(), in.Floats.Data, p.geometry)
	}
	return nil
}

func (p *maxPool) Backward(gradient *Buffer[float32]) {
	dx := p.Model.BorrowFloats(p.In[0].Size())
	p.Model.Passes.Unpool(p.pool, dx.Data, gradient.Data, p.winners.Data)
	p.winners.Release(&p.Model.Memory)
	p.In[0].GiveGradient(&dx)
}
