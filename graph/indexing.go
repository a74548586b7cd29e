package graph

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/graph/size"
)

// indexingSpecs has the operations that copy values from places that a second operand names.
var indexingSpecs = map[Op]spec{
	Take:           {binary, indexed, anyStage, noCheck, takeShape, takeAxes, none, op.Apart, op.Copy, no},
	Embedding:      {operands{2, 2, 1}, lookedUp, []Stage{Prepared, Converted}, noCheck, embeddingShape, keepsFirst(many), none, op.Apart, op.Axes, no},
	GatherElements: {binary, indexed, anyStage, noCheck, gatherElementsShape, gatherElementsAxes, none, op.Apart, op.Copy, no},
	GatherND:       {binary, indexed, anyStage, noCheck, gatherNDShape, gatherNDAxes, none, op.Apart, op.Copy, no},
}

func takeShape(c shapeCall) (size.Shape, error) {
	axis, err := c.axis(c.Axis)
	if err != nil {
		return nil, err
	}
	table := c.in[0]
	if rows := table[axis].Int(); slices.ContainsFunc(c.Dims, func(row int) bool { return row < 0 || row >= rows }) {
		return nil, fmt.Errorf("the padding indices %v are not among its %d rows", c.Dims, rows)
	}
	return slices.Concat(table[:axis], c.in[1], table[axis+1:]), nil
}

func embeddingShape(c shapeCall) (size.Shape, error) {
	if table := c.in[SlotWeight]; len(table) != 2 || c.Axis != 0 {
		return nil, fmt.Errorf("it takes the rows of a matrix, not axis %d of %v", c.Axis, table.Ints())
	}
	c.in = []size.Shape{c.in[SlotWeight], c.in[SlotX]}
	return takeShape(c)
}

var takeAxes = axisRule{named: ownAxis, result: func(q axisQuery) int {
	if q.slot == 1 {
		tableRank := len(q.result) - len(q.operand) + 1
		return (q.Axis+tableRank)%tableRank + q.axis
	}
	switch axis := q.resolved(q.Axis); {
	case q.axis < axis:
		return q.axis
	case q.axis > axis:
		return rightAligned(q)
	}
	return Mixed
}}

func gatherElementsShape(c shapeCall) (size.Shape, error) {
	axis, err := c.axis(c.Axis)
	if err != nil {
		return nil, err
	}
	table, indices := c.in[0].Ints(), c.in[1].Ints()
	if len(table) != len(indices) || !slices.Equal(table[:axis], indices[:axis]) || !slices.Equal(table[axis+1:], indices[axis+1:]) {
		return nil, fmt.Errorf("shape %v and its indices %v may differ only along axis %d", table, indices, axis)
	}
	return c.in[1], nil
}

var gatherElementsAxes = axisRule{named: ownAxis, result: func(q axisQuery) int {
	if q.slot == 0 && q.axis == q.resolved(q.Axis) {
		return Mixed
	}
	return q.axis
}}

func gatherNDShape(c shapeCall) (size.Shape, error) {
	table, indices, shared := c.in[0], c.in[1], c.Axis
	last := len(indices) - 1
	if shared < 0 || shared > last || indices[last].Int() > len(table)-shared || !slices.Equal(table[:shared].Ints(), indices[:shared].Ints()) {
		return nil, fmt.Errorf("indices of shape %v, with %d batch axes, do not fit the shape %v", indices, shared, table)
	}
	return slices.Concat(indices[:last], table[shared+indices[last].Int():]), nil
}

// gatherNDAxes cannot tell from the table alone which of its later axes are indexed, and so takes all as mixed.
var gatherNDAxes = axisRule{named: ownAxis, result: func(q axisQuery) int {
	if q.slot == 0 && q.axis >= q.Axis || q.slot == 1 && q.axis == len(q.operand)-1 {
		return Mixed
	}
	return q.axis
}}
