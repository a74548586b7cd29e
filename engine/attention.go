package engine

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant/function"
)

// scores is the intermediate product of two chained matrix multiplications, as in attention. It is computed in blocks of
// rows and never stored. Its stages (scale, mask, softmax) are the graph's own operations, so the bits do not change.
type scores struct {
	unit        *unit
	left, right matrices
	shape       []int
	// block is the most rows that are computed at a time.
	block  int
	stages []func(x, scratch []float32, matrix, row int)
	reads  []value
}

func isFloatProduct(n *graph.Node) bool { return n.Op == graph.MatMul && n.Type().IsFloat() }

// markAttention marks the values whose only use is as the left operand of a matrix multiplication.
func (e *Engine) markAttention() {
	for _, u := range slices.Backward(e.units) {
		operands := u.operands
		if isFloatProduct(u.node) {
			operands = operands[:1]
		} else if !u.attends {
			continue
		}
		for _, in := range operands {
			n := in.node
			elementwise := floatFunctions[n.Op] != nil || function.Index(n.Op) >= 0 || function.CombinationIndex(n.Op) >= 0
			in.attends = (elementwise || n.Op == graph.Softmax || n.Op == graph.MatMul) && n.Type().IsFloat() && n.Clip == nil && in.readers == 1 && !in.output
		}
	}
}

// attend gives the scores of the present unit, or nil if it must be lowered after all.
func (p *planner) attend(in []value, shape []int) *scores {
	n, rank := p.unit.node, len(shape)
	slot := slices.IndexFunc(in, func(v value) bool { return v.scores != nil })
	switch {
	case n.Op == graph.MatMul && slot < 0:
		return p.scoresOf(p.store(in[0]), p.store(in[1]), shape)
	case n.Op == graph.MatMul || slot < 0 || !slices.Equal(in[slot].shape, shape) || n.Op == graph.Softmax && axisOf(n.Axis, shape) != rank-1:
		return nil
	}
	s, sides, k := in[slot].scores, make([]matrices, len(in)), pass.FloatsFor(p.ISA)
	for i := range in {
		if i != slot {
			sides[i] = p.besideScores(p.store(in[i]), s)
			s.reads = append(s.reads, sides[i].value)
		}
	}
	var kernel func(x, a, b, c, scratch []float32)
	switch lo, hi := n.Clip.Limits(); {
	case n.Op == graph.Softmax:
		kernel = func(x, _, _, _, scratch []float32) { k.Softmax(x, x, shape[rank-1], scratch) }
	case floatFunctions[n.Op] != nil:
		f := map[graph.Op]func(dst, a, b []float32, lo, hi float32){graph.Add: k.AddFloats, graph.Sub: k.SubFloats, graph.Mul: k.MulFloats, graph.Div: k.DivFloats}[n.Op]
		kernel = func(x, a, b, _, _ []float32) { f(x, a, b, lo, hi) }
	case len(in) == 1:
		f := pass.FunctionsFor(p.ISA).Kernels[function.Index(n.Op)]
		kernel = func(x, _, _, _, _ []float32) { f(x, x, n.Alpha, n.Beta) }
	default:
		f := pass.CombinationsFor(p.ISA).Kernels[function.CombinationIndex(n.Op)]
		kernel = func(x, a, b, c, _ []float32) { f(x, a, b, c) }
	}
	s.stages = append(s.stages, func(x, scratch []float32, matrix, row int) {
		operands := [...][]float32{x, x, x}
		for i := range sides {
			if i != slot {
				operands[i] = sides[i].from(shape, matrix, row)[:len(x)]
			}
		}
		kernel(x, operands[0], operands[1], operands[2], scratch)
	})
	return s
}

// besideScores writes an operand out in whole rows. One that is the same for every row gets a block of them.
func (p *planner) besideScores(v value, s *scores) matrices {
	rank := len(s.shape)
	v, axes := p.split(withRank(v, rank))
	own := slices.Clone(v.shape)
	for axis, digits := range axes {
		if len(digits) == 1 && digits[0].stride == 0 { // as an Expand leaves it
			own[axis], axes[axis] = 1, nil
		}
	}
	full, constant := slices.Concat(own[:rank-2], s.shape[rank-2:]), own[rank-2] == 1
	if constant {
		full[rank-2] = s.block
	}
	m := p.matricesOf(p.conform(p.expand(v.view(own, join(v.layout.offset, axes...)), full), rowMajor(full)), rank)
	if constant {
		m.Row = 0
	}
	return m
}
