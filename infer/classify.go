package infer

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/engine"
	"github.com/qatkit/qatkit/internal/scores"
	"github.com/qatkit/qatkit/preprocess"
)

// ErrNotClassifier is the cause when Classify is given a model whose outputs are not class scores.
// Preprocess and then Run or RunNamed give the outputs of any model.
var ErrNotClassifier = errors.New("the model is not a classifier")

// Prediction is how likely a model finds one class.
type Prediction struct {
	Class int
	// Label is the name that the model carries for the class, or else its number.
	Label       string
	Probability float32
}

// classifier is what Classify needs of the graph.
type classifier struct {
	settings preprocess.Settings
	classes  []string
	// scored says that the output holds probabilities already, and not logits.
	scored bool
	// err says why the model takes no images, which is no fault until it is given one.
	err error
}

func classifierOf(g *graph.Graph) classifier {
	settings, noSettings := preprocess.ForModel(g)
	classes, noClasses := preprocess.Classes(g)
	return classifier{settings, classes, scores.KindOf(g.Outputs[0].Node) != scores.Logits, errors.Join(noSettings, noClasses)}
}

// Classes gives the class names that the model carries, by index, or nil.
func (m *Model) Classes() []string { return slices.Clone(m.classifier.classes) }

// Preprocess turns an image into a batch of one for a model with one input, by the settings saved in
// the model. Without any, it stretches the image to the input's nominal size, with values in [0, 1].
func (m *Model) Preprocess(img image.Image) (Tensor, error) {
	c, inputs := &m.classifier, m.engine.Inputs()
	switch {
	case len(inputs) != 1:
		return Tensor{}, fmt.Errorf("the model takes %q, not one image", names(inputs))
	case c.err != nil:
		return Tensor{}, c.err
	case img == nil:
		return Tensor{}, errors.New("the image is nil")
	}
	shape := append([]int{1}, c.settings.Shape()...)
	values := make([]float32, graph.Elements(shape))
	if err := c.settings.Apply(values, img); err != nil {
		return Tensor{}, err
	}
	return Tensor(inputs[0].Encode(shape, values)), nil
}

// Classify gives every class of an image, the likeliest first. It prepares the image as Preprocess
// does, and takes the softmax of the output unless the model ends in a softmax or a sigmoid.
func (m *Model) Classify(img image.Image) ([]Prediction, error) {
	if outputs := m.engine.Outputs(); len(outputs) != 1 {
		return nil, fmt.Errorf("%w: it gives %q, not one score for each class", ErrNotClassifier, names(outputs))
	}
	x, err := m.Preprocess(img)
	if err != nil {
		return nil, err
	}
	y, err := m.Run(x)
	if err != nil {
		return nil, err
	}
	values, classes := (*engine.Tensor)(&y).AppendValues(nil, m.engine.Outputs()[0].Codes), m.classifier.classes
	if len(values) > 1 && !slices.Contains(y.Shape, len(values)) {
		return nil, fmt.Errorf("%w: its output has shape %v, not one score for each class", ErrNotClassifier, y.Shape)
	}
	if classes != nil && len(classes) != len(values) {
		return nil, fmt.Errorf("the model gives %d scores, but carries %d class names", len(values), len(classes))
	}
	if !m.classifier.scored {
		if len(values) == 1 {
			return nil, fmt.Errorf("%w: it gives one value, not a score for each class", ErrNotClassifier)
		}
		logs := make([]float64, len(values))
		scores.Of(values, []int{1, len(values)}).LogSoftmax(logs, 0, scores.Logits, 1)
		for class, log := range logs {
			values[class] = float32(math.Exp(log))
		}
	}
	predictions := make([]Prediction, len(values))
	for class, score := range values {
		predictions[class] = Prediction{class, strconv.Itoa(class), score}
		if classes != nil {
			predictions[class].Label = classes[class]
		}
	}
	sort.SliceStable(predictions, func(i, j int) bool { return cmp.Less(predictions[j].Probability, predictions[i].Probability) })
	return predictions, nil
}
