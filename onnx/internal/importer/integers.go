package importer

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

type quantizerKey struct {
	operand *graph.Node
	op      graph.Op
	codes   quant.Params
}

// shareQuantizers merges the equal quantizers that some exporters give each user of a value.
func shareQuantizers(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Quantize && n.Op != graph.Dequantize || n.Type().IsPerChannel() {
		return nil
	}
	key := quantizerKey{operand: n.Inputs[0], op: n.Op}
	if n.Type().IsCodes() {
		key.codes = *n.Codes
	}
	first := r.quantizers[key]
	if first == nil {
		r.quantizers[key] = n
	}
	return first
}

// absorbLimits hands the limits of a quantizer that changes no scale to the node before it.
func absorbLimits(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Quantize {
		return nil
	}
	x := n.Inputs[0]
	if x.Type().IsFloat() || !sameGrid(*x.Codes, *n.Codes) {
		return nil
	}
	if *n.Codes == *x.Codes {
		return x
	}
	// Only a node that rounds its result also clamps it.
	if r.uses[x] != 1 || len(x.Inputs) == 0 || x.Op == graph.Lookup || x.Op == graph.Pad || lowering.MovesCodes(x) {
		return nil
	}
	limited, p := r.on(x), *n.Codes
	p.Lo, p.Hi = min(max(x.Codes.Lo, p.Lo), p.Hi), min(max(x.Codes.Hi, p.Lo), p.Hi)
	limited.Codes = &p
	return limited
}

// holds reports whether every code of inner is the same code of outer.
func holds(outer, inner quant.Params) bool {
	return sameGrid(outer, inner) && outer.Lo <= inner.Lo && inner.Hi <= outer.Hi
}

// lowerToIntegers makes integer nodes of the float operations between quantizers. A layer becomes
// one as soon as its input and weights are quantized, and gives floats until a quantizer claims it;
// any other operation becomes one when a quantizer claims it.
func lowerToIntegers(r *rewriter, n *graph.Node) *graph.Node {
	switch {
	case n.Op.Weighted():
		return r.integerLayer(n)
	case n.Op == graph.Quantize && n.Type().IsPerChannel():
		return r.claimChannels(n)
	case n.Op == graph.Quantize:
		if x := n.Inputs[0]; x.Type().IsFloat() {
			return r.codesBy(x, *n.Codes, n.Name)
		}
		return r.requantized(n.Inputs[0], *n.Codes, n.Name)
	default:
		return r.foldIntoLayer(n)
	}
}

// codes gives the node whose codes dequantize to exactly the floats of n, or nil if there is none.
func (r *rewriter) codes(n *graph.Node) *graph.Node {
	x, found := r.codesOf[n]
	if !found {
		x = r.findCodes(n)
		r.codesOf[n] = x
	}
	return x
}

func (r *rewriter) findCodes(n *graph.Node) *graph.Node {
	switch {
	case n.Op == graph.Dequantize && n.Inputs[0].Type().IsPerChannel():
		return nil
	case n.Op == graph.Dequantize:
		return n.Inputs[0]
	case n.Op == graph.Param:
		return r.storedCodes(n)
	case r.notes.Floats[n.Name] || n.Op != graph.Clip && n.Op != graph.Concat && !lowering.MovesCodes(n):
		return nil
	}
	operands := r.allCodes(n)
	if operands == nil || slices.ContainsFunc(operands, func(x *graph.Node) bool { return !sameGrid(*x.Codes, *operands[0].Codes) }) {
		return nil
	}
	p := covering(operands)
	switch n.Op {
	case graph.Clip:
		lo, hi := n.Clip.Limits()
		if clipped := p.Clip(lo, hi); p.Dequantize(clipped.Lo) == min(max(p.Dequantize(p.Lo), lo), hi) &&
			p.Dequantize(clipped.Hi) == min(max(p.Dequantize(p.Hi), lo), hi) {
			return r.requantized(operands[0], clipped, n.Name)
		}
		return nil
	case graph.Pad:
		p.Lo, p.Hi = min(p.Lo, p.Zero), max(p.Hi, p.Zero)
	}
	moved := r.on(n, operands...)
	moved.Codes = p
	return moved
}

// allCodes gives the codes of every activation of n, or nil if one has none.
func (r *rewriter) allCodes(n *graph.Node) []*graph.Node {
	var operands []*graph.Node
	for _, in := range n.Activations() {
		x := r.codes(in)
		if x == nil {
			return nil
		}
		operands = append(operands, x)
	}
	return operands
}

// storedCodes gives a constant that is quantized per tensor as a Param of codes.
func (r *rewriter) storedCodes(n *graph.Node) *graph.Node {
	a := r.constants[n]
	if a == nil || a.Scale == nil || !a.Element.IsCode() || a.Scale.Len() != 1 || a.Zero.Len() != 1 {
		return nil
	}
	p := paramsFor(a.Element, float32(a.Scale.At(0)), a.Zero.At(0))
	r.Spend(int64(a.Len()))
	if p.Validate() != nil {
		return nil
	}
	return r.add(&graph.Node{Name: n.Name, Op: graph.Param, Value: codesOf(a), Codes: &p})
}

// requantized gives codes by p for a node of either kind, at no cost if it has them.
func (r *rewriter) requantized(x *graph.Node, p quant.Params, name string) *graph.Node {
	if x.Type().IsCodes() && holds(p, *x.Codes) {
		return x
	}
	return r.add(&graph.Node{Name: name, Op: graph.Quantize, Inputs: []*graph.Node{x}, Codes: &p})
}

