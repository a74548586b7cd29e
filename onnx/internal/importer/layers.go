package importer

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// window reads the geometry that convolutions and poolings share.
func (c *call) window(size []int) *graph.Window {
	w := &graph.Window{
		Size: size, Stride: c.integers("strides"), Dilation: c.integers("dilations"),
		Extra: c.integers("output_padding"), Ceil: c.integer("ceil_mode", 0) != 0,
	}
	switch mode := c.text("auto_pad", ""); mode {
	case "", "NOTSET":
		if pads := c.integers("pads"); pads != nil {
			w.Before, w.After = slices.Clip(pads[:len(pads)/2]), pads[len(pads)/2:]
		}
	case "VALID":
	case "SAME_UPPER":
		w.Same, w.Ceil = graph.SameUpper, false
	case "SAME_LOWER":
		w.Same, w.Ceil = graph.SameLower, false
	default:
		refusef("auto_pad %q is unknown", mode)
	}
	if len(size) == 0 {
		refusef("it needs a kernel of at least one axis")
	}
	check(w.Validate())
	return w
}

// trainable gives a constant as a parameter that training changes.
func (c *call) trainable(v *value, layout string, arrange func(*wire.Array) *wire.Array) *value {
	param := c.parameter(v, layout, arrange)
	if param != nil {
		param.node.Trainable = true
	}
	return param
}

func convolution(op graph.Op) builder {
	return func(c *call) *value {
		x, groups := c.in[0], c.integer("group", 1)
		if c.in[1].rank() < 3 || groups < 1 {
			refusef("a weight of shape %v in %d groups is not that of a convolution", c.in[1].shape.Ints(), groups)
		}
		window := c.window(slices.Clone(c.in[1].shape.Ints()[2:]))
		layout, arrange := "weight", (func(*wire.Array) *wire.Array)(nil)
		if op == graph.ConvTranspose {
			layout = fmt.Sprintf("weight in %d groups", groups)
			arrange = func(w *wire.Array) *wire.Array { return c.SwapChannels(w, groups) }
			c.fitOutputShape(window)
		}
		weight := c.trainable(c.in[1], layout, arrange)
		bias := c.trainable(c.input(2), "bias", nil)
		return c.compute(op, graph.Attrs{Window: window, Groups: groups}, x, weight, bias)
	}
}

// fitOutputShape sets the padding that gives a transposed convolution the size that it asks for.
func (c *call) fitOutputShape(w *graph.Window) {
	want, rank := c.integers("output_shape"), len(w.Size)
	if want == nil {
		return
	}
	if len(want) < rank || c.in[0].rank() != rank+2 {
		refusef("output_shape %v does not fit the input %v", want, c.in[0].shape.Ints())
	}
	upper := w.Same == graph.SameUpper
	w.Same, w.Before, w.After = "", make([]int, rank), make([]int, rank)
	axes := must(w.Axes(c.in[0].shape.Ints()[2:], true))
	w.Extra = append(w.Extra, make([]int, rank-len(w.Extra))...)
	for i, axis := range axes {
		c.hold(c.in[0].shape[2+i], "has the size of its result written into it")
		excess := axis.Out - want[len(want)-rank+i]
		w.Extra[i] += max(-excess, 0)
		w.Before[i], w.After[i] = max(excess-excess/2, 0), max(excess/2, 0)
		if upper {
			w.Before[i], w.After[i] = w.After[i], w.Before[i]
		}
	}
	check(w.Validate())
}

var swapAxes = []int{1, 0}

// linear places alpha·x·matrix + bias in the form that a traced linear layer has. The matrix is
// (in, out), or (out, in) if outputsFirst.
func (c *call) linear(x, matrix *value, outputsFirst bool, alpha float32, bias *value) *value {
	if matrix.rank() != 2 {
		refusef("a weight of shape %v is not a matrix", matrix.shape.Ints())
	}
	layout := fmt.Sprintf("weight times %v, transposed: %v", alpha, !outputsFirst)
	weight := c.trainable(matrix, layout, func(w *wire.Array) *wire.Array {
		w = c.Times(w, alpha)
		if outputsFirst {
			return w
		}
		return c.Transpose(w, swapAxes)
	})
	weight = c.helper("weight.t").permute(weight, swapAxes)
	return c.compute(graph.AddMM, graph.Attrs{Rank: max(x.rank()-2, 0)}, x, weight, bias)
}

