package train

import (
	"fmt"
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
)

// MeanSquaredError is the mean of the squared differences between an output and a target of its shape.
func MeanSquaredError() Loss {
	return regression("mean squared error", func(dy, y, target []float32, slope float32) (sum float64) {
		for i, value := range y {
			difference := value - target[i]
			dy[i] += difference * (2 * slope)
			sum += float64(difference * difference)
		}
		return sum
	})
}

// MeanAbsoluteError is the L1 loss: the mean absolute difference between an output and a target of its shape.
func MeanAbsoluteError() Loss {
	return regression("mean absolute error", func(dy, y, target []float32, slope float32) (sum float64) {
		for i, value := range y {
			if value > target[i] {
				dy[i] += slope
			} else if value < target[i] {
				dy[i] -= slope
			}
			sum += math.Abs(float64(value - target[i]))
		}
		return sum
	})
}

// distance sums a loss over some values, and adds slope times its gradient to dy.
type distance func(dy, y, target []float32, slope float32) float64

func regression(name string, d distance) Loss {
	return Loss{name: name, bind: func(p pairing) (criterion, error) {
		if !p.sameShape() {
			return nil, fmt.Errorf("%s needs a target of the output's shape %v, not %v", name, p.output, p.target)
		}
		s := newSpans(p.team, graph.Elements(p.output), lossSpan, func(s *spans, _, from, to int) float64 {
			return d(s.dy[from:to], s.y[from:to], s.target[from:to], float32(s.slope))
		})
		return func(dy, y, target []float32, weight float32) (float64, error) {
			count := p.group.Total(float64(len(y)))
			return s.sum(dy, y, target, float64(weight/float32(count))) / count, nil
		}, nil
	}}
}

// spans splits the work of a loss among threads.
type spans struct {
	team *kernels.Team
	task func(thread, index int)
	sums []float64
	// These are the arguments of the sum that is running.
	dy, y, target []float32
	slope         float64
}

// newSpans cuts count items into spans of a length. part gives the loss of one, and adds slope times its gradient to dy.
func newSpans(team *kernels.Team, count, length int, part func(s *spans, thread, from, to int) float64) *spans {
	s := &spans{team: team, sums: make([]float64, (count-1)/length+1)}
	s.task = func(thread, index int) { s.sums[index] = part(s, thread, index*length, min((index+1)*length, count)) }
	return s
}

func (s *spans) sum(dy, y, target []float32, slope float64) float64 {
	s.dy, s.y, s.target, s.slope = dy, y, target, slope
	s.team.Run(len(s.sums), s.task)
	return total(s.sums)
}
