package function

import (
	"math"

	"github.com/qatkit/qatkit/quant"
)

// Expr is a formula. Kernels round each of its steps to float32 as written, so they give the same
// bits on every CPU.
type Expr struct {
	Op     Op
	Args   []*Expr
	Number float64
}

// Op is a step of a formula, spelled as Go computes it from float32 arguments.
type Op string

// The steps. Those that have no arguments stand for a variable, or for the Number.
const (
	Constant Op = ""
	Add      Op = "%s + %s"
	Sub      Op = "%s - %s"
	Mul      Op = "float32(%s * %s)"
	Div      Op = "%s / %s"
	Neg      Op = "-%s"
	MulAdd   Op = "function.MulAdd32(%s, %s, %s)"
	Clamp    Op = "function.Clamp32(%s, %s, %s)"
	IfLess   Op = "function.IfLess32(%s, %s, %s, %s)"
	Exp      Op = "function.Exp32(%s)"
	Odds     Op = "function.Odds32(%s)"
	Tanh     Op = "function.Tanh32(%s)"
	IfEqual  Op = "function.IfEqual32(%s, %s, %s, %s)"
	Abs      Op = "function.Abs32(%s)"
	Sqrt     Op = "function.Sqrt32(%s)"
	Round    Op = "function.Round32(%s)"
	Exponent Op = "function.Exponent32(%s)"
	Fraction Op = "function.Fraction32(%s)"
)

// The variables: the operand, the result, and the two attributes of the node.
var (
	X     = step("x")
	Y     = step("y")
	Alpha = step("alpha")
	Beta  = step("beta")
)

// Operands are the variables of a Combination.
var Operands = [...]*Expr{step("a"), step("b"), step("c")}

// Inlined at each of its hundreds of uses, step would add 35 kB to every program.
//
//go:noinline
func step(op Op, args ...*Expr) *Expr { return &Expr{Op: op, Args: args} }

//go:noinline
func number(v float64) *Expr                    { return &Expr{Number: v} }
func (e *Expr) plus(other *Expr) *Expr          { return step(Add, e, other) }
func (e *Expr) minus(other *Expr) *Expr         { return step(Sub, e, other) }
func (e *Expr) times(other *Expr) *Expr         { return step(Mul, e, other) }
func (e *Expr) over(other *Expr) *Expr          { return step(Div, e, other) }
func (e *Expr) neg() *Expr                      { return step(Neg, e) }
func clamp(e, lo, hi *Expr) *Expr               { return step(Clamp, e, lo, hi) }
func ifLess(a, b, then, otherwise *Expr) *Expr  { return step(IfLess, a, b, then, otherwise) }
func exp(e *Expr) *Expr                         { return step(Exp, e) }
func ifEqual(a, b, then, otherwise *Expr) *Expr { return step(IfEqual, a, b, then, otherwise) }
func abs(e *Expr) *Expr                         { return step(Abs, e) }
func sqrt(e *Expr) *Expr                        { return step(Sqrt, e) }
func round(e *Expr) *Expr                       { return step(Round, e) }
func odds(e *Expr) *Expr                        { return step(Odds, e) }
func tanh(e *Expr) *Expr                        { return step(Tanh, e) }

// Evaluate computes a formula over any type T, each subexpression once. Known holds the variables, and caches the rest.
func Evaluate[T any](e *Expr, known map[*Expr]T, constant func(float64) T, apply func(op Op, args []T) T) T {
	if e.Op == Constant {
		return constant(e.Number)
	}
	if _, done := known[e]; !done {
		args := make([]T, len(e.Args))
		for i, arg := range e.Args {
			args[i] = Evaluate(arg, known, constant, apply)
		}
		known[e] = apply(e.Op, args)
	}
	return known[e]
}

// At evaluates f in float64, the same on every architecture. Lookup tables are built from it.
func (f *Function) At(x, alpha, beta float64) float64 {
	return f.Value.at(map[*Expr]float64{X: x, Alpha: alpha, Beta: beta})
}

func (e *Expr) at(known map[*Expr]float64) float64 {
	return Evaluate(e, known, func(v float64) float64 { return v }, func(op Op, v []float64) float64 { return inFloat64[op](v) })
}

var inFloat64 = map[Op]func(v []float64) float64{
	Add:      func(v []float64) float64 { return v[0] + v[1] },
	Sub:      func(v []float64) float64 { return v[0] - v[1] },
	Mul:      func(v []float64) float64 { return v[0] * v[1] },
	Div:      func(v []float64) float64 { return v[0] / v[1] },
	Neg:      func(v []float64) float64 { return -v[0] },
	MulAdd:   func(v []float64) float64 { return float64(v[0]*v[1]) + v[2] },
	Clamp:    func(v []float64) float64 { return min(max(v[0], v[1]), v[2]) },
	IfLess:   func(v []float64) float64 { return map[bool]float64{true: v[2], false: v[3]}[v[0] < v[1]] },
	Exp:      func(v []float64) float64 { return quant.Exp(v[0]) },
	Odds:     func(v []float64) float64 { return quant.Exp(-v[0]) + 1 },
	Tanh:     func(v []float64) float64 { return quant.Tanh(v[0]) },
	IfEqual:  func(v []float64) float64 { return map[bool]float64{true: v[2], false: v[3]}[v[0] == v[1]] },
	Abs:      func(v []float64) float64 { return math.Abs(v[0]) },
	Sqrt:     func(v []float64) float64 { return math.Sqrt(v[0]) },
	Round:    func(v []float64) float64 { return math.RoundToEven(v[0]) },
	Exponent: func(v []float64) float64 { return float64(Exponent32(float32(v[0]))) },
	Fraction: func(v []float64) float64 { return math.Ldexp(v[0], -int(Exponent32(float32(v[0])))) },
}
