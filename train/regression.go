package train

import (
	"fmt"
	"math"

	"github.com/qatkit/qatkit/autograd/ranks"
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

// MeanAbsoluteError is the mean of their distances, or L1.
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
		e := &meanDistance{distance: d, group: p.group}
		e.spans.cut(p, func(from, to int) float64 { return e.distance(e.dy[from:to], e.y[from:to], e.target[from:to], e.slope) })
		return e, nil
	}}
}

type meanDistance struct {
	distance      distance
	spans         spans
	group         *ranks.Group
	dy, y, target []float32
	slope         float32
}

func (e *meanDistance) measure(dy, y, target []float32, weight float32) (float64, error) {
	count := e.group.Total(float64(len(y)))
	e.dy, e.y, e.target, e.slope = dy, y, target, weight/float32(count)
	return e.spans.sum() / count, nil
}

// spans shares the values of an output among threads.
type spans struct {
	team *kernels.Team
	task func(thread, index int)
	sums []float64
}

func (s *spans) cut(p pairing, part func(from, to int) float64) {
	count := graph.Elements(p.output)
	s.team, s.sums = p.team, make([]float64, (count-1)/lossSpan+1)
	s.task = func(_, index int) { s.sums[index] = part(index*lossSpan, min((index+1)*lossSpan, count)) }
}

func (s *spans) sum() float64 {
	s.team.Run(len(s.sums), s.task)
	return total(s.sums)
}
