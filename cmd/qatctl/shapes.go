package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/graph"
)

var errNoShape = errors.New("the model does not say what size it takes; give one with --shape")

// shapeFlags give shapes to the inputs of a model that is run without data.
type shapeFlags struct {
	batch  int
	shapes []namedShape
}

func (f *shapeFlags) register(cmd *cobra.Command) {
	intFlag(cmd, &f.batch, "batch", 1, unbounded, "batch size (default from the input shape)")
	shapesFlag(cmd, &f.shapes, "shape", "input shape, such as 1x3x224x224 (default the model's)")
}

// resolve gives each input the shape that the flags ask for, or else its nominal one.
func (f *shapeFlags) resolve(g *graph.Graph) (map[string][]int, error) {
	inputs, shapes := g.Inputs(), map[string][]int{}
	for _, in := range inputs {
		shapes[in.Name] = slices.Clone(in.Dims)
	}
	for _, s := range f.shapes {
		if s.name == "" {
			if len(inputs) != 1 {
				return nil, wrongCallf("it has %d inputs, so --shape needs a name: --shape NAME=%s", len(inputs), shapeText(s.shape))
			}
			s.name = inputs[0].Name
		}
		shapes[s.name] = slices.Clone(s.shape)
	}
	for _, in := range inputs {
		if len(shapes[in.Name]) == 0 {
			return nil, fmt.Errorf("input %q: %w", in.Name, errNoShape)
		}
		if f.batch > 0 {
			shapes[in.Name][min(in.Axis, len(shapes[in.Name])-1)] = f.batch
		}
	}
	_, err := g.Fit(shapes)
	return shapes, err
}
