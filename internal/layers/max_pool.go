package layers

import (
	"errors"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/sweep"
	"github.com/qatkit/qatkit/kernels"
)

// maxPool keeps only which tap won each output, so its operand is free as soon as it has run.
type maxPool struct {
	*Unit
	geometry kernels.Pool
	pool     *sweep.Pool // nil if no gradient is needed
	winners  buffer[byte]
}

var errClipOnMove = errors.New("it cannot clip; put a Clip node after it")

func newMaxPool(u *Unit) (layer, error) {
	if u.Node.Clip != nil {
		return nil, errClipOnMove
	}
	shape := u.In[0].Shape
	p := &maxPool{Unit: u, geometry: kernels.GlobalPool(batchOf(shape))}
	if u.Node.Op == graph.MaxPool {
		var err error
		if p.geometry.Axes, err = u.Node.Window.Axes(shape[2:], false); err != nil {
			return nil, err
		}
	}
	if u.Out.NeedsGradient {
		p.pool = sweep.NewPool(p.geometry)
	}
	return p, nil
}

func (p *maxPool) forward() error {
	m, in := p.model, p.In[0]
	if p.pool != nil {
		p.winners = borrow[byte](&m.memory, p.pool.WinnerBytes())
	}
	switch {
	case in.onGrid && p.pool != nil:
		m.sweep.PoolCodes(p.pool, p.Out.newCodes(in.params), p.winners.data, in.codes.data)
	case in.onGrid:
		m.codes.MaxPool(p.Out.newCodes(in.params), in.codes.data, p.geometry)
	case p.pool != nil:
		m.sweep.PoolFloats(p.pool, p.Out.newFloats(), p.winners.data, in.floats.data)
	default:
		m.floats.MaxPool(p.Out.newFloats(), in.floats.data, p.geometry)
	}
	return nil
}

func (p *maxPool) backward(gradient *buffer[float32]) {
	dx := p.model.borrowFloats(p.In[0].size())
	p.model.sweep.Unpool(p.pool, dx.data, gradient.data, p.winners.data)
	p.winners.release(&p.model.memory)
	p.In[0].giveGradient(&dx)
}
