package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph/size"
)

// Condition is a guard on the input shapes of a model.
type Condition struct {
	// Holds is an expression, as in Attrs.Sizes, that must not be 0.
	Holds string `json:"holds"`
	// Otherwise is the error if it is.
	Otherwise string `json:"otherwise"`
}

// settings points at those that Sizes can replace, in its order.
func (n *Node) settings() (settings []any) {
	each := func(list []int) {
		for i := range list {
			settings = append(settings, &list[i])
		}
	}
	switch {
	case n.Op == Reshape || n.Op == Expand || n.Op == TopK:
		each(n.Dims)
	case n.Op == Slice:
		for i := range n.Spans {
			settings = append(settings, &n.Spans[i].Start, &n.Spans[i].End)
		}
	case n.Op == Pad && n.Pad != nil:
		each(n.Pad.Before)
		each(n.Pad.After)
	case n.Op == Resize && n.Resize != nil:
		each(n.Resize.Sizes)
		for i := range n.Resize.Factors {
			settings = append(settings, &n.Resize.Factors[i])
		}
	case n.Op == Size:
		settings = append(settings, &n.Number)
	case n.Op == Choose:
		settings = append(settings, &n.Axis)
	}
	return settings
}

// At evaluates the symbolic Sizes of n for the model's input shapes, in order. It gives a copy with those attributes
// filled in, or n itself if it has none.
func (n *Node) At(inputs [][]int) (*Node, error) {
	if n.Sizes == nil {
		return n, nil
	}
	twin := *n
	twin.Attrs = n.Attrs.clone() //nolint:staticcheck // n.clone would read as a copy of the node
	twin.Sizes = nil
	settings := twin.settings()
	for i, text := range n.Sizes {
		if text == "" {
			continue
		}
		v, err := size.Eval(text, inputs)
		if err != nil {
			return nil, err
		}
		switch setting := settings[i].(type) {
		case *float32:
			*setting = float32(v)
		case *float64:
			*setting = v
		case *int:
			*setting = size.Narrow(v)
		}
	}
	return &twin, specs[n.Op].check(&twin)
}

// varies reports whether Sizes replaces a setting.
func (n *Node) varies(setting int) bool { return setting < len(n.Sizes) && n.Sizes[setting] != "" }

func (n *Node) checkSizes() error {
	if count := len(n.settings()); n.Sizes != nil && len(n.Sizes) != count {
		return fmt.Errorf("it has %d size expressions for %d settings", len(n.Sizes), count)
	}
	if len(n.Requires) > 0 && n.Op != Input {
		return errors.New("only an input can have conditions")
	}
	return nil
}

// meets checks the conditions of an input.
func (n *Node) meets(inputs [][]int) error {
	for _, c := range n.Requires {
		if v, err := size.Eval(c.Holds, inputs); err != nil {
			return err
		} else if v == 0 {
			return errors.New(c.Otherwise)
		}
	}
	return nil
}

// InputShapes picks the input shapes, in order, out of the result of Shapes.
func (g *Graph) InputShapes(shapes map[*Node][]int) (inputs [][]int) {
	for _, in := range g.Inputs() {
		inputs = append(inputs, shapes[in])
	}
	return inputs
}

// IsConstant reports whether n is computed from parameters alone, and so is the same in every run.
func (n *Node) IsConstant() bool {
	return n.Op != Input && n.Sizes == nil && !slices.ContainsFunc(n.Inputs, func(in *Node) bool { return in != nil && in.Op != Param })
}
