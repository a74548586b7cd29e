package importer

import (
	"cmp"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// batcher rewrites a graph for one sample so that it takes any number, and gives each the result that it has alone.
//
// A value of the shape (A, B...) becomes one of (N·A, B...), which is all that most operations need. One that reads
// along axis 0 is given (N, A, B...) instead.
type batcher struct {
	*call
	samples size.Expr
	// shapes has those for one sample. Values has what stands for each node, and many marks those that differ by sample.
	shapes map[*graph.Node]size.Shape
	values map[*graph.Node]*value
	many   map[*graph.Node]bool
	// sources has the operand of each new reshape, so that one after another become one.
	sources map[*value]*value
}

func (im *importer) addBatch() {
	old, single := im.graph, im.inputs
	b := &batcher{
		call: &call{importer: im}, shapes: map[*graph.Node]size.Shape{}, values: map[*graph.Node]*value{},
		many: map[*graph.Node]bool{}, sources: map[*value]*value{},
	}
	im.graph, im.inputs = &graph.Graph{Stage: old.Stage, Meta: old.Meta, Outputs: old.Outputs}, nil
	for i, in := range old.Inputs() {
		shape := slices.Clone(single[i])
		if b.shapes[in], b.many[in] = single[i], im.batched[in]; im.batched[in] {
			shape[in.Axis] = size.Axis(i, in.Axis, 1)
			b.samples = size.Max(b.samples, shape[in.Axis])
		}
		b.values[in], im.inputs = valueOf(im.graph.Add(in), shape), append(im.inputs, shape)
	}
	for _, n := range old.Nodes {
		b.name = n.Name
		atNode(n, func() { b.visit(n, single) })
	}
	for i, out := range old.Outputs {
		b.name = out.Name
		old.Outputs[i].Node = b.output(out.Node).node
	}
	im.graph.RemoveDeadCode()
}

func (b *batcher) visit(n *graph.Node, inputs []size.Shape) {
	if n.Op == graph.Input {
		v, dims := b.values[n], ones(len(n.Dims))
		if dims[n.Axis] = b.samples; b.many[n] && !v.shape[n.Axis].Same(b.samples) { // one sample of an input may serve all of another
			v = b.moved(graph.Expand, graph.Attrs{Dims: dims.Ints(), Sizes: dims.Texts()}, v)
		}
		if b.values[n] = v; n.Axis > 0 {
			b.values[n] = b.folded(b.permuted(v, toFront(n.Axis, len(n.Dims))), b.shapes[n])
		}
		return
	}
	operands, shapes := make([]*value, len(n.Inputs)), make([]size.Shape, len(n.Inputs))
	for i, in := range n.Inputs {
		operands[i], shapes[i], b.many[n] = b.values[in], b.shapes[in], b.many[n] || b.many[in]
	}
	shape := must(n.SymbolicShape(inputs, shapes...))
	b.shapes[n] = shape
	switch {
	case !b.many[n]:
		b.values[n] = b.copyOf(n, n.Attrs, operands...)
	case n.Op == graph.Reshape && (len(n.Dims) == 0 || n.Dims[0] != 0), n.Op == graph.Flatten && n.Axis != 1:
		b.values[n] = b.folded(operands[0], shape)
	case n.Op == graph.Reshape:
		b.values[n] = b.copyOf(n, n.Attrs, operands...)
	case b.ignoresSamples(n):
		for i, in := range n.Activations() {
			if sharedState := n.Op.Recurrent() && i == graph.SlotState && shapes[i][0].Is(1); !n.Broadcasts() && !sharedState && b.resultAxis(n, i, 0) == 0 {
				operands[i] = b.forEach(in, b.foldedShape(shapes[i]))
			}
		}
		b.values[n] = b.copyOf(n, n.Attrs, operands...)
	default:
		b.values[n] = b.folded(b.apart(n, operands), shape)
	}
}

func (b *batcher) resultAxis(n *graph.Node, slot, axis int) int {
	shape := b.shapes[n.Inputs[slot]]
	if axis >= len(shape) {
		return graph.Mixed
	}
	return n.ResultAxis(slot, axis, shape.Ints(), b.shapes[n].Ints())
}

// ignoresSamples reports whether n can run as it is on samples that are joined along axis 0.
func (b *batcher) ignoresSamples(n *graph.Node) bool {
	shape := b.shapes[n]
	if n.Op == graph.Expand { // which has the size of that axis written into it
		return false
	}
	for slot, in := range n.Activations() {
		switch own, keeps := b.shapes[in], b.resultAxis(n, slot, 0) == 0; {
		case len(own) == 0 && len(shape) == 0:
		case b.many[in] && (!keeps || n.Broadcasts() && !own[0].Same(shape[0])):
			return false
		case !b.many[in] && keeps && n.Broadcasts() && !own[0].Is(1):
			return false
		}
	}
	return true
}

// apart places n on operands that have an axis of their own for the samples.
func (b *batcher) apart(n *graph.Node, operands []*value) *value {
	if n.Op == graph.Take && b.many[n.Inputs[1]] {
		return b.takeEach(n)
	}
	for i, in := range n.Activations() {
		switch shape := b.shapes[in]; {
		case !b.many[in] && (n.Broadcasts() || n.Op == graph.Take):
		case n.Broadcasts():
			operands[i] = b.reshaped(operands[i], slices.Concat(size.Shape{b.samples}, shape.WithRank(len(b.shapes[n]))))
		default:
			operands[i] = b.forEach(in, slices.Concat(size.Shape{b.samples}, shape))
		}
	}
	attrs := n.Renumbered(func(axis int) int { return axisIn(axis, b.shapes[n.Inputs[0]]) + 1 })
	if n.Op == graph.Transpose {
		attrs.Dims = slices.Insert(attrs.Dims, 0, 0)
	}
	return b.copyOf(n, attrs, operands...)
}

// takeEach serves indices that differ by sample. If the table does too, each sample's indices are moved to its part of it.
func (b *batcher) takeEach(n *graph.Node) *value {
	table, indices, shape := b.values[n.Inputs[0]], b.values[n.Inputs[1]], b.shapes[n.Inputs[0]]
	axis, batch := axisIn(n.Axis, shape), size.Shape{b.samples}
	indices = b.reshaped(indices, slices.Concat(batch, b.shapes[n.Inputs[1]]))
	if b.many[n.Inputs[0]] {
		order := slices.Insert(wire.Sequence(1, len(shape)+1), axis, 0)
		table = b.permuted(b.reshaped(table, slices.Concat(batch, shape)), order)
		table = b.reshaped(table, slices.Concat(shape[:axis], size.Shape{b.samples.Times(shape[axis])}, shape[axis+1:]))
		// Looking the indices up among the rows of one sample checks them, and resolves those that count from the end.
		first, rows := sized(wire.I64, size.Shape{zero}), sized(wire.I64, shape[axis:axis+1])
		starts := b.op("Mul", b.op("Range", first, sized(wire.I64, batch), 1.0), rows)
		indices = b.op("Add", b.op("Gather", b.op("Range", first, rows, 1.0), indices), b.reshape(starts, slices.Concat(batch, ones(indices.rank()-1))))
	}
	return b.permuted(b.copyOf(n, n.Attrs, table, indices), toFront(axis, len(b.shapes[n])+1))
}

// forEach gives the value of a node in a shape that holds it for every sample.
func (b *batcher) forEach(n *graph.Node, shape size.Shape) *value {
	v := b.values[n]
	if !b.many[n] {
		dims := slices.Concat(size.Shape{b.samples}, ones(v.rank()))
		v = b.moved(graph.Expand, graph.Attrs{Dims: dims.Ints(), Sizes: dims.Texts()}, v)
	}
	return b.reshaped(v, shape)
}

func (b *batcher) foldedShape(shape size.Shape) size.Shape {
	shape = shape.WithRank(1)
	shape[0] = shape[0].Times(b.samples)
	return shape
}

func (b *batcher) folded(v *value, shape size.Shape) *value {
	return b.reshaped(v, b.foldedShape(shape))
}

// output has the samples of a state along the same axis as the input that it is fed back to, and all others along axis 0.
func (b *batcher) output(n *graph.Node) *value {
	v, shape := b.values[n], b.shapes[n]
	axis := slices.IndexFunc(shape, func(e size.Expr) bool { return e.Is(1) })
	isState := slices.ContainsFunc(b.graph.Inputs(), func(in *graph.Node) bool { return in.Axis == axis && slices.Equal(in.Dims, shape.Ints()) })
	if !b.many[n] || axis <= 0 || !isState {
		return v
	}
	v = b.reshaped(v, slices.Concat(size.Shape{b.samples}, shape[:axis], shape[axis+1:]))
	return b.permuted(v, wire.Inverse(toFront(axis, len(shape))))
}

func toFront(axis, rank int) []int {
	return slices.Concat([]int{axis}, wire.Sequence(0, axis), wire.Sequence(axis+1, rank))
}

// copyOf places n again, and keeps a Param as it is.
func (b *batcher) copyOf(n *graph.Node, attrs graph.Attrs, operands ...*value) *value {
	if n.Op == graph.Param {
		return valueOf(b.graph.Add(n), b.shapes[n])
	}
	v := b.placeAs(wire.ElementOf(n.Element), n.Op, attrs, operands...)
	v.node.SetType(n.Type())
	return v
}

func (b *batcher) moved(operation graph.Op, attrs graph.Attrs, x *value) *value {
	v := b.helper("samples").place(operation, attrs, x)
	v.node.SetType(x.node.Type())
	return v
}

func (b *batcher) permuted(x *value, order []int) *value {
	if slices.IsSorted(order) {
		return x
	}
	return b.moved(graph.Transpose, graph.Attrs{Dims: order}, x)
}

func (b *batcher) reshaped(x *value, shape size.Shape) *value {
	if x = cmp.Or(b.sources[x], x); x.shape.Same(shape) {
		return x
	}
	v := b.moved(graph.Reshape, reshapeAttrs(x.shape, shape), x)
	b.sources[v] = x
	return v
}
