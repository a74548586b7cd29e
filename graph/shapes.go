package graph

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Limits on one tensor, far above real use. They keep index arithmetic from overflowing.
const (
	MaxRank     = 8
	MaxElements = math.MaxInt32
)

// CheckShape reports a shape that is empty or past the limits.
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
	var sizes, operands [][]int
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
		operands = operands[:0]
		for _, in := range n.Inputs {
			operands = append(operands, shapes[in])
		}
		sized, err := n.At(sizes)
		if err == nil {
			shapes[n], err = sized.Shape(operands...)
		}
		if err != nil {
			return nil, n.Wrap(err)
		}
	}
	return shapes, nil
}

// Shape gives the shape of a verified node from those of its operands, slot by slot. It takes the settings as they
// are: see At.
func (n *Node) Shape(operands ...[]int) ([]int, error) {
	shape, err := specs[n.Op].shape(n, operands)
	if err != nil {
		return nil, err
	}
	if n.Type().IsPerChannel() && (len(shape) < 2 || shape[1] != len(n.Channels)) {
		return nil, fmt.Errorf("%d scales do not fit axis 1 of %v", len(n.Channels), shape)
	}
	return shape, CheckShape(shape)
}

// ResolveAxis turns an axis that may count from the end into an index of a shape.
func ResolveAxis(axis int, shape []int) (int, error) {
	if axis < -len(shape) || axis >= len(shape) {
		return 0, fmt.Errorf("shape %v has no axis %d", shape, axis)
	}
	return (axis + len(shape)) % len(shape), nil
}

func inputShape(n *Node, _ [][]int) ([]int, error) {
	if n.Dims == nil {
		return nil, errors.New("the model has seen no data, so give this input a shape")
	}
	return n.Dims, nil
}

func paramShape(n *Node, _ [][]int) ([]int, error) { return n.Value.Shape, nil }

func sameShape(_ *Node, in [][]int) ([]int, error) { return in[0], nil }

func softmaxShape(n *Node, in [][]int) ([]int, error) {
	_, err := ResolveAxis(n.Axis, in[0])
	return in[0], err
}

func sizeShape(*Node, [][]int) ([]int, error) { return []int{1}, nil }

func expandShape(n *Node, in [][]int) ([]int, error) {
	return broadcastShape(n, [][]int{in[0], n.Dims})
}

func broadcastShape(_ *Node, in [][]int) (shape []int, _ error) {
	for _, next := range in {
		shape = append(slices.Repeat([]int{1}, max(len(next)-len(shape), 0)), shape...)
		tail := shape[len(shape)-len(next):]
		for i, size := range next {
			if size != tail[i] && size != 1 && tail[i] != 1 {
				return nil, fmt.Errorf("shapes %v and %v do not broadcast", in[0], next)
			}
			tail[i] = max(tail[i], size)
		}
	}
	return shape, nil
}

func concatShape(n *Node, in [][]int) ([]int, error) {
	axis, err := ResolveAxis(n.Axis, in[0])
	if err != nil {
		return nil, err
	}
	shape := slices.Clone(in[0])
	for _, next := range in[1:] {
		if len(next) != len(shape) || !slices.Equal(next[:axis], shape[:axis]) || !slices.Equal(next[axis+1:], shape[axis+1:]) {
			return nil, fmt.Errorf("shapes %v and %v may differ only along axis %d", in[0], next, axis)
		}
		shape[axis] += next[axis]
	}
	return shape, nil
}

func sliceShape(n *Node, in [][]int) ([]int, error) {
	shape := slices.Clone(in[0])
	var sliced [MaxRank]bool
	for _, span := range n.Spans {
		axis, err := ResolveAxis(span.Axis, shape)
		if err != nil {
			return nil, err
		}
		if sliced[axis] {
			return nil, fmt.Errorf("axis %d is sliced twice", axis)
		}
		sliced[axis] = true
		_, shape[axis] = span.Resolve(shape[axis])
	}
	return shape, nil
}

func gatherShape(n *Node, in [][]int) ([]int, error) {
	axis, err := ResolveAxis(n.Axis, in[0])
	if err != nil {
		return nil, err
	}
	shape := slices.Clone(in[0])
	if len(n.Dims) == 0 || slices.Min(n.Dims) < -shape[axis] || slices.Max(n.Dims) >= shape[axis] {
		return nil, fmt.Errorf("its indices are not within axis %d of %v", axis, shape)
	}
	shape[axis] = len(n.Dims)
	return shape, nil
}

func padShape(n *Node, in [][]int) ([]int, error) {
	shape := slices.Clone(in[0])
	if len(n.Pad.Before) > len(shape) {
		return nil, fmt.Errorf("shape %v has fewer than the %d axes to pad", shape, len(n.Pad.Before))
	}
	tail := shape[len(shape)-len(n.Pad.Before):]
	for i := range tail {
		tail[i] += n.Pad.Before[i] + n.Pad.After[i]
	}
	return shape, nil
}

func reshapeShape(n *Node, in [][]int) ([]int, error) {
	shape := slices.Clone(n.Dims)
	for i, size := range shape {
		if size == 0 && i < len(in[0]) {
			shape[i] = in[0][i]
		}
	}
	if rest := slices.Index(shape, -1); rest >= 0 {
		if shape[rest] = 1; CheckShape(shape) == nil {
			shape[rest] = Elements(in[0]) / Elements(shape)
		}
	}
	if CheckShape(shape) != nil || Elements(shape) != Elements(in[0]) {
		return nil, fmt.Errorf("shape %v cannot become %v", in[0], n.Dims)
	}
	return shape, nil
}

func flattenShape(n *Node, in [][]int) ([]int, error) {
	axis, err := ResolveAxis(n.Axis, in[0])
	if err != nil {
		return nil, err
	}
	return append(slices.Clone(in[0][:axis]), Elements(in[0][axis:])), nil
}

func transposeShape(n *Node, in [][]int) ([]int, error) {
	if len(n.Dims) != len(in[0]) {
		return nil, fmt.Errorf("the order %v does not fit the shape %v", n.Dims, in[0])
	}
	shape := make([]int, len(n.Dims))
	for i, axis := range n.Dims {
		shape[i] = in[0][axis]
	}
	return shape, nil
}
