package autograd

import (
	"errors"

	"github.com/qatkit/qatkit/autograd/passes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// maxPool saves only the index of each maximum, so its input is freed as soon as it has run.
type maxPool struct {
	*Unit
	geometry kernels.Pool
	pool     *passes.Pool // nil if no gradient is needed
	winners  buffer[byte]
}

func newMaxPool(u *Unit) (layer, error) {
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
	m, in := p.model, p.In[0]
	if p.pool != nil {
		p.winners = allocate[byte](&m.memory, p.pool.WinnerBytes())
	}
	switch {
	case in.quantized && p.pool != nil:
		m.passes.PoolCodes(p.pool, p.Out.allocCodesOf(in.Type()), p.winners.data, in.codes.data)
	case in.quantized:
		m.codes.MaxPool(p.Out.allocCodesOf(in.Type()), in.codes.data, p.geometry)
	case p.pool != nil:
		m.passes.PoolFloats(p.pool, p.Out.allocFloats(), p.winners.data, in.floats.data)
	default:
		m.floats.MaxPool(p.Out.allocFloats(), in.floats.data, p.geometry)
	}
	return nil
}

func (p *maxPool) Backward(gradient *buffer[float32]) {
	dx := p.model.tempFloats(p.In[0].Size())
	p.model.passes.Unpool(p.pool, dx.data, gradient.data, p.winners.data)
	p.winners.release(&p.model.memory)
	p.In[0].giveGradient(&dx)
}
