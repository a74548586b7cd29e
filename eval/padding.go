package eval

import (
	"context"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// masked is the largest additive mask value that hides a key from a softmax. Models add −10⁴, −10⁹, the least float or −∞.
const masked = -1e3

// Padding finds the padded positions of a batch of sequences: those that the model's attention mask hides from
// every query. It computes that mask, so it does not matter how the model spells it or from which input.
//
// A model without such a mask has a nil Padding, which finds none.
type Padding struct {
	mask *Runner
	// widths holds the output widths of the model's linear layers.
	widths map[int]bool
	// kept has a row of length entries for each sample.
	kept          []bool
	length, count int
}

// NewPadding gives the Padding of a model of any stage, or nil.
func NewPadding(g *graph.Graph) (*Padding, error) {
	term := maskTerm(g)
	if term == nil {
		return nil, nil
	}
	mask, err := FloatUpTo(g, term, 1)
	if err != nil {
		return nil, err
	}
	p := &Padding{mask: mask, widths: map[int]bool{}}
	for _, n := range g.Nodes {
		if n.Value != nil && len(n.Value.Shape) == 2 {
			p.widths[n.Value.Shape[0]] = true
		}
	}
	return p, nil
}

// maskTerm gives a node that computes what the first masked softmax of g adds to its scores, or nil.
func maskTerm(g *graph.Graph) *graph.Node {
	learned, fromInputs := map[*graph.Node]bool{}, map[*graph.Node]bool{}
	anyOf := func(marked map[*graph.Node]bool, n *graph.Node) bool {
		return slices.ContainsFunc(n.Inputs, func(in *graph.Node) bool { return marked[in] })
	}
	for _, n := range g.Nodes {
		learned[n] = n.Op.HasWeights() || n.Op == graph.MatMul || n.Trainable || anyOf(learned, n)
		fromInputs[n] = !learned[n] && (n.Op == graph.Input || anyOf(fromInputs, n))
		for x := n.Input(0); n.Op == graph.Softmax && learned[x] && !x.Op.Weighted() && x.Op != graph.MatMul && len(x.Inputs) > 0; {
			if (x.Op == graph.Add || x.Op == graph.Sub || x.Op == graph.Where) && anyOf(fromInputs, x) && x.Type().IsFloat() {
				return withoutScores(x, learned)
			}
			x = x.Inputs[slices.IndexFunc(x.Inputs, func(in *graph.Node) bool { return learned[in] })]
		}
	}
	return nil
}

// withoutScores gives a copy of n with 0 for its learned operands.
func withoutScores(n *graph.Node, learned map[*graph.Node]bool) *graph.Node {
	term := &graph.Node{Name: n.Name, Op: n.Op, Inputs: slices.Clone(n.Inputs)}
	for i, in := range term.Inputs {
		if learned[in] {
			term.Inputs[i] = &graph.Node{Name: in.Name, Op: graph.Param, Value: graph.Floats([]float32{0}, 1)}
		}
	}
	return term
}

// Find computes the mask for the inputs of a batch, which are in the model's order.
func (p *Padding) Find(ctx context.Context, inputs []data.Array) error {
	if p == nil {
		return nil
	}
	outputs, err := p.mask.Run(ctx, inputs)
	if err != nil {
		return err
	}
	mask, first := outputs[0], p.mask.Graph.Inputs()[0]
	if p.length, p.count = 0, 0; len(mask.Shape) < 2 || len(geometry.Squeezed(mask.Shape[1:])) == 0 || first.Axis >= len(inputs[0].Shape) {
		return nil
	}
	samples, axes := inputs[0].Shape[first.Axis], geometry.Squeezed(mask.Shape[1:])
	if mask.Shape[0]%samples != 0 { // axis 0 may be batch × heads
		return nil
	}
	p.length = axes[len(axes)-1]
	p.kept = append(p.kept[:0], make([]bool, samples*p.length)...)
	for i, term := range mask.Floats {
		if at := i/(len(mask.Floats)/samples)*p.length + i%p.length; term > masked && !p.kept[at] {
			p.kept[at], p.count = true, p.count+1
		}
	}
	return nil
}

// Axis gives the sequence axis of a value of the last batch, or 0 if it has none, as after pooling. If the feature
// width equals the sequence length, the features are taken to come last unless channelsFirst is set.
func (p *Padding) Axis(shape []int, channelsFirst bool) (axis int) {
	if p == nil || p.count == 0 || len(shape) < 2 || shape[0]*p.length != len(p.kept) {
		return 0
	}
	if p.widths[p.length] && graph.Elements(shape[1:]) == p.length {
		return 0
	}
	for at := 1; at < len(shape); at++ {
		if shape[at] == p.length && (axis == 0 || channelsFirst) {
			axis = at
		}
	}
	return axis
}

// Rows overwrites dst with the unpadded positions of a along an axis, as samples: (N, T, C) and (N, C, T) both give
// (positions, C).
func (p *Padding) Rows(dst, a *data.Array, axis int) {
	dst.Name, dst.Integer, dst.Floats = a.Name, a.Integer, dst.Floats[:0]
	dst.Shape = slices.Concat([]int{p.count}, a.Shape[1:axis], a.Shape[axis+1:])
	p.eachRun(a.Shape, axis, func(at, size int) { dst.Floats = append(dst.Floats, a.Floats[at:at+size]...) })
}

// Restore undoes Rows for values of a shape, with zeros for the padding.
func (p *Padding) Restore(dst, rows []float32, shape []int, axis int) {
	clear(dst)
	p.eachRun(shape, axis, func(at, size int) { rows = rows[copy(dst[at:at+size], rows):] })
}

func (p *Padding) eachRun(shape []int, axis int, visit func(at, size int)) {
	outer, inner := graph.Elements(shape[1:axis]), graph.Elements(shape[axis+1:])
	for i, kept := range p.kept {
		for j := 0; kept && j < outer; j++ {
			visit(((i/p.length*outer+j)*p.length+i%p.length)*inner, inner)
		}
	}
}

// TargetAxis gives Axis for the target of an output, or 0 if that has no positions. Labels lack the axis of the classes.
func (p *Padding) TargetAxis(target, output []int, axis int) int {
	switch {
	case axis == 0:
		return 0
	case slices.Equal(target, output):
		return axis
	}
	return slices.Index(target[1:], p.length) + 1
}

// Strip removes the padded positions from an output, and from its target or another model's output.
func (p *Padding) Strip(output, other data.Array) (data.Array, data.Array) {
	axis := p.Axis(output.Shape, false)
	otherAxis := p.TargetAxis(other.Shape, output.Shape, axis)
	if otherAxis == 0 {
		return output, other
	}
	var a, b data.Array
	p.Rows(&a, &output, axis)
	p.Rows(&b, &other, otherAxis)
	return a, b
}
