package train

import (
	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/quant"
)

// scaleSolver moves learned scales by Adam on their logarithms, so that they stay positive and a
// step is the same share of a small scale as of a large one.
//
// The values of its slots are only the steps. The scales themselves are all the state there is,
// so calibrating or loading them needs no notice.
type scaleSolver struct {
	*Solver
	scales []*autograd.Param
}

func (s *scaleSolver) add(p *autograd.Param) {
	s.Solver.add(make([]float32, len(p.Values)))
	s.slots[len(s.scales)].gradient = make([]float32, len(p.Values))
	s.scales = append(s.scales, p)
}

// gather takes the gradients of the logarithms from those of the scales.
func (s *scaleSolver) gather() {
	for i, p := range s.scales {
		for c, slope := range p.Gradient() {
			s.slots[i].gradient[c] = slope * p.Values[c]
		}
	}
}

func (s *scaleSolver) step(scale float64) {
	s.Solver.step(scale)
	for i, p := range s.scales {
		steps := s.slots[i].values
		for c, step := range steps {
			if !p.Node.Observer.Frozen && p.Values[c] > 0 { // zero until it has seen data
				p.Values[c] = float32(min(max(float64(p.Values[c])*quant.Exp(float64(step)), quant.MinScale), 1/quant.MinScale))
			}
		}
		clear(steps)
	}
}
