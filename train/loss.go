package train

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// Loss is the loss function of an output. Positions that the model's attention mask hides are left out, except by Custom.
//
// The zero value chooses by the target: cross-entropy for class labels or one-hot targets, binary cross-entropy for other
// integers of the output's shape, and mean squared error for floats.
type Loss struct {
	name string
	// weight counts only if weighted is set, so that the zero value has the weight 1.
	weight   float64
	weighted bool
	bind     func(pairing) (criterion, error)
	// classifies says that it reads the output as scores, and entropic that it is a cross-entropy, which alone takes the shaping.
	classifies, entropic bool
	// binary says that it reads a target of the output's shape as a yes or a no for each score, and not as one distribution.
	binary bool
	// custom says that it is the user's, and sees an output in its own shape.
	custom bool
	shaping
}

// shaping changes how a cross-entropy reads the labels.
type shaping struct {
	classWeights []float64
	balanced     bool
	smoothing    float64
}

// Weighted gives a cross-entropy with class weights, like PyTorch's weight. In a binary one they are its pos_weight; for
// a single output, two weights are those of the negative and the positive class.
func (l Loss) Weighted(weights ...float64) Loss {
	l.classWeights, l.balanced = slices.Clone(weights), false
	return l
}

// Balanced is Weighted by the inverse frequency of each class in the data of a Run.
func (l Loss) Balanced() Loss {
	l.classWeights, l.balanced = nil, true
	return l
}

// Smoothed gives a cross-entropy with label smoothing, like PyTorch's label_smoothing.
func (l Loss) Smoothed(share float64) Loss {
	l.smoothing = share
	return l
}

func (l Loss) validate(name string) error {
	problems := []error{checkAmount("the weight of "+name, l.factor()), checkShare("the label smoothing of "+name, l.smoothing)}
	for _, weight := range l.classWeights {
		problems = append(problems, checkAmount("a class weight of "+name, weight))
	}
	return errors.Join(problems...)
}

// Plus gives the weighted sum of two losses of one output, such as a cross-entropy and Dice. Either may be the zero
// value. Weighted, Balanced and Smoothed on the sum apply to the first.
func (l Loss) Plus(other Loss) Loss {
	first := l
	first.shaping = shaping{}
	both := Loss{name: first.String() + " + " + other.String(), classifies: l.classifies || other.classifies, entropic: l.bind == nil || l.entropic, shaping: l.shaping}
	both.binary, both.custom = l.binary || !l.classifies && other.binary, l.custom || other.custom
	parts := []Loss{first, other}
	both.bind = func(p pairing) (criterion, error) {
		var criteria []criterion
		for _, part := range parts {
			c, err := part.orDefault(p).bind(p)
			if err = cmp.Or(err, part.validate(part.String())); err != nil {
				return nil, err
			}
			criteria, p.shaping = append(criteria, c), other.shaping
		}
		return func(dy, y, target []float32, weight float32) (sum float64, _ error) {
			for i, measure := range criteria {
				loss, err := measure(dy, y, target, weight*float32(parts[i].factor()))
				if err != nil {
					return 0, err
				}
				sum += parts[i].factor() * loss
			}
			return sum, nil
		}, nil
	}
	return both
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

const mostWeightsShown = 32

// String names the loss and its weight.
func (l Loss) String() string {
	name := cmp.Or(l.name, "default")
	if l.balanced {
		name += " with balanced classes"
	} else if l.classWeights != nil {
		name += fmt.Sprintf(" with the class weights %.4g", l.classWeights[:min(len(l.classWeights), mostWeightsShown)])
	}
	if l.smoothing != 0 {
		name += fmt.Sprint(", smoothed by ", l.smoothing)
	}
	if l.factor() != 1 {
		name = fmt.Sprint(l.factor(), " × ", name)
	}
	return name
}

// orDefault resolves the zero value.
func (l Loss) orDefault(p pairing) Loss {
	resolved := MeanSquaredError()
	switch {
	case l.bind != nil:
		return l
	case p.labels && p.sameShape():
		resolved = BinaryCrossEntropy()
	case p.labels:
		resolved = CrossEntropy()
	}
	resolved.shaping = l.shaping
	return resolved.Times(l.factor())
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
	// group holds the rest of the batch, unless it is nil.
	group *ranks.Group
	shaping
}

// labelsFit reports whether the target has a label for each position of the output.
func (p pairing) labelsFit() bool {
	return p.labels && scores.LabelsFit(p.output, p.target)
}

// sameShape reports whether the target has a value for each of the output's.
func (p pairing) sameShape() bool {
	return slices.Equal(geometry.Squeezed(p.output), geometry.Squeezed(p.target))
}

type teacherOutput struct {
	kind        scores.Kind
	temperature float64
}

// criterion is a loss for one pairing. It gives the loss of y, and adds its gradient, times weight, to dy. The results of
// all ranks add up to the whole batch's.
type criterion func(dy, y, target []float32, weight float32) (float64, error)

// lossSpan is about how many values one task of a loss takes.
const lossSpan = 1 << 13

// total adds the results of tasks in their order, which does not depend on who ran them.
func total(sums []float64) float64 {
	var sum float64
	for _, part := range sums {
		sum += part
	}
	return sum
}
