package graph

import (
	"fmt"
	"slices"
)

// Mixed is what ResultAxis gives for an axis that an operation works along.
const Mixed = -1

// ResultAxis follows an axis of the operand in a slot, given the shapes of that operand and of the result. It gives the
// axis of the result whose index i reads only index i of this one, or its only index if it broadcasts, and otherwise Mixed.
func (n *Node) ResultAxis(slot, axis int, operand, result []int) int {
	if slot >= len(n.Activations()) {
		return Mixed
	}
	return specs[n.Op].axes.result(axisQuery{n, slot, axis, operand, result})
}

// Broadcasts reports whether the operands of n line up at their last axes, and stretch those of size 1.
func (n *Node) Broadcasts() bool { return specs[n.Op].axes.broadcasts }

// Renumbered gives a copy of the settings of n in which each that names an axis of the first operand names another.
func (n *Node) Renumbered(renumber func(axis int) int) Attrs {
	twin := Node{Attrs: n.Attrs.clone()} //nolint:staticcheck // n.clone would read as a copy of the node
	if named := specs[n.Op].axes.named; named != nil {
		for _, axis := range named(&twin) {
			*axis = renumber(*axis)
		}
	}
	return twin.Attrs
}

// axisRule is an operation's map of axes.
type axisRule struct {
	result func(axisQuery) int
	// named, unless it is nil, points at the settings that name axes.
	named      func(*Node) []*int
	broadcasts bool
}

type axisQuery struct {
	*Node
	slot, axis      int
	operand, result []int
}

func (q axisQuery) resolved(axis int) int { return (axis + len(q.operand)) % len(q.operand) }

func (q axisQuery) isAny(axes []*int) bool {
	return slices.ContainsFunc(axes, func(axis *int) bool { return q.resolved(*axis) == q.axis })
}

var (
	noAxes, keepsBatch, keepsPlanes = keepsFirst(0), keepsFirst(1), keepsFirst(2)

	elementwise = axisRule{result: rightAligned}
	broadcasts  = axisRule{result: rightAligned, broadcasts: true}
)

func rightAligned(q axisQuery) int { return q.axis + len(q.result) - len(q.operand) }

func keepsFirst(count int) axisRule {
	return axisRule{result: func(q axisQuery) int {
		if q.axis >= count {
			return Mixed
		}
		return q.axis
	}}
}

// along keeps all axes but the named ones.
func along(named func(*Node) []*int) axisRule {
	return axisRule{named: named, result: func(q axisQuery) int {
		if q.isAny(named(q.Node)) {
			return Mixed
		}
		return q.axis
	}}
}

func ownAxis(n *Node) []*int { return []*int{&n.Axis} }

func listedAxes(n *Node) (axes []*int) {
	for i := range n.Dims {
		axes = append(axes, &n.Dims[i])
	}
	return axes
}

// ResolveAxis turns an axis that may count from the end into an index of a shape.
func ResolveAxis(axis int, shape []int) (int, error) {
	if axis < -len(shape) || axis >= len(shape) {
		return 0, fmt.Errorf("shape %v has no axis %d", shape, axis)
	}
	return (axis + len(shape)) % len(shape), nil
}

// ResolveAxes turns distinct axes into indices of a shape, in rising order.
func ResolveAxes(axes, shape []int) ([]int, error) {
	resolved := make([]int, len(axes))
	for i, axis := range axes {
		at, err := ResolveAxis(axis, shape)
		if err != nil {
			return nil, err
		}
		if slices.Contains(resolved[:i], at) {
			return nil, fmt.Errorf("axis %d is named twice", at)
		}
		resolved[i] = at
	}
	slices.Sort(resolved)
	return resolved, nil
}