func spellGemm(c *call) (y *value) {
	x, matrix, addend := c.in[0], c.in[1], c.input(2)
	flipX, outputsFirst, alpha, beta := c.integer("transA", 0) != 0, c.integer("transB", 0) != 0, c.float("alpha", 1), c.float("beta", 1)
	if x.rank() != 2 || matrix.rank() != 2 {
		refusef("shapes %v and %v are not both matrices", x.shape.Ints(), matrix.shape.Ints())
	}
	if flipX {
		x = c.transpose(x, swapAxes...)
	}
	var bias *value
	switch outputs := matrix.shape.Ints()[1-int(wire.Truth(outputsFirst))]; {
	case !matrix.isFixed() || !matrix.element.IsFloat():
		if outputsFirst {
			matrix = c.transpose(matrix, swapAxes...)
		}
		y = c.scaled(c.op("MatMul", x, matrix), alpha)
	case addend.isFixed() && beta != 0 && slices.Equal(wire.WithRank(addend.shape.Ints(), 2), []int{1, outputs}):
		bias = c.trainable(addend, fmt.Sprintf("bias times %v", beta), func(b *wire.Array) *wire.Array {
			b = c.Times(b, beta)
			return c.Reshape(b, []int{outputs})
		})
		addend = nil
		fallthrough
	default:
		y = c.linear(x, matrix, outputsFirst, alpha, bias)
	}
	if addend == nil || beta == 0 {
		return y
	}
	return c.op("Add", y, c.scaled(addend, beta))
}

// spellMatMul makes a linear layer of a product with a stored matrix, on either side.
func spellMatMul(c *call) *value {
	a, b := c.in[0], c.in[1]
	if a.rank() == 0 || b.rank() == 0 {
		refusef("a scalar is not a matrix")
	}
	// alongAxis has the layer read an axis of x, and put its result there.
	alongAxis := func(x *value, axis int, matrix *value, outputsFirst bool) *value {
		order := slices.Insert(slices.Delete(wire.Sequence(0, x.rank()), axis, axis+1), 1, axis)
		x = c.transpose(x, order...)
		return c.transpose(c.linear(x, matrix, outputsFirst, 1, nil), wire.Inverse(order)...)
	}
	isWeight := func(v *value) bool {
		return v.isFixed() && v.rank() == 2 && v.element.IsFloat() && (c.notes.Version == 0 || c.notes.Spelled[c.name])
	}
	switch {
	case a.rank() == 1:
		return c.op("Squeeze", c.product(c.op("Unsqueeze", a, []int{0}), b), []int{-min(b.rank(), 2)})
	case b.rank() == 1:
		return c.op("Squeeze", c.product(a, c.op("Unsqueeze", b, []int{1})), []int{-1})
	case isWeight(b) && a.isComputed():
		return alongAxis(a, a.rank()-1, b, false)
	case isWeight(a) && b.isComputed():
		return alongAxis(b, b.rank()-2, a, true)
	}
	return c.node(graph.MatMul, graph.Attrs{}, a, b)
}

// product is a MatMul under the recipe's own name.
func (c *call) product(a, b *value) *value {
	return spelled(spellMatMul)(c.with(a, b))
}

func spellPReLU(c *call) *value {
	x, slope := c.in[0], c.narrowed(c.in[1].compact())
	shape := slope.shape.Ints()
	slopes := graph.Elements(shape)
	along := func(axis int) bool { return x.rank() > 1 && wire.WithRank(shape, x.rank())[axis] == slopes }
	apply := func(x *value) *value {
		weight := c.trainable(slope, "slope", func(a *wire.Array) *wire.Array { return c.Reshape(a, []int{slopes}) })
		return c.compute(graph.PReLU, graph.Attrs{}, x, weight)
	}
	switch {
	case len(shape) > x.rank() || !slope.isFixed() || x.isInteger():
	case slopes == 1 || along(1) || c.opset < 7 && len(shape) == 1:
		return apply(x)
	case along(x.rank() - 1):
		return c.channelsFirst(x, apply)
	}
	return c.op("Where", c.op("Less", x, 0.0), c.op("Mul", x, slope), x)
}

// narrowed gives a slope that was expanded over the map without the axes along which it only repeats.
func (c *call) narrowed(v *value) *value {
	if !v.isFixed() || slices.Contains(v.known.Shape, v.known.Len()) {
		return v
	}
	for axis := v.rank() - 1; axis >= 0; axis-- {
		first := c.slice(v, axis, 0, 1)
		if again := c.op("Expand", first, v.shape); again.known.Equal(v.known) && !slices.Contains(v.known.Shape, v.known.Len()) {
			v = first
		}
	}
	return v
}

func buildBatchNorm(c *call) *value {
	if c.integer("training_mode", 0) != 0 || c.integer("spatial", 1) != 1 || slices.ContainsFunc(c.source.GetOutputs()[1:], func(name string) bool { return name != "" }) {
		refusef("it is in training mode, or keeps no running statistics per channel; export the model in evaluation mode")
	}
	operands := make([]*value, graph.SlotVariance+1)
	operands[graph.SlotX] = c.in[0]
	for i, role := range []string{"scale", "shift", "mean", "variance"} {
		slot := graph.SlotGamma + i
		operands[slot] = c.parameter(c.in[1+i], role, nil)
		operands[slot].node.Trainable = slot < graph.SlotMean
	}
	// ONNX's momentum is the share of the old statistics, and the graph's that of the new.
	attrs := graph.Attrs{Epsilon: c.float("epsilon", 1e-5), Momentum: 1 - c.float("momentum", 0.9)}
	return c.compute(graph.BatchNorm, attrs, operands...)
}
