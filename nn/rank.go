package nn

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
)

// rank gives the number of axes of v, or 0 if it is unknown.
func (v *Value) rank() int {
	if v.shape != nil {
		return len(v.shape)
	}
	return v.axes
}

// inferRank finds the rank of a result without its shape, which a linear layer needs.
func (v *Value) inferRank() {
	if v.axes = fixedRank(&v.node); v.axes == 0 {
		v.axes = v.rankFromOperands()
		v.guessed = slices.ContainsFunc(v.operands, func(in *Value) bool { return in != nil && in.guessed })
	}
}

// fixedRank gives 0 for an operation whose rank depends on that of its operands.
func fixedRank(n *graph.Node) int {
	switch {
	case n.Window != nil:
		return 2 + len(n.Window.Size)
	case n.Op == graph.Reshape || n.Op == graph.Transpose:
		return len(n.Dims)
	case n.Op == graph.Flatten && n.Axis >= 0:
		return n.Axis + 1
	case n.Op == graph.AddMM || n.Rank > 1 || n.Rank == 1 && n.Op != graph.BatchNorm:
		return 2 + n.Rank
	case n.Op.Recurrent():
		return 3
	}
	return 0
}

func (v *Value) rankFromOperands() int {
	n, first := &v.node, v.operands[0].rank()
	switch {
	case first == 0:
		return 0
	case n.Op == graph.Flatten:
		return first + n.Axis + 1
	case n.Drop:
		return first - len(n.Dims)
	case n.Op == graph.Expand:
		return max(first, len(n.Dims))
	case n.Op == graph.Take && v.operands[1].rank() > 0:
		return first - 1 + v.operands[1].rank()
	case n.Traits().Reach != op.Value && n.Op != graph.MatMul && n.Op != graph.Take:
		return first
	}
	for _, in := range v.operands[1:] {
		if in.rank() == 0 {
			return 0
		}
		first = max(first, in.rank())
	}
	return first
}
