package importer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/geometry"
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
		return nil, fmt.Errorf("the order %v does not fit the shape %v", order, x.shapes[nominal])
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
	parts := slices.DeleteFunc(slices.Clone(c.in), func(v *value) bool { return slices.Contains(v.shapes[nominal], 0) })
	if len(parts) == 0 {
		return nil, errors.New("all its inputs are empty")
	}
	for i, part := range parts {
		if part.element.IsCode() != parts[0].element.IsCode() || part.element.IsSigned() != parts[0].element.IsSigned() {
			return nil, errors.New("its inputs are of different types, or mix computed codes with constant ones")
		}
		if part.element.IsCode() { // raw codes are joined as they are, whatever they meant
			if parts[i], err = c.reinterpret(part, *c.settle(parts[0])); err != nil {
				return nil, err
			}
		}
	}
	y, err := c.move(graph.Concat, graph.Attrs{Axis: c.integer("axis", 1)}, parts...)
	if err == nil && y.element.IsCode() {
		y.node.Codes = covering(y.node.Inputs)
	}
	return y, err
}

// spans reads the settings of a Slice, with axes that count from the front.
func (c *call) spans(in []*wire.Array, shape []int) ([]graph.Span, error) {
	starts, ends := c.list("starts", in, 1), c.list("ends", in, 2)
	axes, steps := c.list("axes", in, 3), c.list("steps", in, 4)
	if axes == nil {
		axes = wire.Sequence(0, len(starts))
	}
	if steps == nil {
		steps = wire.Ones(len(starts))
	}
	if len(ends) != len(starts) || len(axes) != len(starts) || len(steps) != len(starts) || slices.Contains(steps, 0) {
		return nil, errors.New("it needs a start, an end and a step other than 0 for each axis")
	}
	if _, err := axisSet(axes, len(shape)); err != nil {
		return nil, err
	}
	spans := make([]graph.Span, len(axes))
	for i, axis := range axes {
		spans[i] = graph.Span{Axis: (axis + len(shape)) % len(shape), Start: starts[i], End: ends[i], Step: steps[i]}
		if steps[i] < 0 && starts[i] < -shape[spans[i].Axis] { // unlike Python, ONNX then starts at the first element
			spans[i].Start = 0
		}
	}
	return spans, nil
}

func buildSlice(c *call) (*value, error) {
	if err := c.settings(); err != nil {
		return nil, err
	}
	return c.slice(c.in[0], func(p probe) ([]graph.Span, error) { return c.spans(c.arrays(p), c.in[0].shapes[p]) })
}

// slice places the Slice that keeps the wanted spans at every probe. A bound that moves with the
// size of its axis is counted from the end.
func (c *call) slice(x *value, wanted func(probe) ([]graph.Span, error)) (*value, error) {
	var at [probes][]graph.Span
	if err := c.atProbes(func(p probe) (err error) { at[p], err = wanted(p); return err }); err != nil {
		return nil, err
	}
	spans := slices.Clone(at[nominal])
	if !c.steady(func(p probe) int { return len(at[p]) }) {
		return nil, errVaries
	}
	for i := range spans {
		span := &spans[i]
		fromEnd := func(bound int) int {
			if bound -= x.shapes[nominal][span.Axis]; bound >= 0 {
				return graph.ToEnd
			}
			return bound
		}
		if !c.steady(func(p probe) int { return at[p][i].Start }) {
			span.Start = fromEnd(span.Start)
		}
		if !c.steady(func(p probe) int { return at[p][i].End }) {
			span.End = fromEnd(span.End)
		}
		if !c.always(func(p probe) bool {
			first, n := span.Resolve(x.shapes[p][span.Axis])
			wantFirst, wantN := at[p][i].Resolve(x.shapes[p][span.Axis])
			return first == wantFirst && n == wantN && span.Step == at[p][i].Step && span.Axis == at[p][i].Axis
		}) {
			return nil, errVaries
		}
	}
	return c.move(graph.Slice, graph.Attrs{Spans: spans}, x)
}

