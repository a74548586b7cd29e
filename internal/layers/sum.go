package layers

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// sum is an Add or a Sub of two values of one shape, such as the end of a residual block.
type sum struct {
	*ending
	exact exactStep
}

var minusOne = []float32{-1}

func newSum(u *Unit) (layer, error) {
	if !slices.Equal(u.In[0].Shape, u.In[1].Shape) {
		return newGeneral(u)
	}
	return &sum{ending: newEnding(u, 1)}, nil
}

func (s *sum) forward() error {
	return s.exact.around(s.Unit, func() error {
		y := s.model.borrowFloats(s.Out.size())
		defer y.release(&s.model.memory)
		s.combine(y.data)
		if s.hasEnding() {
			return s.finish(y.data, &y)
		}
		s.Out.floats = y.take()
		return nil
	})
}

func (s *sum) combine(y []float32) {
	m, a, b := s.model, s.In[0], s.In[1]
	if a.onGrid && b.onGrid {
		second := b.params
		if s.Node.Op == graph.Sub {
			second.Scale = -second.Scale
		}
		m.sweep.AddCodes(y, a.codes.data, b.codes.data, a.params, second)
		return
	}
	first, firstLoan := a.real()
	second, secondLoan := b.real()
	if s.Node.Op == graph.Sub {
		m.floats.Sub(y, first, second, batchOf(a.Shape), nil)
	} else {
		m.floats.Add(y, first, second, batchOf(a.Shape), nil)
	}
	firstLoan.release(&m.memory)
	secondLoan.release(&m.memory)
}

func (s *sum) backward(gradient *buffer[float32]) {
	if s.hasEnding() {
		s.mask(gradient.data, false)
	}
	s.In[0].addGradient(gradient.data)
	if s.Node.Op == graph.Sub {
		s.model.floats.Mul(gradient.data, gradient.data, minusOne, batchOf(s.Out.Shape), nil)
	}
	s.In[1].giveGradient(gradient)
}
