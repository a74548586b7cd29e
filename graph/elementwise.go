package graph

import (
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/quant/function"
)

var elementwiseSpecs = map[Op]spec{
	Clip:    {unary, floats, anyStage, checkClip, sameShape, elementwise, always(op.Requantize), op.Fused, op.Value, no},
	Lookup:  {operands{2, 2, 1}, codes, anyStage, checkLookup, sameShape, elementwise, none, op.Apart, op.Value, no},
	Dropout: {unary, floats, unconverted, checkDropout, sameShape, elementwise, moves, op.Apart, op.Value, yes},
	Detach:  {unary, floats, unconverted, noCheck, sameShape, elementwise, none, op.Apart, op.Value, no},

	Add: {binary, numbersOrCodes, anyStage, noCheck, broadcastShape, broadcasts, rounds, op.Fused, op.Value, no},
	Sub: {binary, numbersOrCodes, anyStage, noCheck, broadcastShape, broadcasts, rounds, op.Fused, op.Value, no},
	Mul: {binary, numbersOrCodes, anyStage, noCheck, broadcastShape, broadcasts, rounds, op.Fused, op.Value, no},
	Div: {binary, numbers, anyStage, noCheck, broadcastShape, broadcasts, none, op.Fused, op.Value, no},

	Pow: combination(binary, numbers), Remainder: combination(binary, numbers), FMod: combination(binary, numbers),
	Minimum: combination(binary, unquantized), Maximum: combination(binary, unquantized),
	Equal: combination(binary, comparison), Less: combination(binary, comparison), LessOrEqual: combination(binary, comparison),
	Where: combination(operands{3, 3, 3}, selection),

	BitwiseAnd: combination(binary, integers), BitwiseOr: combination(binary, integers), BitwiseXor: combination(binary, integers),
	ShiftLeft: combination(binary, integers), ShiftRight: combination(binary, integers),
}

// combination is a function of operands that broadcast, with no form on codes.
func combination(takes operands, types typeRule) spec {
	return spec{takes, types, anyStage, noCheck, broadcastShape, broadcasts, none, op.Apart, op.Value, no}
}

func functionSpecs() map[Op]spec {
	table := map[Op]spec{}
	for _, f := range function.All {
		form := op.Table
		if f.Kind == function.Steep {
			form = op.None
		}
		table[Op(f.Name)] = spec{unary, floats, anyStage, noCheck, sameShape, elementwise, always(form), op.Apart, op.Value, always(f.Kind == function.KeepsFactors)}
	}
	return table
}

func checkClip(n *Node) error {
	if n.Clip == nil {
		return errors.New("it needs bounds")
	}
	return nil
}

func checkLookup(n *Node) error {
	if table := n.Inputs[1]; !holds(table, U8) || len(table.Value.Uint8s) != 256 {
		return errors.New("it needs a table of 256 uint8 codes")
	}
	return nil
}

func checkDropout(n *Node) error {
	if !(n.Alpha >= 0 && n.Alpha < 1) {
		return fmt.Errorf("the rate %v must be in [0, 1)", n.Alpha)
	}
	return nil
}

func sameShape(c shapeCall) (size.Shape, error) { return c.in[0], nil }

func broadcastShape(c shapeCall) (size.Shape, error) { return size.Broadcast(c.in...) }
