package function

import "github.com/qatkit/qatkit/quant"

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
	Tanh     Op = "function.Tanh32(%s)"
)

// The variables: the operand, the result, and the two attributes of the node.
var X, Y, Alpha, Beta = &Expr{Op: "x"}, &Expr{Op: "y"}, &Expr{Op: "alpha"}, &Expr{Op: "beta"}

func step(op Op, args ...*Expr) *Expr { return &Expr{Op: op, Args: args} }

func number(v float64) *Expr                   { return &Expr{Number: v} }
func (e *Expr) plus(other *Expr) *Expr         { return step(Add, e, other) }
func (e *Expr) minus(other *Expr) *Expr        { return step(Sub, e, other) }
func (e *Expr) times(other *Expr) *Expr        { return step(Mul, e, other) }
func (e *Expr) over(other *Expr) *Expr         { return step(Div, e, other) }
func (e *Expr) neg() *Expr                     { return step(Neg, e) }
func clamp(e, lo, hi *Expr) *Expr              { return step(Clamp, e, lo, hi) }
func ifLess(a, b, then, otherwise *Expr) *Expr { return step(IfLess, a, b, then, otherwise) }
func exp(e *Expr) *Expr                        { return step(Exp, e) }
func tanh(e *Expr) *Expr                       { return step(Tanh, e) }

// Evaluate computes a formula with any kind of value, each of its steps once. Known holds the
// variables, and gains the rest.
func Evaluate[T any](e *Expr, known map[*Expr]T, apply func(e *Expr, args []T) T) T {
	if _, done := known[e]; !done {
		args := make([]T, len(e.Args))
		for i, arg := range e.Args {
			args[i] = Evaluate(arg, known, apply)
		}
		known[e] = apply(e, args)
	}
	return known[e]
}

// At gives the value of f in float64, the same on every architecture. Tables are made of it.
func (f *Function) At(x, alpha, beta float64) float64 {
	return Evaluate(f.Value, map[*Expr]float64{X: x, Alpha: alpha, Beta: beta}, func(e *Expr, v []float64) float64 {
		switch e.Op {
		case Constant:
			return e.Number
		case Add:
			return v[0] + v[1]
		case Sub:
			return v[0] - v[1]
		case Mul:
			return v[0] * v[1]
		case Div:
			return v[0] / v[1]
		case Neg:
			return -v[0]
		case MulAdd:
			return float64(v[0]*v[1]) + v[2]
		case Clamp:
			return min(max(v[0], v[1]), v[2])
		case IfLess:
			return map[bool]float64{true: v[2], false: v[3]}[v[0] < v[1]]
		case Exp:
			return quant.Exp(v[0])
		case Tanh:
			return quant.Tanh(v[0])
		}
		panic("function: a value cannot read " + e.Op)
	})
}
