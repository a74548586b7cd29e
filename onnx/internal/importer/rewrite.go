package importer

import (
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// rule gives the node that is to stand for n, or nil. It changes no node, and makes new ones with add.
type rule func(r *rewriter, n *graph.Node) *graph.Node

// simplify turns what exporters emit into the operations that they stand for.
func (im *importer) simplify() {
	passes := []struct {
		rule rule
		// foreign marks a rule that is for other exporters' files: ours say what they mean, but for the layers that they spell.
		foreign, quantized bool
	}{
		// First, because the patterns below compare operands.
		{rule: shareQuantizers, quantized: true},
		{rule: matchLayerNorm, foreign: true},
		{rule: sinkTranspose, foreign: true},
		{rule: matchPixelShuffle},
		{rule: matchGate},
		{rule: absorbBias, foreign: true},
		// Both before and after: a quantizer must have its limits when its operand absorbs it, and
		// integer nodes bring together quantizers that floats had kept apart.
		{rule: absorbLimits, quantized: true},
		{rule: lowerToIntegers, quantized: true},
		{rule: absorbLimits, quantized: true},
		// Last, so that it sees through a quantizer that changes nothing.
		{rule: absorbPadding, foreign: true},
	}
	im.graph.RemoveDeadCode()
	for _, pass := range passes {
		if pass.quantized && !im.quantized {
			continue
		}
		im.rewrite(func(r *rewriter, n *graph.Node) *graph.Node {
			if layer := n.Name[:max(strings.LastIndexByte(n.Name, '.'), 0)]; pass.foreign && im.notes.Version > 0 && !im.notes.Spelled[layer] {
				return nil
			}
			return pass.rule(r, n)
		})
	}
}

// rewriter is the state of one pass. Unlike graph.Rewrite it keeps shapes and counts of uses up to
// date, so that a rule can match what it has just made, and it leaves names alone.
type rewriter struct {
	*importer
	shapes  map[*graph.Node][]int
	nominal [][]int // the shapes of the inputs
	uses    map[*graph.Node]int

	quantizers map[quantizerKey]*graph.Node
	codesOf    map[*graph.Node]*graph.Node
	// steps has the bias of each new integer layer before it was rounded.
	steps map[*graph.Node][]float64
}

func (im *importer) rewrite(apply rule) {
	g := im.graph
	shapes := must(g.Shapes(nil))
	r := &rewriter{
		importer: im, shapes: shapes, nominal: g.InputShapes(shapes), uses: map[*graph.Node]int{},
		quantizers: map[quantizerKey]*graph.Node{}, codesOf: map[*graph.Node]*graph.Node{},
		steps: map[*graph.Node][]float64{},
	}
	for n, users := range g.Users() {
		r.uses[n] = len(users)
	}
	standIn := map[*graph.Node]*graph.Node{}
	for at, n := range g.Nodes {
		for i, in := range n.Inputs {
			n.Inputs[i] = standIn[in]
		}
		standIn[n] = n
		var next *graph.Node
		atNode(n, func() { next = apply(r, n) })
		if next != nil {
			standIn[n] = next
			r.use(next, r.uses[n])
			r.use(n, -r.uses[n])
		}
		g.Nodes[at] = standIn[n]
	}
	for i, out := range g.Outputs {
		g.Outputs[i].Node = standIn[out.Node]
	}
	lowering.Sort(g)
	g.RemoveDeadCode()
}

// use changes the count of a node. Only a node that is used counts as a user of its operands.
func (r *rewriter) use(n *graph.Node, change int) {
	if n == nil {
		return
	}
	before := r.uses[n]
	if r.uses[n] += change; (before == 0) != (r.uses[n] == 0) {
		for _, in := range n.Inputs {
			r.use(in, min(max(change, -1), 1))
		}
	}
}

// add gives a new node its shape.
func (r *rewriter) add(n *graph.Node) *graph.Node {
	operands := make([][]int, len(n.Inputs))
	for i, in := range n.Inputs {
		if operands[i] = r.shapes[in]; in != nil && in.Op == graph.Param {
			operands[i] = in.Value.Shape
		}
	}
	r.shapes[n] = must(must(n.At(r.nominal)).Shape(operands...))
	return n
}

// on gives a copy of n whose first operands are others.
func (r *rewriter) on(n *graph.Node, operands ...*graph.Node) *graph.Node {
	twin := *n
	twin.Inputs = slices.Concat(operands, n.Inputs[min(len(operands), len(n.Inputs)):])
	return r.add(&twin)
}

// private reports whether n is the given operation, with one use.
func (r *rewriter) private(n *graph.Node, op graph.Op) bool { return n.Op == op && r.uses[n] == 1 }

// withConstant splits arithmetic into a computed operand and a constant, which comes second unless
// the order does not matter.
func (r *rewriter) withConstant(n *graph.Node) (*graph.Node, *wire.Array) {
	if !isArithmetic(n) {
		return nil, nil
	}
	a, b := n.Inputs[0], n.Inputs[1]
	if r.constants[a] != nil && (n.Op == graph.Add || n.Op == graph.Mul) {
		a, b = b, a
	}
	if r.constants[b] == nil || !slices.Equal(r.shapes[a], r.shapes[n]) {
		return nil, nil
	}
	return a, r.constants[b]
}

func isArithmetic(n *graph.Node) bool {
	return !n.Type().IsInteger() && (n.Op == graph.Add || n.Op == graph.Sub || n.Op == graph.Mul || n.Op == graph.Div)
}

// liesAlong reports whether a constant has one value for each index of an axis that it broadcasts to.
func liesAlong(a *wire.Array, shape []int, axis int) bool {
	return axis < len(shape) && a.Len() == shape[axis] && wire.WithRank(a.Shape, len(shape))[axis] == shape[axis]
}
