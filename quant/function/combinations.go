package function

import "slices"

// Combination is an elementwise function of several operands, which broadcast. True is 1, and false is 0.
type Combination struct {
	// Name is the graph.Op, and ONNX the operator.
	Name, ONNX string
	// Value is a formula of the first Arity of Operands.
	Arity int
	Value *Expr
	// Slopes has the derivative by each operand, or nil where that is always 0.
	Slopes []*Expr
}

var a, b, c = Operands[0], Operands[1], Operands[2]

// wins is the share of x in the gradient of max(x, y). PyTorch halves it at a tie.
func wins(x, y *Expr) *Expr { return ifLess(y, x, one, ifEqual(x, y, half, zero)) }

// Combinations lists the elementwise functions of several operands.
var Combinations = []Combination{
	{"pow", "Pow", 2, power(a, b), []*Expr{
		ifEqual(b, zero, zero, b.times(power(a, b.minus(one)))),
		ifEqual(a, zero, zero, power(a, b).times(log(a))),
	}},
	{"minimum", "Min", 2, ifLess(a, b, a, ifEqual(a, a, b, a)), []*Expr{wins(b, a), wins(a, b)}},
	{"maximum", "Max", 2, ifLess(b, a, a, ifEqual(a, a, b, a)), []*Expr{wins(a, b), wins(b, a)}},
	{"equal", "Equal", 2, ifEqual(a, b, one, zero), []*Expr{nil, nil}},
	{"less", "Less", 2, ifLess(a, b, one, zero), []*Expr{nil, nil}},
	{"less_or_equal", "LessOrEqual", 2, ifLess(a, b, one, ifEqual(a, b, one, zero)), []*Expr{nil, nil}},
	{"where", "Where", 3, ifEqual(a, zero, c, b), []*Expr{nil, ifEqual(a, zero, zero, one), ifEqual(a, zero, one, zero)}},
}

// CombinationIndex gives the index of a name in Combinations, and in their table of kernels, or -1.
func CombinationIndex[S ~string](name S) int {
	return slices.IndexFunc(Combinations, func(f Combination) bool { return f.Name == string(name) })
}

// SlopeIndex gives the index of a partial derivative in the table of their kernels, which omits the nil ones.
func SlopeIndex(combination, operand int) (index int) {
	for i, f := range Combinations[:combination+1] {
		for slot, slope := range f.Slopes {
			if slope != nil && (i < combination || slot < operand) {
				index++
			}
		}
	}
	return index
}