func buildSplit(c *call) (*value, error) {
	x, parts := c.in[0], make([]*value, len(c.source.GetOutputs()))
	axis, err := graph.ResolveAxis(c.integer("axis", 0), x.shapes[nominal])
	if err = errors.Join(err, c.settings()); err != nil {
		return nil, err
	}
	bounds, err := c.shapesAtProbes(func(p probe) ([]int, error) {
		whole, sizes := x.shapes[p][axis], c.list("split", c.arrays(p), 1)
		if sizes == nil {
			each := (whole-1)/len(parts) + 1
			sizes = append(slices.Repeat([]int{each}, len(parts)-1), whole-each*(len(parts)-1))
		}
		bounds := []int{0}
		for i, size := range sizes {
			if size < 0 || size > whole-bounds[i] {
				break
			}
			bounds = append(bounds, bounds[i]+size)
		}
		if len(sizes) != len(parts) || len(bounds) <= len(parts) || bounds[len(parts)] != whole {
			return nil, fmt.Errorf("the sizes %v do not divide axis %d of %v among its %d outputs", sizes, axis, x.shapes[p], len(parts))
		}
		return bounds, nil
	})
	for i := 0; i < len(parts) && err == nil; i++ {
		parts[i], err = c.slice(x, func(p probe) ([]graph.Span, error) {
			return []graph.Span{{Axis: axis, Start: bounds[p][i], End: bounds[p][i+1], Step: 1}}, nil
		})
	}
	c.more = parts[1:]
	return parts[0], err
}

// buildGather imports a table of codes, and indices at even steps, such as x[:, 0] or a channel flip.
func buildGather(c *call) (*value, error) {
	x := c.in[0]
	if c.in[1].widened {
		return c.table(x, c.in[1])
	}
	indices, err := c.fixed(c.in[1], "indices")
	if err != nil {
		return nil, err
	}
	axis, err := graph.ResolveAxis(c.integer("axis", 0), x.shapes[nominal])
	if err != nil {
		return nil, err
	}
	list, size := indices.Ints(), x.shapes[nominal][axis]
	if len(list) == 0 || slices.Min(list) < -size || slices.Max(list) >= size {
		return nil, fmt.Errorf("its indices are not within axis %d of %v", axis, x.shapes[nominal])
	}
	operation, attrs := geometry.Select(axis, list)
	y, err := c.move(operation, attrs, x)
	if err != nil {
		return nil, err
	}
	return c.helper("reshape").reshapeTo(y, func(p probe) ([]int, error) {
		return slices.Concat(x.shapes[p][:axis], indices.Shape, x.shapes[p][axis+1:]), nil
	})
}

func buildPad(c *call) (*value, error) {
	x, in := c.in[0], c.arrays(nominal)
	fill, err := c.number(2, "value", c.float("value", 0))
	if err = errors.Join(err, c.settings()); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(c.in, c.varies) {
		return nil, errVaries
	}
	amounts, axes, rank := c.list("pads", in, 1), c.list("axes", in, 3), x.rank()
	if axes == nil {
		axes = wire.Sequence(0, rank)
	}
	if _, err := axisSet(axes, rank); err != nil || len(amounts) != 2*len(axes) {
		return nil, fmt.Errorf("the amounts %v do not fit axes %v of %v", amounts, axes, x.shapes[nominal])
	}
	pad := graph.Padding{Before: make([]int, rank), After: make([]int, rank), Mode: wire.PadModes[c.text("mode", "constant")], Fill: fill}
	if pad.Mode == "" {
		return nil, fmt.Errorf("the mode %q is unknown", c.text("mode", ""))
	}
	for i, axis := range axes {
		pad.Before[(axis+rank)%rank], pad.After[(axis+rank)%rank] = amounts[i], amounts[len(axes)+i]
	}
	if pad = *trimmed(pad); len(pad.Before) == 0 {
		return x, nil
	}
	if x.element.IsCode() && pad.Mode == graph.Constant {
		pad.Fill = c.settle(x).Dequantize(toCode(x.element, float64(fill)))
		if x, err = c.clipCodes(x, nil); err != nil { // the fill may lie outside the codes so far
			return nil, err
		}
	}
	if crop, grow := wire.SplitPadding(pad); crop != nil { // ONNX crops first
		if x, err = c.helper("crop").move(graph.Pad, graph.Attrs{Pad: crop}, x); err != nil {
			return nil, err
		}
		pad = *grow
	}
	return c.move(graph.Pad, graph.Attrs{Pad: &pad}, x)
}

// trimmed leaves out the leading axes that get no padding.
func trimmed(p graph.Padding) *graph.Padding {
	for len(p.Before) > 0 && p.Before[0] == 0 && p.After[0] == 0 {
		p.Before, p.After = p.Before[1:], p.After[1:]
	}
	return &p
}
