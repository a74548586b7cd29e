package scores

import (
	"fmt"
	"slices"
	"strconv"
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
