package importer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// A graph has no loops and no lists of tensors, so both are written out at import. PyTorch's exporter uses them to
// compute indices, and for the parts of a chunk.

// maxSteps bounds the nodes that are translated, with loops written out, and the tensors that are put into lists.
const maxSteps = 10 * maxNodes

func (im *importer) step(count int) error {
	if im.steps += count; im.steps > maxSteps {
		return fmt.Errorf("with its loops written out, it has more than the limit of %d nodes", maxSteps)
	}
	return nil
}

// checkLists lets a list be only the first input of an operator for lists, or be handed on.
func (c *call) checkLists() error {
	name := operatorName(c.source)
	wants := slices.Contains([]string{"SequenceInsert", "SequenceAt", "ConcatFromSequence"}, name)
	for i, v := range c.in {
		if isList := v != nil && v.items != nil; isList != (wants && i == 0) && name != "Identity" && (name != "Loop" || i < 2) {
			return fmt.Errorf("its input %d mixes up a tensor and a list of them", i)
		}
	}
	return nil
}

func (r *recipe) listOf(items ...*value) *value {
	if slices.Contains(items, nil) {
		r.fail(errors.New("an input is missing"))
	}
	r.fail(r.step(len(items)))
	return &value{items: &items}
}

// position gives the index in a slot, which may count from the end, if it is at most last.
func (r *recipe) position(slot, count, last int) int {
	at, err := r.list("position", slot)
	if at = append(at, count); at[0] < 0 {
		at[0] += count
	}
	if !r.fail(err) && (at[0] < 0 || at[0] > last) {
		r.fail(fmt.Errorf("its position is outside a list of %d", count))
	}
	return at[0]
}

func spellSequence(r *recipe) *value { return r.listOf(r.in...) }

func spellInsert(r *recipe) *value {
	items := *r.in[0].items
	if at := r.position(2, len(items), len(items)); r.err == nil {
		return r.listOf(slices.Insert(slices.Clone(items), at, r.in[1])...)
	}
	return nil
}

func spellItem(r *recipe) *value {
	items := *r.in[0].items
	if at := r.position(1, len(items), len(items)-1); r.err == nil {
		return items[at]
	}
	return nil
}

func spellJoin(r *recipe) *value {
	return r.join(*r.in[0].items, r.integer("axis", 0), r.integer("new_axis", 0) != 0)
}

func (r *recipe) join(items []*value, axis int, stack bool) *value {
	if len(items) == 0 {
		r.fail(errors.New("its list is empty"))
	}
	items = slices.Clone(items)
	for i := 0; stack && i < len(items); i++ {
		items[i] = r.op("Unsqueeze", items[i], []int{axis})
	}
	return r.concat(axis, items...)
}

func spellSplitToList(r *recipe) *value {
	x, split := r.in[0], r.input(1)
	axis := r.axis(r.integer("axis", 0), x)
	sizes, err := r.sizes("split", 1)
	if r.fail(err) {
		return nil
	}
	if split == nil || split.rank() == 0 { // which is the length of each part
		each := append(sizes, one)[0]
		count := x.shape[axis].Plus(each).Minus(one).Over(each)
		if !(each.Value >= 1) || r.fail(r.step(count.Int())) || r.fail(r.hold(count, "gives another number of parts there")) {
			r.fail(errors.New("its parts must not be empty"))
			return nil
		}
		sizes = slices.Repeat(size.Shape{each}, count.Int())
	}
	var parts []*value
	for start := zero; len(parts) < len(sizes); start = start.Plus(sizes[len(parts)-1]) {
		part := r.op("Slice", x, size.Shape{start}, size.Shape{start.Plus(sizes[len(parts)])}, []int{axis})
		if split == nil && r.integer("keepdims", 1) == 0 {
			part = r.op("Squeeze", part, []int{axis})
		}
		parts = append(parts, part)
	}
	return r.listOf(parts...)
}

func spellLoop(r *recipe) *value {
	body, carried := r.attribute("body").GetGraph(), slices.Clone(r.in[min(2, len(r.in)):])
	turns, err := r.number(0, "number of turns", math.MaxFloat32)
	if !r.fail(err) && (slices.Contains(carried, nil) || len(body.GetInputs()) != 2+len(carried) || len(body.GetOutputs()) < max(1+len(carried), 2)) {
		r.fail(errors.New("its body does not fit its inputs"))
	}
	goesOn, scans := cmp.Or(r.input(1), constant(wire.Scalar(wire.Bool, 1))), make([][]*value, len(body.GetOutputs()))
	for turn := 0; r.err == nil && float32(turn) < turns; turn++ {
		if holds, err := r.with(goesOn).number(0, "condition", 0); r.fail(cmp.Or(err, r.step(1))) || holds == 0 {
			break
		}
		results, err := r.subgraph(body, slices.Concat([]*value{constant(wire.Scalar(wire.I64, float64(turn))), goesOn}, carried))
		if r.fail(err) {
			return nil
		}
		for i, v := range results {
			if scans[i] = append(scans[i], v); v.items != nil && (i == 0 || i > len(carried)) {
				r.fail(errors.New("its body gives a list where a tensor must be"))
			}
		}
		if copy(carried, results[1:]); r.input(1) != nil {
			goesOn = results[0]
		}
	}
	if r.err != nil {
		return nil
	}
	for _, scan := range scans[1+len(carried):] {
		carried = append(carried, r.join(scan, 0, true))
	}
	r.more = carried[1:]
	return carried[0]
}
