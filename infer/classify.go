package infer

import (
	"errors"
	"fmt"
	"image"
	"math"
	"slices"
	"strconv"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/preprocess"
)

// ErrNotClassifier is the cause when Classify is given a model whose outputs are not class scores.
// Preprocess and then Run or RunNamed give the outputs of any model.
var ErrNotClassifier = errors.New("the model is not a classifier")

// Prediction is a class and its probability.
type Prediction struct {
	Class int
	// Label is the class name, or its number if the model has no names.
	Label       string
	Probability float32
}

// classifier is what Predict needs of the graph.
type classifier struct {
	classes []string
	kind    scores.Kind
	// saturates is set if an infinite input only gives the largest or the least code.
	saturates bool
	err       error
}

func classifierOf(g *graph.Graph) classifier {
	classes, err := preprocess.Classes(g)
	return classifier{classes, scores.KindOf(g.Outputs[0].Node), saturates(g), err}
}

// saturates reports whether the inputs are quantized before any output, or any operation that combines their values.
func saturates(g *graph.Graph) bool {
	unbounded := map[*graph.Node]bool{}
	for _, n := range g.Nodes {
		operands := 0
		for _, x := range n.Inputs {
			if unbounded[x] {
				operands++
			}
		}
		keepsApart := n.Traits().Reach == op.Copy || n.Op == graph.Pad || operands == 1 && (n.Traits().Reach == op.Value || n.Traits().Reach == op.Channel)
		if operands > 0 && !keepsApart {
			return false
		}
		unbounded[n] = n.Type().IsFloat() && (n.Op == graph.Input || operands > 0)
	}
	return !slices.ContainsFunc(g.Outputs, func(out graph.Output) bool { return unbounded[out.Node] })
}

// Classes returns the model's class names, or nil.
func (m *Model) Classes() []string { return slices.Clone(m.classifier.classes) }

// Classify is Preprocess and then Predict.
func (m *Model) Classify(img image.Image) ([]Prediction, error) {
	if err := m.checkClassifier(); err != nil {
		return nil, err
	}
	x, err := m.Preprocess(img)
	if err != nil {
		return nil, err
	}
	return m.Predict(x)
}

func (m *Model) checkClassifier() error {
	if outputs := m.engine.Outputs(); len(outputs) != 1 {
		return fmt.Errorf("%w: it gives %q, not one score for each class", ErrNotClassifier, names(outputs))
	}
	return m.classifier.err
}

// Predict runs a batch of one and returns every class, the most probable first. It applies softmax unless the model
// ends in a softmax or a sigmoid. A single output with two class names is the score of the second.
//
// An infinite value is an [*InputError] unless the model quantizes its input, and so is one that makes the scores NaN.
func (m *Model) Predict(x Tensor) ([]Prediction, error) {
	if err := m.checkClassifier(); err != nil {
		return nil, err
	}
	y, err := m.Run(x)
	if err != nil {
		return nil, err
	}
	input := m.engine.Inputs()[0].Name
	if !m.classifier.saturates { // the scores may not show it, since a ReLU makes 0 of NaN
		if at := slices.IndexFunc(x.Floats, func(v float32) bool { return math.IsInf(float64(v), 0) }); at >= 0 {
			return nil, &InputError{fmt.Errorf("input %q: the value at index %d is %v; replace it with a finite number", input, at, x.Floats[at])}
		}
	}
	return m.Interpret(y)
}

// Interpret turns the model's first output into predictions, as Predict does. Use it for a model with several inputs.
func (m *Model) Interpret(y Tensor) (_ []Prediction, err error) {
	if m.classifier.err != nil {
		return nil, m.classifier.err
	}
	input := m.engine.Inputs()[0].Name
	values, classes := (*engine.Tensor)(&y).AppendValues(nil, m.engine.Outputs()[0].Codes), m.classifier.classes
	if len(values) > 1 && !slices.Contains(y.Shape, len(values)) {
		return nil, fmt.Errorf("%w: its output has shape %v, not one score for each class", ErrNotClassifier, y.Shape)
	}
	if values, err = m.classifier.probabilities(values); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(values, func(v float32) bool { return math.IsNaN(float64(v)) }) {
		return nil, &InputError{fmt.Errorf("input %q: the model's scores for it are NaN; scale its values as those of the training data were", input)}
	}
	// Sorting integers takes a fifth of the time of a stable sort, which would rival a small model's.
	keys := make([]int64, len(values))
	for class, score := range values {
		bits := int32(math.Float32bits(score + 0))
		keys[class] = int64(^(bits^bits>>31&math.MaxInt32))<<32 | int64(class)
	}
	slices.Sort(keys)
	predictions := make([]Prediction, len(values))
	for i, key := range keys {
		p := &predictions[i]
		if p.Class, p.Probability = int(int32(key)), values[int32(key)]; classes != nil {
			p.Label = classes[p.Class]
		} else {
			p.Label = strconv.Itoa(p.Class)
		}
	}
	return predictions, nil
}

func (c *classifier) probabilities(values []float32) ([]float32, error) {
	switch {
	case len(values) == 1 && len(c.classes) == 2:
		second := float32(c.kind.Probability(values[0]))
		return []float32{1 - second, second}, nil
	case c.classes != nil && len(c.classes) != len(values):
		return nil, fmt.Errorf("the model gives %d scores, but carries %d class names", len(values), len(c.classes))
	case c.kind != scores.Logits:
		return values, nil
	case len(values) == 1:
		return nil, fmt.Errorf("%w: it gives one value, not a score for each class", ErrNotClassifier)
	}
	logs := make([]float64, len(values))
	scores.Of(values, []int{1, len(values)}).LogSoftmax(logs, 0, scores.Logits, 1)
	for class, log := range logs {
		values[class] = float32(math.Exp(log))
	}
	return values, nil
}