// codesBy gives the codes by p of the floats of n.
func (r *rewriter) codesBy(n *graph.Node, p quant.Params, name string) *graph.Node {
	for n.Op == graph.Clip && r.open(n) {
		n, p = n.Inputs[0], p.Clip(n.Clip.Limits())
	}
	if x := r.claimed(n, p, name); x != nil {
		return x
	}
	return r.requantized(n, p, name)
}

// open reports whether a quantizer may take the place of n.
func (r *rewriter) open(n *graph.Node) bool { return r.uses[n] == 1 && !r.notes.Floats[n.Name] }

// claimed is codesBy if that can be done in integers, and nil if not.
func (r *rewriter) claimed(n *graph.Node, p quant.Params, name string) *graph.Node {
	if x := r.codes(n); x != nil {
		return r.requantized(x, p, name)
	}
	if !r.open(n) {
		return nil
	}
	switch {
	case n.Op == graph.Clip:
		return r.claimed(n.Inputs[0], p.Clip(n.Clip.Limits()), name)
	case n.Op.Weighted():
		if n.Inputs[graph.SlotX].Type().IsFloat() {
			return nil
		}
		layer := r.on(n)
		layer.Codes = &p
		return layer
	case lowering.MovesCodes(n) && n.Op != graph.Pad: // quantizing keeps order, so it may as well come first
		x := r.claimed(n.Inputs[0], p, name)
		if x == nil {
			return nil
		}
		moved := r.on(n, x)
		moved.Codes = x.Codes
		return moved
	case n.Op == graph.Concat:
		return r.integerConcat(n, p, name)
	}
	if operands := r.allCodes(n); operands != nil && n.Op != graph.BatchNorm && lowering.HasIntegerForm(n) {
		return r.add(must(lowering.On(n, operands, graph.Type{Codes: &p})))
	}
	return r.integerAffine(n, p)
}

// integerConcat hands the quantizer of a Concat to those of its operands that have none.
func (r *rewriter) integerConcat(n *graph.Node, p quant.Params, name string) *graph.Node {
	operands := make([]*graph.Node, len(n.Inputs))
	for i, in := range n.Inputs {
		if operands[i] = r.codes(in); operands[i] == nil {
			operands[i] = r.codesBy(in, p, name)
		}
	}
	joined := r.on(n, operands...)
	joined.Codes = &p
	return joined
}

// line is x·gain + offset, per channel.
type line struct{ gains, offsets []float64 }

// then gives the line that applies l and then next.
func (l line) then(next line) line {
	both := line{make([]float64, len(l.gains)), make([]float64, len(l.gains))}
	for c, gain := range next.gains {
		both.gains[c], both.offsets[c] = l.gains[c]*gain, float64(l.offsets[c]*gain)+next.offsets[c]
	}
	return both
}

// asLine gives x and a line if n is a batch norm of x, or arithmetic with a constant per channel.
func (r *rewriter) asLine(n *graph.Node) (*graph.Node, line) {
	shape := r.shapes[n]
	x, a := r.withConstant(n)
	if len(shape) < 2 || n.Op != graph.BatchNorm && (a == nil || a.Len() != 1 && !liesAlong(a, shape, 1)) {
		return nil, line{}
	}
	r.Spend(16 * int64(shape[1]))
	l := line{slices.Repeat([]float64{1}, shape[1]), make([]float64, shape[1])}
	if n.Op == graph.BatchNorm {
		x = n.Inputs[graph.SlotX]
		slot := func(i int) []float32 { return r.constants[n.Inputs[i]].Floats() }
		gamma, beta, mean, variance := slot(graph.SlotGamma), slot(graph.SlotBeta), slot(graph.SlotMean), slot(graph.SlotVariance)
		for c := range l.gains {
			l.gains[c], l.offsets[c] = fold.Channel(0, float64(gamma[c]), float64(beta[c]), float64(mean[c]), float64(variance[c]), float64(n.Epsilon))
		}
	} else {
		values := a.Floats()
		for c := range l.gains {
			switch v := float64(values[c%len(values)]); n.Op {
			case graph.Add:
				l.offsets[c] = v
			case graph.Sub:
				l.offsets[c] = -v
			case graph.Mul:
				l.gains[c] = v
			default:
				l.gains[c] = 1 / v
			}
		}
	}
	if slices.ContainsFunc(slices.Concat(l.gains, l.offsets), func(v float64) bool { return !(math.Abs(v) <= math.MaxFloat32) }) {
		return nil, line{}
	}
	return x, l
}

// integerAffine makes one Affine of a run of lines that begins with codes.
func (r *rewriter) integerAffine(n *graph.Node, p quant.Params) *graph.Node {
	x, l := r.asLine(n)
	for x != nil && r.codes(x) == nil {
		if !r.open(x) {
			return nil
		}
		var before line
		if x, before = r.asLine(x); x != nil {
			l = before.then(l)
		}
	}
	if x == nil {
		return nil
	}
	x = r.codes(x)
	terms := [2][]float32{make([]float32, len(l.gains)), make([]float32, len(l.gains))}
	for c := range l.gains {
		terms[0][c] = quant.ProductMultiplier(float32(l.gains[c]), x.Codes.Scale, p.Scale)
		terms[1][c] = float32(l.offsets[c]) / p.Scale
	}
	affine := &graph.Node{Name: n.Name, Op: graph.Affine, Inputs: []*graph.Node{x}, Codes: &p}
	for i, term := range terms {
		if exact := r.notes.Affine[n.Name][i]; slices.EqualFunc(term, exact, near) {
			term = exact
		}
		affine.Inputs = append(affine.Inputs, &graph.Node{Op: graph.Param, Value: graph.Floats(term, len(term))})
	}
	return r.add(affine)
}
