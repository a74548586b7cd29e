package importer

import (
	"cmp"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// A graph has no loops and no lists of tensors, so both are written out at import. PyTorch's exporter uses them to
// compute indices, and for the parts of a chunk.

// maxSteps bounds the nodes that are translated, with loops written out, and the tensors that are put into lists.
const maxSteps = 10 * maxNodes

func (im *importer) step(count int) {
	if im.steps += count; im.steps > maxSteps {
		refusef("with its loops written out, it has more than the limit of %d nodes", maxSteps)
	}
}

// checkLists lets a list be only the first input of an operator for lists, or be handed on.
func (c *call) checkLists() {
	name := operatorName(c.source)
	wants := slices.Contains([]string{"SequenceInsert", "SequenceAt", "ConcatFromSequence"}, name)
	for i, v := range c.in {
		if isList := v != nil && v.items != nil; isList != (wants && i == 0) && name != "Identity" && (name != "Loop" || i < 2) {
			refusef("its input %d mixes up a tensor and a list of them", i)
		}
	}
}

func (c *call) listOf(items ...*value) *value {
	if slices.Contains(items, nil) {
		refusef("an input is missing")
	}
	c.step(len(items))
	return &value{items: &items}
}

// position gives the index in a slot, which may count from the end, if it is at most last.
func (c *call) position(slot, count, last int) int {
	at := append(c.list("position", slot), count)
	if at[0] < 0 {
		at[0] += count
	}
	if at[0] < 0 || at[0] > last {
		refusef("its position is outside a list of %d", count)
	}
	return at[0]
}

func spellSequence(c *call) *value { return c.listOf(c.in...) }

func spellInsert(c *call) *value {
	items := *c.in[0].items
	return c.listOf(slices.Insert(slices.Clone(items), c.position(2, len(items), len(items)), c.in[1])...)
}

func spellItem(c *call) *value {
	items := *c.in[0].items
	return items[c.position(1, len(items), len(items)-1)]
}

func spellJoin(c *call) *value {
	return c.join(*c.in[0].items, c.integer("axis", 0), c.integer("new_axis", 0) != 0)
}

func (c *call) join(items []*value, axis int, stack bool) *value {
	if len(items) == 0 {
		refusef("its list is empty")
	}
	items = slices.Clone(items)
	for i := 0; stack && i < len(items); i++ {
		items[i] = c.op("Unsqueeze", items[i], []int{axis})
	}
	return c.concat(axis, items...)
}

func spellSplitToList(c *call) *value {
	x, split := c.in[0], c.input(1)
	axis := c.axis(c.integer("axis", 0), x)
	sizes := c.sizes("split", 1)
	if split == nil || split.rank() == 0 { // which is the length of each part
		each := append(sizes, one)[0]
		count := x.shape[axis].Plus(each).Minus(one).Over(each)
		if !(each.Value >= 1) {
			refusef("its parts must not be empty")
		}
		c.step(count.Int())
		c.hold(count, "gives another number of parts there")
		sizes = slices.Repeat(size.Shape{each}, count.Int())
	}
	var parts []*value
	for start := zero; len(parts) < len(sizes); start = start.Plus(sizes[len(parts)-1]) {
		part := c.op("Slice", x, size.Shape{start}, size.Shape{start.Plus(sizes[len(parts)])}, []int{axis})
		if split == nil && c.integer("keepdims", 1) == 0 {
			part = c.op("Squeeze", part, []int{axis})
		}
		parts = append(parts, part)
	}
	return c.listOf(parts...)
}

func spellLoop(c *call) *value {
	body, carried := c.attribute("body").GetGraph(), slices.Clone(c.in[min(2, len(c.in)):])
	turns := c.number(0, "number of turns", math.MaxFloat32)
	if slices.Contains(carried, nil) || len(body.GetInputs()) != 2+len(carried) || len(body.GetOutputs()) < max(1+len(carried), 2) {
		refusef("its body does not fit its inputs")
	}
	goesOn, scans := cmp.Or(c.input(1), constant(wire.Scalar(wire.Bool, 1))), make([][]*value, len(body.GetOutputs()))
	for turn := 0; float32(turn) < turns; turn++ {
		if c.with(goesOn).number(0, "condition", 0) == 0 {
			break
		}
		c.step(1)
		results := c.subgraph(body, slices.Concat([]*value{constant(wire.Scalar(wire.I64, float64(turn))), goesOn}, carried))
		for i, v := range results {
			if scans[i] = append(scans[i], v); v.items != nil && (i == 0 || i > len(carried)) {
				refusef("its body gives a list where a tensor must be")
			}
		}
		if copy(carried, results[1:]); c.input(1) != nil {
			goesOn = results[0]
		}
	}
	for _, scan := range scans[1+len(carried):] {
		carried = append(carried, c.join(scan, 0, true))
	}
	c.more = carried[1:]
	return carried[0]
}
