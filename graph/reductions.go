package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/graph/size"
)

// reductionSpecs has the operations that compute along any axes.
var reductionSpecs = map[Op]spec{
	ReduceSum:  {unary, numbers, anyStage, checkAxes, reducedShape, reduces, none, op.Apart, op.Axes, no},
	ReduceMean: {unary, floats, anyStage, checkAxes, reducedShape, reduces, none, op.Apart, op.Axes, no},
	ReduceMin:  {unary, unquantized, anyStage, checkAxes, reducedShape, reduces, none, op.Apart, op.Axes, no},
	ReduceMax:  {unary, unquantized, anyStage, checkAxes, reducedShape, reduces, none, op.Apart, op.Axes, no},
	ArgMax:     {unary, givesIndices, anyStage, checkAxes, reducedShape, reduces, none, op.Apart, op.Axes, no},
	TopK:       {unary, givesIndices, anyStage, checkTopK, topKShape, along(ownAxis), none, op.Apart, op.Axes, no},
	NMS:        {binary, givesIndices, anyStage, checkNMS, nmsShape, keepsBatch, none, op.Apart, op.Axes, no},
	CumSum:     {unary, numbers, anyStage, noCheck, alongShape, along(ownAxis), none, op.Apart, op.Axes, no},
	Softmax:    {unary, floats, anyStage, noCheck, alongShape, along(ownAxis), none, op.Apart, op.Axes, no},
	LogSoftmax: {unary, floats, anyStage, noCheck, alongShape, along(ownAxis), none, op.Apart, op.Axes, no},
	LayerNorm:  {unary, floats, anyStage, checkAxes, layerNormShape, along(listedAxes), none, op.Apart, op.Axes, no},
	MatMul:     {binary, numbers, anyStage, noCheck, matMulShape, matMulAxes, none, op.Apart, op.Axes, no},
}

func checkAxes(n *Node) error {
	if len(n.Dims) == 0 || n.Op == ArgMax && len(n.Dims) > 1 {
		return fmt.Errorf("it cannot work along the axes %v", n.Dims)
	}
	return checkEpsilon(n)
}

func checkEpsilon(n *Node) error {
	if !(n.Epsilon >= 0) {
		return fmt.Errorf("ε = %v must not be negative", n.Epsilon)
	}
	return nil
}

func reducedShape(c shapeCall) (size.Shape, error) {
	axes, err := ResolveAxes(c.Dims, c.in[0].Ints())
	shape := slices.Clone(c.in[0])
	for _, axis := range slices.Backward(axes) {
		if shape[axis] = size.Of(1); c.Drop {
			shape = slices.Delete(shape, axis, axis+1)
		}
	}
	return shape, err
}

var reduces = axisRule{named: listedAxes, result: func(q axisQuery) int {
	if q.isAny(listedAxes(q.Node)) {
		return Mixed
	}
	result := q.axis
	for _, axis := range q.Dims {
		if q.Drop && q.resolved(axis) < q.axis {
			result--
		}
	}
	return result
}}

func checkTopK(n *Node) error {
	if len(n.Dims) != 1 {
		return errors.New("it needs one number of values to keep")
	}
	return nil
}

func topKShape(c shapeCall) (size.Shape, error) {
	axis, err := c.axis(c.Axis)
	if err != nil {
		return nil, err
	}
	shape := slices.Clone(c.in[0])
	if c.Dims[0] > shape[axis].Int() {
		return nil, fmt.Errorf("it keeps %d values, but axis %d of %v has fewer; give a larger input", c.Dims[0], axis, shape)
	}
	shape[axis] = c.dims()[0]
	return shape, nil
}

func alongShape(c shapeCall) (size.Shape, error) {
	_, err := c.axis(c.Axis)
	return c.in[0], err
}

func layerNormShape(c shapeCall) (size.Shape, error) {
	_, err := ResolveAxes(c.Dims, c.in[0].Ints())
	return c.in[0], err
}

func matMulShape(c shapeCall) (size.Shape, error) {
	a, b := c.in[0], c.in[1]
	if len(a) < 2 || len(b) < 2 || a[len(a)-1].Value != b[len(b)-2].Value {
		return nil, fmt.Errorf("shapes %v and %v do not multiply as matrices", a, b)
	}
	batch, err := size.Broadcast(a[:len(a)-2], b[:len(b)-2])
	return append(batch, a[len(a)-2], b[len(b)-1]), err
}

var matMulAxes = axisRule{broadcasts: true, result: func(q axisQuery) int {
	if q.axis == len(q.operand)-1-q.slot { // the columns of the first operand, and the rows of the second
		return Mixed
	}
	return rightAligned(q)
}}
