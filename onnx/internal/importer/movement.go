package importer

import (
	"cmp"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// order gives the permutation of a Transpose, which reverses the axes unless it says otherwise.
func (c *call) order(rank int) []int {
	if order := c.integers("perm"); order != nil {
		return order
	}
	order := wire.Sequence(0, rank)
	slices.Reverse(order)
	return order
}

func buildTranspose(c *call) *value { return c.permute(c.in[0], c.order(c.in[0].rank())) }

func (c *call) permute(x *value, order []int) *value {
	if !slices.Equal(slices.Sorted(slices.Values(order)), wire.Sequence(0, x.rank())) {
		refusef("the order %v does not fit the shape %v", order, x.shape.Ints())
	}
	if slices.IsSorted(order) {
		return x
	}
	return c.move(graph.Transpose, graph.Attrs{Dims: slices.Clone(order)}, x)
}

// channelsFirst applies an operation to a channels-last value.
func (c *call) channelsFirst(x *value, apply func(*value) *value) *value {
	back := wire.ToChannelsLast(x.rank())
	y := apply(c.helper("transpose").permute(x, wire.Inverse(back)))
	return c.helper("transpose").permute(y, back)
}

func buildConcat(c *call) *value {
	if slices.Contains(c.in, nil) {
		refusef("an input is missing")
	}
	parts := slices.DeleteFunc(slices.Clone(c.in), func(v *value) bool { return slices.Contains(v.shape.Ints(), 0) })
	if len(parts) == 0 {
		refusef("all its inputs are empty")
	}
	if y := c.concatAsPad(parts); y != nil {
		return y
	}
	if slices.ContainsFunc(parts, func(v *value) bool { return !v.isCodes() || v.element != parts[0].element }) {
		return c.compute(graph.Concat, graph.Attrs{Axis: c.integer("axis", 1)}, parts...)
	}
	for i, part := range parts {
		parts[i] = c.reinterpret(part, *c.settle(parts[0])) // raw codes are joined as they are, whatever they meant
	}
	y := c.move(graph.Concat, graph.Attrs{Axis: c.integer("axis", 1)}, parts...)
	y.node.Codes = covering(y.node.Inputs)
	return y
}

// concatAsPad gives a Pad for one tensor with zeros after it, as TensorFlow's converters pad channels, or else nil.
func (c *call) concatAsPad(parts []*value) *value {
	x, zeros := parts[0], parts[len(parts)-1]
	axis := must(graph.ResolveAxis(c.integer("axis", 1), x.shape.Ints()))
	if fill, is := zeros.uniform(); !is || fill != 0 || len(parts) != 2 || !x.isComputed() || x.isCodes() || c.notes.Version > 0 {
		return nil
	}
	must((&graph.Node{Op: graph.Concat, Attrs: graph.Attrs{Axis: axis}}).Shape(x.shape.Ints(), zeros.shape.Ints()))
	after := make(size.Shape, x.rank()-axis)
	after[0] = zeros.shape[axis]
	return c.pad(x, make(size.Shape, len(after)), after, graph.Constant, 0)
}

func buildPad(c *call) *value {
	x, rank := c.in[0], c.in[0].rank()
	axes, fill, amounts := c.list("axes", 3), c.number(2, "value", c.float("value", 0)), c.sizes("pads", 1)
	if axes == nil {
		axes = wire.Sequence(0, rank)
	}
	if _, err := axisSet(axes, rank); err != nil || len(amounts) != 2*len(axes) {
		refusef("the amounts %v do not fit axes %v of %v", amounts.Ints(), axes, x.shape.Ints())
	}
	before, after, mode := make(size.Shape, rank), make(size.Shape, rank), wire.PadModes[c.text("mode", "constant")]
	if mode == "" {
		refusef("the mode %q is unknown", c.text("mode", ""))
	}
	for i, axis := range axes {
		before[(axis+rank)%rank], after[(axis+rank)%rank] = amounts[i], amounts[len(axes)+i]
	}
	if exact := c.input(2); exact != nil && x.isInteger() && mode == graph.Constant && math.Abs(float64(fill)) >= 1<<24 { // which a float may have rounded
		return c.spell(func() *value {
			return c.op("Add", c.op("Pad", c.op("Sub", x, exact), amounts, 0.0, axes), exact)
		})
	}
	if x.isCodes() && mode == graph.Constant {
		fill = c.settle(x).Dequantize(toCode(x.element, float64(fill)))
		x = c.clipCodes(x, nil) // the fill may lie outside the codes so far
	}
	if mode != graph.Constant { // ONNX crops first, and the graph last
		limited := func(amounts size.Shape, limit func(a, b size.Expr) size.Expr) (list size.Shape) {
			for _, e := range amounts {
				list = append(list, limit(e, zero))
			}
			return list
		}
		x = c.helper("crop").pad(x, limited(before, size.Min), limited(after, size.Min), graph.Constant, 0)
		before, after = limited(before, size.Max), limited(after, size.Max)
	}
	return c.pad(x, before, after, mode, fill)
}

func (c *call) pad(x *value, before, after size.Shape, mode graph.PadMode, fill float32) *value {
	for len(before) > 0 && before[0].Is(0) && after[0].Is(0) {
		before, after = before[1:], after[1:]
	}
	if len(before) == 0 {
		return x
	}
	pad := &graph.Padding{Before: before.Ints(), After: after.Ints(), Mode: mode, Fill: fill}
	return c.move(graph.Pad, graph.Attrs{Pad: pad, Sizes: slices.Concat(before, after).Texts()}, x)
}

func buildExpand(c *call) *value {
	to := c.sizes("shape", 1)
	return c.expand(c.in[0], to)
}

func (c *call) expand(x *value, to size.Shape) *value {
	c.requireRanges(x.shape, to)
	if must(size.Broadcast(x.shape, to)).Same(x.shape) {
		return x
	}
	to = to.WithRank(x.rank())
	for i, e := range x.shape.WithRank(len(to)) {
		if e.Same(to[i]) || !to[i].Varies() && e.Value == to[i].Value && c.onlyFixed(e) {
			to[i] = one
		}
	}
	y := c.move(graph.Expand, graph.Attrs{Dims: to.Ints(), Sizes: to.Texts()}, x)
	y.expanded = x.compact()
	return y
}

func spellTile(c *call) *value {
	x := c.in[0]
	repeats := c.sizes("repeats", 1)
	if len(repeats) != x.rank() {
		refusef("it has %d repeats for the shape %v", len(repeats), x.shape.Ints())
	}
	for axis := range repeats {
		if shape := x.shape; !repeats[axis].Is(1) {
			x = c.reshape(x, slices.Insert(slices.Clone(shape), axis, one))
			x = c.op("Expand", x, slices.Concat(repeats[axis:axis+1], ones(len(shape)-axis)))
			x = c.reshape(x, slices.Concat(shape[:axis], size.Shape{shape[axis].Times(repeats[axis])}, shape[axis+1:]))
		}
	}
	return x
}

// spellRange counts with a running sum of ones.
func spellRange(c *call) *value {
	if slices.ContainsFunc(c.in[:3], func(v *value) bool { return !v.isConstant() || v.known.Len() != 1 }) || c.in[2].at(0).Value == 0 {
		refusef("it needs a start, a limit and a step other than 0, which are constants or computed from shapes")
	}
	start, step := c.in[0], c.in[2]
	count := negative(size.Apply("//", size.Apply("+", start.at(0), negative(c.in[1].at(0))), step.at(0)))
	steps := c.op("Expand", constant(wire.Scalar(start.element, 1)), size.Shape{count})
	return c.op("Add", c.op("Mul", c.op("Sub", c.op("CumSum", steps, []int{0}), 1.0), step), start)
}

func spellTrilu(c *call) *value {
	x, diagonal := c.in[0], cmp.Or(c.input(1), sized(wire.I64, size.Shape{zero}))
	rows := c.axis(-2, x)
	a, b := c.op("Add", c.op("Unsqueeze", c.arange(zero, x.shape[rows]), []int{1}), diagonal), c.arange(zero, x.shape[rows+1])
	if c.integer("upper", 1) == 0 {
		a, b = b, a
	}
	return c.op("Where", c.op("LessOrEqual", a, b), x, constant(wire.Scalar(x.element, 0)))
}
