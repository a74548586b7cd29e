package graph

import (
	"fmt"
	"slices"
)

// Mixed is what ResultAxis gives for an axis whose indices the operation mixes, as a reduction does.
const Mixed = -1

// ResultAxis gives the axis of the result that an axis of the operand in a slot becomes, or Mixed. Index i of that
// result axis reads only index i of the operand's axis, or index 0 if it broadcasts. Operand and result are their
// shapes.
func (n *Node) ResultAxis(slot, axis int, operand, result []int) int {
	if slot >= len(n.Activations()) {
		return Mixed
	}
	return specs[n.Op].axes.result(axisQuery{n, slot, axis, operand, result})
}

// Broadcasts reports whether the operands of n broadcast as in NumPy.
func (n *Node) Broadcasts() bool { return specs[n.Op].axes.broadcasts }

// Renumbered gives a copy of the attributes of n, with renumber applied to every axis of the first operand that they
// name.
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

// ResolveAxis turns a possibly negative axis into an index of shape.
func ResolveAxis(axis int, shape []int) (int, error) {
	if axis < -len(shape) || axis >= len(shape) {
		return 0, fmt.Errorf("shape %v has no axis %d", shape, axis)
	}
	return (axis + len(shape)) % len(shape), nil
}

// ResolveAxes is ResolveAxis for distinct axes, which it sorts.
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
