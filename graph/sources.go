package graph

import (
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/graph/size"
)

var sourceSpecs = map[Op]spec{
	Input:      {operands{}, stated, anyStage, checkInput, inputShape, noAxes, none, op.Apart, op.Source, no},
	Param:      {operands{}, stated, anyStage, checkParam, paramShape, noAxes, none, op.Apart, op.Source, no},
	Size:       {operands{}, stated, anyStage, noCheck, scalarShape, noAxes, none, op.Apart, op.Source, no},
	Observe:    {unary, floats, []Stage{Prepared}, checkObserve, observeShape, elementwise, always(op.Requantize), op.Apart, op.Value, no},
	Quantize:   {unary, toCodes, anyStage, noCheck, sameShape, elementwise, none, op.Apart, op.Value, no},
	Dequantize: {unary, fromCodes, anyStage, noCheck, sameShape, elementwise, none, op.Apart, op.Value, no},
	Cast:       {unary, cast, anyStage, noCheck, sameShape, elementwise, none, op.Apart, op.Value, no},
}

func checkInput(n *Node) error {
	if n.Axis != 0 && (n.Axis < 0 || n.Axis >= len(n.Dims)) {
		return fmt.Errorf("its batch cannot lie along axis %d of %v", n.Axis, n.Dims)
	}
	return CheckShape(n.Dims)
}

func checkParam(n *Node) error {
	if n.Value == nil {
		return errors.New("it has no value")
	}
	if n.Type().IsCodes() && n.Value.DType != U8 {
		return fmt.Errorf("codes are uint8, not %s", n.Value.DType)
	}
	if want := n.Element.Storage(); n.Type().IsInteger() && n.Value.DType != want {
		return fmt.Errorf("a constant of %s is stored as %s, not %s", n.Element, want, n.Value.DType)
	}
	return n.Value.validate()
}

func holds(n *Node, d DType) bool { return n.Op == Param && n.Value.DType == d }

func inputShape(c shapeCall) (size.Shape, error) {
	if c.Dims == nil {
		return nil, errors.New("the model has seen no data, so give this input a shape")
	}
	return size.Fixed(c.Dims...), nil
}

func paramShape(c shapeCall) (size.Shape, error) { return size.Fixed(c.Value.Shape...), nil }

func scalarShape(shapeCall) (size.Shape, error) { return size.Fixed(1), nil }
