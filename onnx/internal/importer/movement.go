package importer

import (
	"cmp"
	"errors"
	"fmt"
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

func buildTranspose(c *call) (*value, error) { return c.permute(c.in[0], c.order(c.in[0].rank())) }

func (c *call) permute(x *value, order []int) (*value, error) {
	if !slices.Equal(slices.Sorted(slices.Values(order)), wire.Sequence(0, x.rank())) {
		return nil, fmt.Errorf("the order %v does not fit the shape %v", order, x.shape.Ints())
	}
	if slices.IsSorted(order) {
		return x, nil
	}
	return c.move(graph.Transpose, graph.Attrs{Dims: slices.Clone(order)}, x)
}

// channelsFirst applies an operation to a channels-last value.
func (c *call) channelsFirst(x *value, apply func(*value) (*value, error)) (*value, error) {
	back := wire.ToChannelsLast(x.rank())
	x, err := c.helper("transpose").permute(x, wire.Inverse(back))
	if err == nil {
		x, err = apply(x)
	}
	if err != nil {
		return nil, err
	}
	return c.helper("transpose").permute(x, back)
}

func buildConcat(c *call) (_ *value, err error) {
	if slices.Contains(c.in, nil) {
		return nil, errors.New("an input is missing")
	}
	parts := slices.DeleteFunc(slices.Clone(c.in), func(v *value) bool { return slices.Contains(v.shape.Ints(), 0) })
	if len(parts) == 0 {
		return nil, errors.New("all its inputs are empty")
	}
	if y, err := c.concatAsPad(parts); y != nil || err != nil {
		return y, err
	}
	if slices.ContainsFunc(parts, func(v *value) bool { return !v.isCodes() || v.element != parts[0].element }) {
		return c.compute(graph.Concat, graph.Attrs{Axis: c.integer("axis", 1)}, parts...)
	}
	for i, part := range parts {
		if parts[i], err = c.reinterpret(part, *c.settle(parts[0])); err != nil { // raw codes are joined as they are, whatever they meant
			return nil, err
		}
	}
	y, err := c.move(graph.Concat, graph.Attrs{Axis: c.integer("axis", 1)}, parts...)
	if err == nil {
		y.node.Codes = covering(y.node.Inputs)
	}
	return y, err
}

// concatAsPad gives a Pad for one tensor with zeros after it, as TensorFlow's converters pad channels, or else nil.
func (c *call) concatAsPad(parts []*value) (*value, error) {
	x, zeros := parts[0], parts[len(parts)-1]
	axis, err := graph.ResolveAxis(c.integer("axis", 1), x.shape.Ints())
	if fill, is := zeros.uniform(); err != nil || !is || fill != 0 || len(parts) != 2 || !x.isComputed() || x.isCodes() || c.notes.Version > 0 {
		return nil, err
	}
	if _, err := (&graph.Node{Op: graph.Concat, Attrs: graph.Attrs{Axis: axis}}).Shape(x.shape.Ints(), zeros.shape.Ints()); err != nil {
		return nil, err
	}
	after := make(size.Shape, x.rank()-axis)
	after[0] = zeros.shape[axis]
	return c.pad(x, make(size.Shape, len(after)), after, graph.Constant, 0)
}

func buildPad(c *call) (*value, error) {
	x, rank := c.in[0], c.in[0].rank()
	fill, fillErr := c.number(2, "value", c.float("value", 0))
	amounts, amountsErr := c.sizes("pads", 1)
	axes, err := c.list("axes", 3)
	if err = cmp.Or(err, fillErr, amountsErr); err != nil {
		return nil, err
	}
	if axes == nil {
		axes = wire.Sequence(0, rank)
	}
	if _, err := axisSet(axes, rank); err != nil || len(amounts) != 2*len(axes) {
		return nil, fmt.Errorf("the amounts %v do not fit axes %v of %v", amounts.Ints(), axes, x.shape.Ints())
	}
	before, after, mode := make(size.Shape, rank), make(size.Shape, rank), wire.PadModes[c.text("mode", "constant")]
	if mode == "" {
		return nil, fmt.Errorf("the mode %q is unknown", c.text("mode", ""))
	}
	for i, axis := range axes {
		before[(axis+rank)%rank], after[(axis+rank)%rank] = amounts[i], amounts[len(axes)+i]
	}
	if exact := c.input(2); exact != nil && x.isInteger() && mode == graph.Constant && math.Abs(float64(fill)) >= 1<<24 { // which a float may have rounded
		return spelled(func(r *recipe) *value {
			return r.op("Add", r.op("Pad", r.op("Sub", x, exact), amounts, 0.0, axes), exact)
		})(c)
	}
	if x.isCodes() && mode == graph.Constant {
		fill = c.settle(x).Dequantize(toCode(x.element, float64(fill)))
		if x, err = c.clipCodes(x, nil); err != nil { // the fill may lie outside the codes so far
			return nil, err
		}
	}
	if mode != graph.Constant { // ONNX crops first, and the graph last
		limited := func(amounts size.Shape, limit func(a, b size.Expr) size.Expr) (list size.Shape) {
			for _, e := range amounts {
				list = append(list, limit(e, zero))
			}
			return list
		}
		if x, err = c.helper("crop").pad(x, limited(before, size.Min), limited(after, size.Min), graph.Constant, 0); err != nil {
			return nil, err
		}
		before, after = limited(before, size.Max), limited(after, size.Max)
	}
	return c.pad(x, before, after, mode, fill)
}

func (c *call) pad(x *value, before, after size.Shape, mode graph.PadMode, fill float32) (*value, error) {
	for len(before) > 0 && before[0].Is(0) && after[0].Is(0) {
		before, after = before[1:], after[1:]
	}
	if len(before) == 0 {
		return x, nil
	}
	pad := &graph.Padding{Before: before.Ints(), After: after.Ints(), Mode: mode, Fill: fill}
	return c.move(graph.Pad, graph.Attrs{Pad: pad, Sizes: slices.Concat(before, after).Texts()}, x)
}

func buildExpand(c *call) (*value, error) {
	to, err := c.sizes("shape", 1)
	if err != nil {
		return nil, err
	}
	return c.expand(c.in[0], to)
}

func (c *call) expand(x *value, to size.Shape) (*value, error) {
	c.requireRanges(x.shape, to)
	if shape, err := size.Broadcast(x.shape, to); err != nil || shape.Same(x.shape) {
		return x, err
	}
	to = to.WithRank(x.rank())
	for i, e := range x.shape.WithRank(len(to)) {
		if e.Same(to[i]) || !to[i].Varies() && e.Value == to[i].Value && c.onlyFixed(e) {
			to[i] = one
		}
	}
	y, err := c.move(graph.Expand, graph.Attrs{Dims: to.Ints(), Sizes: to.Texts()}, x)
	if err == nil {
		y.expanded = x.compact()
	}
	return y, err
}

func spellTile(r *recipe) *value {
	x := r.in[0]
	repeats, err := r.sizes("repeats", 1)
	if err == nil && len(repeats) != x.rank() {
		err = fmt.Errorf("it has %d repeats for the shape %v", len(repeats), x.shape.Ints())
	}
	for axis := 0; !r.fail(err) && axis < len(repeats); axis++ {
		if shape := x.shape; !repeats[axis].Is(1) {
			x = r.reshape(x, slices.Insert(slices.Clone(shape), axis, one))
			x = r.op("Expand", x, slices.Concat(repeats[axis:axis+1], ones(len(shape)-axis)))
			x = r.reshape(x, slices.Concat(shape[:axis], size.Shape{shape[axis].Times(repeats[axis])}, shape[axis+1:]))
		}
	}
	return x
}

// spellRange counts with a running sum of ones.
func spellRange(r *recipe) *value {
	if slices.ContainsFunc(r.in[:3], func(v *value) bool { return !v.isConstant() || v.known.Len() != 1 }) || r.in[2].at(0).Value == 0 {
		r.fail(errors.New("it needs a start, a limit and a step other than 0, which are constants or computed from shapes"))
		return nil
	}
	start, step := r.in[0], r.in[2]
	count := negative(size.Apply("//", size.Apply("+", start.at(0), negative(r.in[1].at(0))), step.at(0)))
	steps := r.op("Expand", constant(wire.Scalar(start.element, 1)), size.Shape{count})
	return r.op("Add", r.op("Mul", r.op("Sub", r.op("CumSum", steps, []int{0}), 1.0), step), start)
}

func spellTrilu(r *recipe) *value {
	x, diagonal := r.in[0], cmp.Or(r.input(1), sized(wire.I64, size.Shape{zero}))
	if r.axis(-2, x); r.err != nil {
		return nil
	}
	count := func(axis int) *value {
		return r.op("Range", sized(wire.I64, size.Shape{zero}), sized(wire.I64, x.shape[x.rank()+axis:][:1]), 1.0)
	}
	a, b := r.op("Add", r.op("Unsqueeze", count(-2), []int{1}), diagonal), count(-1)
	if r.integer("upper", 1) == 0 {
		a, b = b, a
	}
	return r.op("Where", r.op("LessOrEqual", a, b), x, constant(wire.Scalar(x.element, 0)))
}

// trimmed leaves out the leading axes that get no padding.
func trimmed(p graph.Padding) *graph.Padding {
	for len(p.Before) > 0 && p.Before[0] == 0 && p.After[0] == 0 {
		p.Before, p.After = p.Before[1:], p.After[1:]
	}
	return &p
}
