package graph

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/graph/size"
)

// indexingSpecs has the operations that copy values from places that a second operand names.
var indexingSpecs = map[Op]spec{
	Take: {binary, indexed, anyStage, noCheck, takeShape, takeAxes, none, op.Apart, op.Copy, no},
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
