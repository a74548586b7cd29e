package scores

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/geometry"
)

// Fits reports whether an output of a shape scores so many classes: one by one, or two of them with one score.
func Fits(shape []int, classes int) bool {
	return len(shape) > 1 && slices.Contains(shape[1:], classes) || classes == 2 && Alone(shape)
}

// Alone reports whether an output has one score for a sample or a pixel.
func Alone(shape []int) bool {
	return len(shape) < 2 || slices.Max(shape[1:]) == 1 || len(shape) > 2 && (shape[1] == 1 || len(shape) == 4 && shape[3] == 1 && shape[2] > 1)
}

// Numbers names classes that have no other names.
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

// IsLabel reports whether a value is the number of one of so many classes.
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
