package importer

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// spans reads the settings of a Slice, with axes that count from the front, and the start and end of each as expressions.
func (c *call) spans(shape size.Shape) (spans []graph.Span, bounds size.Shape) {
	starts, ends := c.sizes("starts", 1), c.sizes("ends", 2)
	axes, steps := c.list("axes", 3), c.list("steps", 4)
	if axes == nil {
		axes = wire.Sequence(0, len(starts))
	}
	if steps == nil {
		steps = wire.Ones(len(starts))
	}
	if len(ends) != len(starts) || len(axes) != len(starts) || len(steps) != len(starts) || slices.Contains(steps, 0) {
		refusef("it needs a start, an end and a step other than 0 for each axis")
	}
	must(axisSet(axes, len(shape)))
	for i, axis := range axes {
		axis = axisIn(axis, shape)
		start, end, whole := starts[i], ends[i], shape[axis]
		if steps[i] < 0 && !start.Is(-1) { // unlike Python, ONNX starts at the first element if it is told to start before it
			start = size.If(size.Less(start.Plus(whole), zero), zero, start)
		}
		if end.Varies() && end.Same(whole) && steps[i] > 0 {
			end = size.Of(graph.ToEnd)
		}
		if !start.Is(0) || !end.Is(graph.ToEnd) || steps[i] != 1 {
			spans, bounds = append(spans, graph.Span{Axis: axis, Start: start.Int(), End: end.Int(), Step: steps[i]}), append(bounds, start, end)
		}
	}
	return spans, bounds
}

func buildSlice(c *call) *value {
	x := c.in[0]
	spans, bounds := c.spans(x.shape)
	if len(spans) == 0 {
		return x
	}
	// An empty slice at every size, as an exporter writes one beside a Concat, is a constant.
	empty := x.shape.Ints()
	for _, span := range spans {
		_, empty[span.Axis] = span.Resolve(empty[span.Axis])
	}
	if at := slices.Index(empty, 0); at >= 0 && !bounds.Varies() && !x.shape[at].Varies() {
		return constant(&wire.Array{Element: x.element, Shape: empty})
	} else if at >= 0 {
		refusef("it keeps nothing of %v, and tensors cannot be empty: %w", x.shape.Ints(), errVaries)
	}
	y := c.move(graph.Slice, graph.Attrs{Spans: spans, Sizes: bounds.Texts()}, x)
	if spans[0].Step == 1 {
		c.noteRange(x, y, spans[0].Axis, bounds[0], bounds[1])
	}
	return y
}

func spellSplit(c *call) *value {
	x, count := c.in[0], len(c.source.GetOutputs())
	axis := c.axis(c.integer("axis", 0), x)
	sizes := c.sizes("split", 1)
	whole := x.shape[axis]
	if sizes == nil {
		each := whole.Plus(size.Of(count - 1)).Over(size.Of(count))
		sizes = append(slices.Repeat(size.Shape{each}, count-1), whole.Minus(each.Times(size.Of(count-1))))
	}
	bounds := size.Shape{zero}
	for i, e := range sizes {
		bounds = append(bounds, bounds[i].Plus(e))
	}
	if len(sizes) != count || slices.Min(sizes.Ints()) < 0 || bounds[count].Value != whole.Value {
		refusef("the sizes %v do not divide axis %d of %v among its %d outputs", sizes.Ints(), axis, x.shape.Ints(), count)
	}
	c.require(size.Equal(bounds[count], whole), fmt.Sprintf("the model cannot take this size, since the parts of node %q do not add up to its axis there", c.name))
	var parts []*value
	for i := range count {
		parts = append(parts, c.op("Slice", x, bounds[i:i+1], bounds[i+1:i+2], []int{axis}))
	}
	c.more = parts[1:]
	return parts[0]
}

// spellGather has indices at even steps, such as x[:, 0] or a channel flip, cost nothing.
func spellGather(c *call) *value {
	x, indices := c.in[0], c.in[1]
	if indices.widened != nil && x.isFixed() && x.element.IsCode() && slices.Equal(x.known.Shape, []int{256}) {
		return c.table(x.known, indices.widened)
	}
	axis := c.axis(c.integer("axis", 0), x)
	shape := slices.Concat(x.shape[:axis], indices.shape, x.shape[axis+1:])
	switch {
	case indices.varies() && len(indices.sizes) == 1 && indices.sizes[0].Least() >= 0:
		return c.reshape(c.op("Slice", x, indices.sizes, size.Shape{indices.sizes[0].Plus(one)}, []int{axis}), shape)
	case !indices.isFixed():
		return c.reshape(c.index(graph.Take, graph.Attrs{Axis: axis}, x, c.reshape(indices, indices.shape.WithRank(1))), shape)
	}
	list, length := indices.known.Ints(), x.shape[axis].Int()
	if len(list) == 0 || slices.Min(list) < -length || slices.Max(list) >= length {
		refusef("its indices are not within axis %d of %v", axis, x.shape.Ints())
	}
	operation, attrs := geometry.Select(axis, list)
	return c.reshape(c.move(operation, attrs, x), shape)
}

