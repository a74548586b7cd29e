package train

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/geometry"
	"github.com/qatkit/qatkit/internal/scores"
	"github.com/qatkit/qatkit/kernels"
)

// Loss says how far an output is from its target.
//
// The zero value chooses by the target: cross-entropy for integers, and mean squared error for floats.
type Loss struct {
	name string
	// weight counts only if weighted is set, so that the zero value has the weight 1.
	weight   float64
	weighted bool
	bind     func(pairing) (criterion, error)
}

// Times gives the loss with a weight in the sum over all outputs. A weight of 0 leaves an output out.
func (l Loss) Times(weight float64) Loss {
	l.weight, l.weighted = weight*l.factor(), true
	return l
}

func (l Loss) factor() float64 {
	if l.weighted {
		return l.weight
	}
	return 1
}

// String names the loss and its weight.
func (l Loss) String() string {
	name := l.name
	if name == "" {
		name = "default"
	}
	if l.factor() != 1 {
		name = fmt.Sprint(l.factor(), " × ", name)
	}
	return name
}

// orDefault resolves the zero value.
func (l Loss) orDefault(labels bool) Loss {
	switch {
	case l.bind != nil:
		return l
	case labels:
		return CrossEntropy().Times(l.factor())
	default:
		return MeanSquaredError().Times(l.factor())
	}
}

// pairing is what a loss is told of an output and its target.
type pairing struct {
	output, target []int
	// labels is set if the target holds integers.
	labels bool
	kind   scores.Kind
	// teacher is set if the target is a teacher's output.
	teacher *teacherOutput
	team    *kernels.Team
}

type teacherOutput struct {
	kind        scores.Kind
	temperature float64
}

// criterion is a loss for one pairing.
type criterion interface {
	// measure gives the loss of y, and adds its gradient, times weight, to dy.
	measure(dy, y, target []float32, weight float32) (float64, error)
}

// lossSpan is about how many values one task of a loss takes.
const lossSpan = 1 << 13

// MeanSquaredError is the mean of the squared differences between an output and a target of its shape.
func MeanSquaredError() Loss { return Loss{name: "mean squared error", bind: newSquaredError} }

type squaredError struct {
	team          *kernels.Team
	task          func(thread, index int)
	sums          []float64
	dy, y, target []float32
	slope         float32
}

func newSquaredError(p pairing) (criterion, error) {
	if !slices.Equal(geometry.Squeezed(p.output), geometry.Squeezed(p.target)) {
		return nil, fmt.Errorf("mean squared error needs a target of the output's shape %v, not %v", p.output, p.target)
	}
	e := &squaredError{team: p.team, sums: make([]float64, (graph.Elements(p.output)-1)/lossSpan+1)}
	e.task = e.run
	return e, nil
}

func (e *squaredError) measure(dy, y, target []float32, weight float32) (float64, error) {
	e.dy, e.y, e.target, e.slope = dy, y, target, 2*weight/float32(len(y))
	e.team.Run(len(e.sums), e.task)
	return total(e.sums) / float64(len(y)), nil
}

func (e *squaredError) run(_, index int) {
	from := index * lossSpan
	y := e.y[from:min(from+lossSpan, len(e.y))]
	dy, target := e.dy[from:][:len(y)], e.target[from:][:len(y)]
	var sum float64
	for i, value := range y {
		difference := value - target[i]
		dy[i] += difference * e.slope
		sum += float64(difference * difference)
	}
	e.sums[index] = sum
}

// total adds the results of tasks in their order, which does not depend on who ran them.
func total(sums []float64) float64 {
	var sum float64
	for _, part := range sums {
		sum += part
	}
	return sum
}
