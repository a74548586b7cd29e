package graph

import (
	"fmt"
	"slices"
)

// The shapes of the operations that work along any axes.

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

func reducedShape(n *Node, in [][]int) ([]int, error) {
	axes, err := ResolveAxes(n.Dims, in[0])
	shape := slices.Clone(in[0])
	for _, axis := range slices.Backward(axes) {
		if shape[axis] = 1; n.Drop {
			shape = slices.Delete(shape, axis, axis+1)
		}
	}
	return shape, err
}

func layerNormShape(n *Node, in [][]int) ([]int, error) {
	_, err := ResolveAxes(n.Dims, in[0])
	return in[0], err
}

func groupNormShape(n *Node, in [][]int) ([]int, error) {
	x := in[0]
	if n.Rank > 0 {
		if err := wantRank(x, n.Rank); err != nil {
			return nil, err
		}
	}
	if len(x) < 2 || x[1]%max(n.Groups, 1) != 0 {
		return nil, fmt.Errorf("axis 1 of %v does not divide into %d groups", x, n.Groups)
	}
	return x, nil
}

func productShape(n *Node, in [][]int) ([]int, error) {
	a, b := in[0], in[1]
	if len(a) < 2 || len(b) < 2 || a[len(a)-1] != b[len(b)-2] {
		return nil, fmt.Errorf("shapes %v and %v do not multiply as matrices", a, b)
	}
	shape, err := broadcastShape(n, [][]int{a[:len(a)-2], b[:len(b)-2]})
	return append(shape, a[len(a)-2], b[len(b)-1]), err
}

func takeShape(n *Node, in [][]int) ([]int, error) {
	axis, err := ResolveAxis(n.Axis, in[0])
	if err != nil {
		return nil, err
	}
	if rows := in[0][axis]; slices.ContainsFunc(n.Dims, func(row int) bool { return row < 0 || row >= rows }) {
		return nil, fmt.Errorf("the padding indices %v are not among its %d rows", n.Dims, rows)
	}
	return slices.Concat(in[0][:axis], in[1], in[0][axis+1:]), nil
}

func chosenShape(n *Node, in [][]int) ([]int, error) {
	if len(in[0]) != len(in[1]) {
		return nil, fmt.Errorf("shapes %v and %v differ in rank", in[0], in[1])
	}
	return in[n.Axis], nil
}

func recurrentShape(n *Node, in [][]int) ([]int, error) {
	gates, parts := 3, 1
	if n.Op == LSTM {
		gates, parts = 4, 2
	}
	x, state, w := in[SlotX], in[SlotState], in[SlotRecurrentWeight]
	switch {
	case len(w) != 2 || w[0]%gates != 0 || w[0]/gates != w[1] || w[1] > maxExtent:
		return nil, fmt.Errorf("a weight of shape %v is not that of %d gates of at most %d units", w, gates, maxExtent)
	case len(x) != 3 || x[1] != w[0]:
		return nil, fmt.Errorf("wants an input of shape (N, %d, T), not %v", w[0], x)
	case len(state) != 2 || state[0] != 1 && state[0] != x[0] || state[1] != parts*w[1]:
		return nil, fmt.Errorf("wants a state of shape (%d, %d), not %v", x[0], parts*w[1], state)
	}
	return []int{x[0], state[1], x[2]}, wantPerChannel(n, in, SlotRecurrentBias, w[0])
}
