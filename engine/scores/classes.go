package scores

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// Fits reports whether an output of a shape has that many classes: a score for each, or a single score for two.
func Fits(shape []int, classes int) bool {
	return len(shape) > 1 && slices.Contains(shape[1:], classes) || classes == 2 && Alone(shape)
}

// Alone reports whether an output has a single score for each sample or pixel.
func Alone(shape []int) bool {
	return len(shape) < 2 || slices.Max(shape[1:]) == 1 || len(shape) > 2 && (shape[1] == 1 || len(shape) == 4 && shape[3] == 1 && shape[2] > 1)
}

// Numbers gives the class names "0", "1" and so on.
func Numbers(classes int) []string {
	names := make([]string, classes)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}

// CheckLabel accepts Unlabeled, and the numbers of the classes.
func CheckLabel(label float32, classes int) error {
	if label == Unlabeled || IsLabel(label, classes) {
		return nil
	}
	return fmt.Errorf("the label %v is not one of the %d classes, which count from 0; if it marks what has no class, leave it out with --ignore-label or data.Ignoring", label, classes)
}

// IsLabel reports whether a value is a class index below classes.
func IsLabel(value float32, classes int) bool {
	return value >= 0 && value < float32(classes) && value == float32(int(value))
}

// Labelled gives the shapes under which to read an output and its labels. An output that has its classes on the last
// axis, as TensorFlow's do, becomes a row for each label.
func Labelled(output, labels []int) (_, _ []int) {
	last := len(output) - 1
	if last < 2 || output[last] < 2 || !slices.Equal(geometry.Squeezed(output[:last]), geometry.Squeezed(labels)) || LabelsFit(output, labels) {
		return output, labels
	}
	return []int{graph.Elements(labels), output[last]}, []int{graph.Elements(labels)}
}

// LabelsFit reports whether labels of a shape have one for each position of an output with its classes on axis 1.
func LabelsFit(output, labels []int) bool {
	return len(output) > 1 && slices.Equal(geometry.Squeezed(slices.Concat(output[:1], output[2:])), geometry.Squeezed(labels))
}

// Choices is a Table of scores of a known Kind.
type Choices struct {
	Table
	Kind Kind
}

// ForLabels reads an output as class scores for labels of the given shape, if they match. A single score is binary.
func ForLabels(values []float32, output, labels []int, kind Kind) (Choices, bool) {
	if output, labels = Labelled(output, labels); LabelsFit(output, labels) && output[1] > 1 {
		return Choices{Of(values, output), kind}, true
	}
	if !Alone(output) || graph.Elements(labels) != len(values) {
		return Choices{}, false
	}
	return Binary(values, kind), true
}

// Binary reads each score as a choice between two classes, no and yes.
func Binary(values []float32, kind Kind) Choices {
	pairs := make([]float32, 2*len(values))
	for i, score := range values {
		if pairs[2*i+1] = score; kind != Logits {
			pairs[2*i] = 1 - score
		}
	}
	if kind == Independent {
		kind = Probabilities
	}
	return Choices{Table{pairs, 2, 1}, kind}
}
