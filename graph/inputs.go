package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/internal/naming"
)

// Fit is Shapes for input shapes from a user. It needs exactly one for each input, and its error says what to change if
// the data looks transposed or lacks an axis.
func (g *Graph) Fit(inputs map[string][]int) (map[*Node][]int, error) {
	var names []string
	for _, in := range g.Inputs() {
		names = append(names, in.Name)
	}
	if given := naming.Sorted(inputs); len(given) != len(names) || slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(given, name) }) {
		return nil, fmt.Errorf("the model takes the inputs %q, but was given %q", names, given)
	}
	shapes, err := g.shapesAtNominalRank(inputs)
	if err == nil {
		return shapes, nil
	}
	var given []string
	for _, in := range g.Inputs() {
		text := fmt.Sprintf("input %q has the shape %v", in.Name, inputs[in.Name])
		if in.Dims != nil {
			text += fmt.Sprintf(", where the model was made for %v", in.Dims)
		}
		given = append(given, text)
	}
	subject := strings.Join(given, "; ")
	for _, r := range rearrangements {
		if g.fitsAfter(inputs, r.apply) {
			return nil, fmt.Errorf("%s: %s (%w)", subject, r.advice, err)
		}
	}
	return nil, fmt.Errorf("%s: %w", subject, err)
}

// rearrangements are the usual mistakes in the layout of data. Each applies to two axes or more.
var rearrangements = []struct {
	advice string
	apply  func(shape []int) []int
}{
	{
		"the data looks channels-last, but the model is channels-first; move the last axis to second place, as numpy.moveaxis(x, -1, 1) does",
		func(s []int) []int { return slices.Concat(s[:1], s[len(s)-1:], s[1:len(s)-1]) },
	},
	{
		"the data looks channels-first, but the model is channels-last; move the second axis to the end, as numpy.moveaxis(x, 1, -1) does",
		func(s []int) []int { return slices.Concat(s[:1], s[2:], s[1:2]) },
	},
	{
		"the data seems to lack the channel axis; add it, as x[:, None] does",
		func(s []int) []int { return slices.Concat(s[:1], []int{1}, s[1:]) },
	},
	{
		"the data seems to lack the batch axis; add it, as x[None] does",
		func(s []int) []int { return slices.Concat([]int{1}, s) },
	},
	{
		"the data looks like one channels-last sample, but the model takes a channels-first batch; use numpy.moveaxis(x, -1, 0)[None]",
		func(s []int) []int { return slices.Concat([]int{1}, s[len(s)-1:], s[:len(s)-1]) },
	},
}

// fitsAfter tries a rearrangement on all inputs together, and then on each of the first few alone.
func (g *Graph) fitsAfter(inputs map[string][]int, rearrange func([]int) []int) bool {
	const few = 8 // keeps the cost linear in the size of the graph
	all := g.Inputs()
	for _, group := range append([][]*Node{all}, slices.Collect(slices.Chunk(all[:min(len(all), few)], 1))...) {
		changed := maps.Clone(inputs)
		for _, in := range group {
			if shape := inputs[in.Name]; len(shape) >= 2 {
				changed[in.Name] = rearrange(shape)
			}
		}
		if _, err := g.shapesAtNominalRank(changed); err == nil {
			return true
		}
	}
	return false
}

func (g *Graph) shapesAtNominalRank(inputs map[string][]int) (map[*Node][]int, error) {
	for _, in := range g.Inputs() {
		if rank := len(inputs[in.Name]); in.Dims != nil && rank != len(in.Dims) && (rank > 0 || !slices.Equal(in.Dims, []int{1})) { // which stands for a scalar
			return nil, in.Wrap(fmt.Errorf("it takes %d axes, not %d", len(in.Dims), rank))
		}
	}
	return g.Shapes(inputs)
}
