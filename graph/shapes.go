package graph

import (
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph/size"
)

// Limits on one tensor, far above real use. They keep index arithmetic from overflowing.
const (
	MaxRank     = 8
	MaxElements = math.MaxInt32
)

// CheckShape returns an error for a shape that has no elements or exceeds the limits.
func CheckShape(shape []int) error {
	if len(shape) > MaxRank {
		return fmt.Errorf("%d axes are more than the limit of %d", len(shape), MaxRank)
	}
	count := 1
	for _, size := range shape {
		if size < 1 {
			return fmt.Errorf("shape %v has no elements", shape)
		}
		if size > MaxElements/count {
			return fmt.Errorf("shape %v has more than the limit of %d elements", shape, MaxElements)
		}
		count *= size
	}
	return nil
}

// Shapes gives the shape of every node of a verified graph. An input that is not in inputs has its
// nominal shape.
func (g *Graph) Shapes(inputs map[string][]int) (map[*Node][]int, error) {
	shapes := make(map[*Node][]int, len(g.Nodes))
	var sizes [][]int
	var c shapeCall // whose operands' memory serves every node
	for _, n := range g.Inputs() {
		shape, given := inputs[n.Name]
		err := CheckShape(shape)
		if !given {
			shape, err = n.Shape()
		}
		if err != nil {
			return nil, n.Wrap(err)
		}
		shapes[n], sizes = shape, append(sizes, shape)
	}
	for _, n := range g.Nodes {
		if n.Op == Input {
			if err := n.meets(sizes); err != nil {
				return nil, err
			}
			continue
		}
		c.in = slices.Grow(c.in[:0], len(n.Inputs))[:len(n.Inputs)]
		for slot, in := range n.Inputs {
			c.in[slot] = size.AppendFixed(c.in[slot][:0], shapes[in]...)
		}
		var err error
		if c.Node, err = n.At(sizes); err == nil {
			_, shapes[n], err = c.shape()
		}
		if err != nil {
			return nil, n.Wrap(err)
		}
	}
	return shapes, nil
}

// Shape infers the shape of a verified node from its operands' shapes. It ignores Sizes: call At first.
func (n *Node) Shape(operands ...[]int) ([]int, error) {
	in := make([]size.Shape, len(operands))
	for slot, shape := range operands {
		in[slot] = size.Fixed(shape...)
	}
	_, shape, err := shapeCall{Node: n, in: in}.shape()
	return shape, err
}

// SymbolicShape is Shape for symbolic sizes. Its checks use their nominal values.
func (n *Node) SymbolicShape(inputs []size.Shape, operands ...size.Shape) (size.Shape, error) {
	nominal := make([][]int, len(inputs))
	for i, shape := range inputs {
		nominal[i] = shape.Ints()
	}
	sized, err := n.At(nominal)
	if err != nil {
		return nil, err
	}
	c := shapeCall{Node: sized, in: operands, settings: map[int]size.Expr{}}
	for i, text := range n.Sizes {
		if text != "" {
			c.settings[i], _ = size.Parse(text, inputs) // which At has read
		}
	}
	shape, _, err := c.shape()
	shape = slices.Clone(shape)
	for axis := range shape {
		shape[axis] = shape[axis].AsSize()
	}
	return shape, err
}

// shapeCall is what a shape rule is given. A rule does not change the shapes of the operands.
type shapeCall struct {
	*Node
	in []size.Shape
	// settings has those that are expressions, by their place in Sizes.
	settings map[int]size.Expr
}

// shape applies the rule, and gives its nominal values too.
func (c shapeCall) shape() (size.Shape, []int, error) {
	shape, err := specs[c.Op].shape(c)
	switch {
	case err != nil:
		return nil, nil, err
	case c.Type().IsPerChannel() && (len(shape) < 2 || shape[1].Int() != len(c.Channels)):
		return nil, nil, fmt.Errorf("%d scales do not fit axis 1 of %v", len(c.Channels), shape)
	case slices.ContainsFunc(shape, func(e size.Expr) bool { return e.Value > MaxElements }):
		return nil, nil, fmt.Errorf("an axis has more than the limit of %d elements", MaxElements)
	}
	nominal := shape.Ints()
	return shape, nominal, CheckShape(nominal)
}

// setting gives the expression for a place in Sizes, or else its plain value.
func (c shapeCall) setting(place int, plain size.Expr) size.Expr {
	if e, varies := c.settings[place]; varies {
		return e
	}
	return plain
}

// dims gives Dims, where Sizes replaces those.
func (c shapeCall) dims() size.Shape {
	dims := size.Fixed(c.Dims...)
	for i := range dims {
		dims[i] = c.setting(i, dims[i])
	}
	return dims
}

func (c shapeCall) axis(axis int) (int, error) { return ResolveAxis(axis, c.in[0].Ints()) }
