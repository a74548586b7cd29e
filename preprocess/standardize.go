package preprocess

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

func notFinite(v float32) bool { return v-v != 0 }

// checkStandardization checks a mean and a deviation for so many channels or columns.
func checkStandardization(mean, deviation []float32, count int, what string) error {
	switch lengths := []int{0, 1, count}; {
	case !slices.Contains(lengths, len(mean)) || !slices.Contains(lengths, len(deviation)):
		return fmt.Errorf("the mean %v and the deviation %v each need one value, or one for each of %d %s", mean, deviation, count, what)
	case slices.ContainsFunc(mean, notFinite):
		return fmt.Errorf("the mean %v must be finite", mean)
	case slices.ContainsFunc(deviation, func(v float32) bool { return v <= 0 || notFinite(v) }):
		return fmt.Errorf("the deviation %v must be positive and finite", deviation)
	}
	return nil
}

// pick reads a list that has an entry for each index, one for all, or none.
func pick(list []float32, index int, otherwise float32) float32 {
	if len(list) == 0 {
		return otherwise
	}
	return list[min(index, len(list)-1)]
}

func checkRoom(dst []float32, shape []int) error {
	if want := graph.Elements(shape); len(dst) != want {
		return fmt.Errorf("a sample of the shape %v has %d elements, not %d", shape, want, len(dst))
	}
	return nil
}
