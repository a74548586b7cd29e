package autograd

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// sum is an Add or a Sub of two values of one shape, such as the end of a residual block.
type sum struct {
	*Epilogue
	exact Frozen
}

var minusOne = []float32{-1}

func newSum(u *Unit) (Layer, error) {
	if !slices.Equal(u.In[0].Shape, u.In[1].Shape) {
		return linearMap(sumGradient)(u)
	}
	return &sum{Epilogue: NewEpilogue(u, 1)}, nil
}

func (s *sum) Forward() error {
	return s.exact.Around(s.Unit, func() error {
		y := s.Model.BorrowFloats(s.Out.Size())
		defer y.Release(&s.Model.Memory)
		s.combine(y.Data)
		if s.hasEpilogue() {
			return s.Finish(y.Data, &y)
		}
		s.Out.Floats = y.take()
		return nil
	})
}

func (s *sum) combine(y []float32) {
	m, a, b := s.Model, s.In[0], s.In[1]
	if a.Quantized && b.Quantized && a.Channels == nil && b.Channels == nil {
		second := b.Params
		if s.Node.Op == graph.Sub {
			second.Scale = -second.Scale
		}
		m.Passes.AddCodes(y, a.Codes.Data, b.Codes.Data, a.Params, second)
		return
	}
	first, firstLoan := a.Real()
	second, secondLoan := b.Real()
	if s.Node.Op == graph.Sub {
		m.Floats.Sub(y, first, second, geometry.Batch(a.Shape), nil)
	} else {
		m.Floats.Add(y, first, second, geometry.Batch(a.Shape), nil)
	}
	firstLoan.Release(&m.Memory)
	secondLoan.Release(&m.Memory)
}

func (s *sum) Backward(gradient *Buffer[float32]) {
	if s.hasEpilogue() {
		s.Mask(gradient.Data, false)
	}
	s.In[0].addGradient(gradient.Data)
	if s.Node.Op == graph.Sub {
		s.Model.Floats.Mul(gradient.Data, gradient.Data, minusOne, geometry.Batch(s.Out.Shape), nil)
	}
	s.In[1].GiveGradient(gradient)
}
