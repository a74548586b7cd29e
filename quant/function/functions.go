// Package function defines each function that works element by element, once.
//
// All else follows from a row of [All]: the operation's specification in package graph, its portable
// and vector kernels (go generate ./kernels/internal/gen), its table on codes, its backward pass and
// its ONNX operator.
package function

import (
	"math"
	"slices"
)

// Function is an elementwise function of one value, such as an activation.
type Function struct {
	// Name is the graph.Op.
	Name string
	ONNX Operator
	Kind Kind
	// Value is a formula of X, Alpha and Beta. Slope is its derivative, which may read the result Y
	// too. At a kink it agrees with PyTorch's.
	Value, Slope *Expr
}

// Kind says whether a function can be quantized as a lookup table.
type Kind int

// The kinds.
const (
	// Gentle functions become tables on codes.
	Gentle Kind = iota
	// KeepsFactors is Gentle, with f(s·x) = s·f(x) for every positive s.
	KeepsFactors
	// Steep functions have poles, steps or waves that 256 codes cannot follow, and stay in float.
	Steep
)

// Operator describes the ONNX operator of a function.
type Operator struct {
	// Name is empty if ONNX has no such operator.
	Name string
	// Opset is the first that has it.
	Opset int
	// Alpha and Beta are the defaults of those attributes, or 0 if it has none.
	Alpha, Beta float32
	// Variant is the name and value of the attribute that tells functions of one operator apart. The
	// default comes first in All.
	Variant [2]string
}

var (
	zero, half, one, two = number(0), number(0.5), number(1), number(2)

	sigmoid = one.over(odds(X))

	// These give the logit of the normal distribution's integral, divided by x, as polynomials of x².
	// The first is a minimax fit, with which that integral errs by less than 10⁻⁷.
	normalLogit = []float64{3.50376506e-09, -2.62661956e-07, 7.87887802e-06, -1.10115565e-04, -6.72197057e-05, 0.0726693869, 1.59576845}
	tanhLogit   = []float64{4 * density * 0.044715, 4 * density}
	tanhGate    = one.over(gate(tanhLogit))

	// mishGate is tanh(softplus(x)), as a fraction of powers of eˣ.
	mishPower = exp(ifLess(number(20), X, number(20), X))
	mishOdds  = mishPower.times(mishPower.plus(two))
	mishGate  = mishOdds.over(mishOdds.plus(two))
)

// density is that of the normal distribution at 0.
const density = 1 / (math.Sqrt2 * math.SqrtPi)

// polynomial takes the coefficients of powers of x², the highest first.
func polynomial(x *Expr, coefficients ...float64) *Expr {
	square, sum := x.times(x), number(coefficients[0])
	for _, c := range coefficients[1:] {
		sum = step(MulAdd, sum, square, number(c))
	}
	return sum
}

// gate is the reciprocal of the sigmoid of x times a polynomial.
func gate(logit []float64) *Expr { return odds(X.times(polynomial(X, logit...))) }

// All lists the functions.
var All = []Function{
	{"leaky_relu", Operator{Name: "LeakyRelu", Opset: 6, Alpha: 0.01}, KeepsFactors,
		ifLess(X, zero, X.times(Alpha), X),
		ifLess(zero, X, one, Alpha)},
	{"hard_sigmoid", Operator{Name: "HardSigmoid", Opset: 6, Alpha: 0.2, Beta: 0.5}, Gentle,
		clamp(X.times(Alpha).plus(Beta), zero, one),
		ifLess(zero, Y, ifLess(Y, one, Alpha, zero), zero)},
	{"hard_swish", Operator{Name: "HardSwish", Opset: 14}, Gentle,
		X.times(clamp(X.times(number(1.0/6)).plus(half), zero, one)),
		ifLess(number(-3), X, ifLess(X, number(3), X.times(number(1.0/3)).plus(half), one), zero)},
	{"sigmoid", Operator{Name: "Sigmoid", Opset: 6}, Gentle,
		sigmoid,
		Y.times(one.minus(Y))},
	{"silu", Operator{}, Gentle,
		X.over(odds(X)),
		sigmoid.plus(Y.times(one.minus(sigmoid)))},
	{"tanh", Operator{Name: "Tanh", Opset: 6}, Gentle,
		tanh(X),
		one.minus(Y.times(Y))},
	{"exp", Operator{Name: "Exp", Opset: 6}, Gentle,
		exp(X),
		Y},
	{"erf", Operator{Name: "Erf", Opset: 9}, Gentle,
		tanh(X.times(number(1 / math.Sqrt2)).times(polynomial(X.times(number(math.Sqrt2)), normalLogit...))),
		exp(X.times(X).neg()).times(number(2 / math.SqrtPi))},
	{"gelu", Operator{Name: "Gelu", Opset: 20, Variant: [2]string{"approximate", "none"}}, Gentle,
		X.over(gate(normalLogit)),
		one.over(gate(normalLogit)).plus(X.times(number(density)).times(exp(X.times(X).times(number(-0.5)))))},
	{"gelu_tanh", Operator{Name: "Gelu", Opset: 20, Variant: [2]string{"approximate", "tanh"}}, Gentle,
		X.over(gate(tanhLogit)),
		tanhGate.plus(Y.times(one.minus(tanhGate)).times(polynomial(X, 3*tanhLogit[0], tanhLogit[1])))},
	{"elu", Operator{Name: "Elu", Opset: 6, Alpha: 1}, Gentle,
		ifLess(X, zero, Alpha.times(expMinusOne(X)), X),
		ifLess(zero, X, one, Y.plus(Alpha))},
	{"softplus", Operator{Name: "Softplus", Opset: 1}, Gentle,
		ifLess(X, zero, zero, X).plus(logOnePlus(exp(abs(X).neg()))),
		sigmoid},
	{"mish", Operator{Name: "Mish", Opset: 18}, Gentle,
		X.times(mishGate),
		mishGate.plus(X.times(sigmoid).times(one.minus(mishGate.times(mishGate))))},
	{"abs", Operator{Name: "Abs", Opset: 6}, KeepsFactors,
		abs(X),
		sign(X)},
	// PyTorch's slope at 0 is infinite, which turns the gradient of a silent spectrum into NaN.
	{"sqrt", Operator{Name: "Sqrt", Opset: 6}, Steep,
		sqrt(X),
		ifLess(zero, Y, half.over(Y), zero)},
	{"reciprocal", Operator{Name: "Reciprocal", Opset: 6}, Steep,
		one.over(X),
		Y.times(Y).neg()},
	{"log", Operator{Name: "Log", Opset: 6}, Steep,
		log(X),
		one.over(X)},
	{"sin", Operator{Name: "Sin", Opset: 7}, Steep,
		sin(X),
		cos(X)},
	{"cos", Operator{Name: "Cos", Opset: 7}, Steep,
		cos(X),
		sin(X).neg()},
	{"floor", Operator{Name: "Floor", Opset: 6}, Steep,
		floor(X),
		zero},
	{"ceil", Operator{Name: "Ceil", Opset: 6}, Steep,
		floor(X.neg()).neg(),
		zero},
	{"round", Operator{Name: "Round", Opset: 11}, Steep,
		round(X),
		zero},
	{"sign", Operator{Name: "Sign", Opset: 9}, Steep,
		sign(X),
		zero},
}

// Index gives the index of a name in All, and in the tables of kernels, or -1.
func Index[S ~string](name S) int {
	return slices.IndexFunc(All, func(f Function) bool { return f.Name == string(name) })
}