// spellGatherElements first cuts the data down to the indices, which ONNX lets be smaller along any axis.
func spellGatherElements(c *call) *value {
	x, indices := c.in[0], c.in[1]
	axis := c.axis(c.integer("axis", 0), x)
	for at, length := range indices.shape {
		if at != axis && at < x.rank() && !length.Same(x.shape[at]) {
			x = c.op("Slice", x, []int{0}, size.Shape{length}, []int{at})
		}
	}
	return c.index(graph.GatherElements, graph.Attrs{Axis: axis}, x, indices)
}

func spellGatherND(c *call) *value {
	if shape := c.in[1].shape; len(shape) > 0 && shape[len(shape)-1].Varies() {
		c.hold(shape[len(shape)-1], "takes that many coordinates")
	}
	return c.index(graph.GatherND, graph.Attrs{Axis: c.integer("batch_dims", 0)}, c.in[0], c.in[1])
}

// index places an operation with computed indices. A stored table of floats is an embedding, and one of bytes stays bytes.
func (c *call) index(op graph.Op, attrs graph.Attrs, table, indices *value) *value {
	switch {
	case !table.isFixed() || indices.isFixed():
	case table.initializer != "" && table.element.IsFloat() && table.rank() > 1:
		table = c.trainable(table, "table", nil)
	case table.element.IsCode() && c.quantized:
		table = c.storedTable(table.known)
	}
	if !table.isCodes() || table.node.Type().IsPerChannel() {
		return c.node(op, attrs, table, indices)
	}
	return c.helper(string(op)).move(op, attrs, table, indices)
}

// spellScatter joins slices if the indices fill a box, as those of an assignment to a slice do. Otherwise it gathers.
func spellScatter(c *call) *value {
	x, updates := c.in[0], c.in[2]
	a := c.fixed(c.in[1], "indices")
	depth := slices.Concat([]int{0}, a.Shape)[len(a.Shape)]
	if depth < 1 || depth > x.rank() || a.Len() == 0 {
		refusef("its indices do not fit the shape %v", x.shape.Ints())
	}
	sizes, places := x.shape[:depth].Ints(), slices.Collect(slices.Chunk(a.Ints(), depth))
	for _, e := range x.shape[:depth] {
		if e.Varies() {
			c.hold(e, "has its indices written into it")
		}
	}
	rows := make([]int, len(places))
	for i, place := range places {
		for axis, at := range place {
			if at < -sizes[axis] || at >= sizes[axis] {
				refusef("index %d is outside axis %d of %v", at, axis, x.shape.Ints())
			}
			place[axis] = (at + sizes[axis]) % sizes[axis]
			rows[i] = rows[i]*sizes[axis] + place[axis]
		}
	}
	if box := boxOf(places, rows); box != nil && c.text("reduction", "none") == "none" {
		return c.paste(x, c.reshape(updates, slices.Concat(size.Fixed(box...), x.shape[depth:])), places[0], box, 0)
	}
	asRows := func(v *value, count int) *value {
		return c.reshape(v, slices.Concat(size.Fixed(count), x.shape[depth:]))
	}
	return c.reshape(c.scatterRows(asRows(x, graph.Elements(sizes)), asRows(updates, len(rows)), rows), x.shape)
}

// scatterRows takes a round for each time that a row is named, if the updates are to be combined.
func (c *call) scatterRows(x, updates *value, rows []int) *value {
	combine, known := map[string]string{"none": "", "add": "Add", "mul": "Mul", "max": "Max", "min": "Min"}[c.text("reduction", "none")]
	if !known {
		refusef("its reduction is unknown")
	}
	for left := wire.Sequence(0, len(rows)); len(left) > 0; {
		c.Spend(64 * int64(x.shape[0].Int()+len(left)))
		var now, later []int
		sources := wire.Sequence(0, x.shape[0].Int())
		for _, i := range left {
			if combine != "" && sources[rows[i]] != rows[i] {
				later = append(later, i)
			} else {
				sources[rows[i]], now = len(sources)+len(now), append(now, i)
			}
		}
		patch := c.op("Gather", updates, now)
		if combine != "" {
			patch = c.op(combine, c.op("Gather", x, wire.Permuted(rows, now)), patch)
		}
		x, left = c.op("Gather", c.concat(0, x, patch), sources), later
	}
	return x
}

// boxOf gives the sizes of the box that some places fill, in the order of their rows, or nil.
func boxOf(places [][]int, rows []int) (box []int) {
	first, last := places[0], places[len(places)-1]
	for i, place := range places {
		for axis, at := range place {
			if at < first[axis] || at > last[axis] || i > 0 && rows[i] <= rows[i-1] {
				return nil
			}
		}
	}
	for axis := range first {
		box = append(box, last[axis]-first[axis]+1)
	}
	if graph.Elements(box) != len(places) {
		return nil
	}
	return box
}

// paste gives x with a box replaced, from an axis on.
func (c *call) paste(x, patch *value, corner, box []int, axis int) *value {
	if axis == len(box) {
		return patch
	}
	start, end := corner[axis], corner[axis]+box[axis]
	parts := []*value{c.paste(c.slice(x, axis, start, end), patch, corner, box, axis+1)}
	if start > 0 {
		parts = slices.Insert(parts, 0, c.slice(x, axis, 0, start))
	}
	if end < x.shape[axis].Int() {
		parts = append(parts, c.slice(x, axis, end, graph.ToEnd))
	}
	return c.concat(axis, parts...)
}
