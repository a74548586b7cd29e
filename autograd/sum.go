package autograd

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// sum is an Add or a Sub of two values of one shape, such as the end of a residual block.
type sum struct{ *epilogue }

var minusOne = []float32{-1}

func newSum(u *Unit) (layer, error) {
	if !slices.Equal(u.In[0].Shape, u.In[1].Shape) {
		return linearMap(sumGradient)(u)
	}
	return &sum{epilogue: newEpilogue(u, 1)}, nil
}

func (s *sum) Forward() error {
	return s.convertedOr(func() error {
		y := s.model.tempFloats(s.Out.Size())
		defer y.release(&s.model.memory)
		s.combine(y.data)
		if s.hasEpilogue() {
			return s.finish(y.data, &y)
		}
		s.Out.floats = y.take()
		return nil
	})
}

func (s *sum) combine(y []float32) {
	m, a, b := s.model, s.In[0], s.In[1]
	if a.quantized && b.quantized && a.channels == nil && b.channels == nil {
		second := b.params
		if s.Node.Op == graph.Sub {
			second.Scale = -second.Scale
		}
		m.passes.AddCodes(y, a.codes.data, b.codes.data, a.params, second)
		return
	}
	first, firstTemp := a.asFloats()
	second, secondTemp := b.asFloats()
	if s.Node.Op == graph.Sub {
		m.floats.Sub(y, first, second, geometry.Batch(a.Shape), nil)
	} else {
		m.floats.Add(y, first, second, geometry.Batch(a.Shape), nil)
	}
	firstTemp.release(&m.memory)
	secondTemp.release(&m.memory)
}

func (s *sum) Backward(gradient *buffer[float32]) {
	if s.hasEpilogue() {
		s.mask(gradient.data, false)
	}
	s.In[0].addGradient(gradient.data)
	if s.Node.Op == graph.Sub {
		s.model.floats.Mul(gradient.data, gradient.data, minusOne, geometry.Batch(s.Out.Shape), nil)
	}
	s.In[1].giveGradient(gradient)
}
