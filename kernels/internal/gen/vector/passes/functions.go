package passes

import (
	"fmt"
	"math"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
	"github.com/qatkit/qatkit/quant/function"
)

// functionSet has a pass for each function of one value, in vectors and in Go.
func functionSet(dir, name string, pass func(function.Function) vector.Pass) vector.Set {
	set := vector.Set{Dir: dir, Name: name, List: true}
	for _, f := range function.All {
		set.Passes = append(set.Passes, pass(f))
	}
	return set
}

func valuePass(f function.Function) vector.Pass {
	const loop = "// %s\nfunc(dst, src []float32, alpha, beta float32) {\nfor i, x := range src {\n%sdst[i] = %s\n}\n}"
	steps, result := inGo(f.Value)
	return vector.Pass{Name: f.Name, Portable: fmt.Sprintf(loop, f.Name, steps, result), Build: func(b *vector.Builder) {
		dst, src, alpha, beta := b.Buffer("dst", vector.F32), b.Buffer("src", vector.F32), b.Float("alpha"), b.Float("beta")
		b.Each(src.Len(), func(i vector.Int) {
			dst.Store(i, inVectors(b, f.Value, variables{function.X: loaded(src, i), function.Alpha: held(alpha), function.Beta: held(beta)}))
		})
	}}
}

func slopePass(f function.Function) vector.Pass {
	const loop = "// %s\nfunc(dx, dy, xs, ys []float32, alpha, beta float32) {\nfor i := range dx {\nx, y := xs[i], ys[i]\n_, _ = x, y\n%sdx[i] = dy[i] * %s\n}\n}"
	steps, result := inGo(f.Slope)
	return vector.Pass{Name: f.Name + "Slope", Portable: fmt.Sprintf(loop, f.Name, steps, result), Build: func(b *vector.Builder) {
		dx, dy, x, y := b.Buffer("dx", vector.F32), b.Buffer("dy", vector.F32), b.Buffer("xs", vector.F32), b.Buffer("ys", vector.F32)
		alpha, beta := b.Float("alpha"), b.Float("beta")
		b.Each(dx.Len(), func(i vector.Int) {
			slope := inVectors(b, f.Slope, variables{function.X: loaded(x, i), function.Y: loaded(y, i), function.Alpha: held(alpha), function.Beta: held(beta)})
			dx.Store(i, dy.Load(i).Mul(slope))
		})
	}}
}

// combinationSets has a pass for each combination, and one for each of their derivatives.
func combinationSets() []vector.Set {
	values := vector.Set{Dir: "kernels/pass", Name: "Combinations", List: true}
	slopes := vector.Set{Dir: "kernels/training", Name: "Partials", List: true}
	for _, f := range function.Combinations {
		values.Passes = append(values.Passes, combinationPass(f.Name, f.Value))
		for slot, slope := range f.Slopes {
			if slope != nil {
				slopes.Passes = append(slopes.Passes, combinationPass(fmt.Sprint(f.Name, "Slope", slot), slope))
			}
		}
	}
	return []vector.Set{values, slopes}
}

func combinationPass(name string, formula *function.Expr) vector.Pass {
	const loop = "// %s\nfunc(dst, a, b, c []float32) {\nfor i := range dst {\n%sdst[i] = %s\n}\n}"
	steps, result := inGo(formula)
	return vector.Pass{Name: name, Portable: fmt.Sprintf(loop, name, steps, result), Build: func(b *vector.Builder) {
		dst := b.Buffer("dst", vector.F32)
		operands := []vector.Buffer{b.Buffer("a", vector.F32), b.Buffer("b", vector.F32), b.Buffer("c", vector.F32)}
		b.Each(dst.Len(), func(i vector.Int) {
			known := variables{}
			for slot, operand := range operands {
				known[function.Operands[slot]] = loaded(operand, i)
			}
			dst.Store(i, inVectors(b, formula, known))
		})
	}}
}

// inGo gives the statements of a formula, and the name of its result.
func inGo(formula *function.Expr) (steps string, result any) {
	known := map[*function.Expr]any{function.X: "x", function.Y: "y", function.Alpha: "alpha", function.Beta: "beta"}
	for _, operand := range function.Operands {
		known[operand] = string(operand.Op) + "[i]"
	}
	constant := func(v float64) any { return fmt.Sprintf("float32(%v)", float32(v)) }
	result = function.Evaluate(formula, known, constant, func(op function.Op, args []any) any {
		steps += fmt.Sprintf("v%d := ", len(known)) + fmt.Sprintf(string(op), args...) + "\n"
		return fmt.Sprint("v", len(known))
	})
	return steps, result
}

// operand gives a value where it is needed. One that is loaded again leaves its registers to a longer unrolling.
type operand = func() vector.Value

func held(v vector.Value) operand { return func() vector.Value { return v } }
func loaded(from vector.Buffer, i vector.Int) operand {
	return func() vector.Value { return from.Load(i) }
}

type variables = map[*function.Expr]operand

func inVectors(b *vector.Builder, formula *function.Expr, known variables) vector.Value {
	steps := map[function.Op]func(v []vector.Value) vector.Value{
		function.Add:     func(v []vector.Value) vector.Value { return v[0].Add(v[1]) },
		function.Sub:     func(v []vector.Value) vector.Value { return v[0].Sub(v[1]) },
		function.Mul:     func(v []vector.Value) vector.Value { return v[0].Mul(v[1]) },
		function.Div:     func(v []vector.Value) vector.Value { return v[0].Div(v[1]) },
		function.Neg:     func(v []vector.Value) vector.Value { return v[0].Neg() },
		function.MulAdd:  func(v []vector.Value) vector.Value { return v[0].MulAdd(v[1], v[2]) },
		function.Clamp:   func(v []vector.Value) vector.Value { return v[0].Clamp(v[1], v[2]) },
		function.IfLess:  func(v []vector.Value) vector.Value { return v[0].Less(v[1]).Select(v[2], v[3]) },
		function.Exp:     func(v []vector.Value) vector.Value { return exp(b, v[0]) },
		function.Odds:    func(v []vector.Value) vector.Value { return odds(b, v[0]) },
		function.Tanh:    func(v []vector.Value) vector.Value { return tanh(b, v[0]) },
		function.IfEqual: func(v []vector.Value) vector.Value { return v[0].Equal(v[1]).Select(v[2], v[3]) },
		function.Abs:     func(v []vector.Value) vector.Value { return v[0].Abs() },
		function.Sqrt:    func(v []vector.Value) vector.Value { return v[0].Sqrt() },
		function.Round: func(v []vector.Value) vector.Value {
			return v[0].Abs().Less(b.Const(function.AllWhole)).Select(v[0].ToInt().ToFloat(), v[0])
		},
		function.Exponent: func(v []vector.Value) vector.Value { return aboveRootHalf(b, v[0]).ShiftRight(23).ToFloat() },
		function.Fraction: func(v []vector.Value) vector.Value {
			return aboveRootHalf(b, v[0]).And(b.ConstInt(1<<23 - 1)).Add(b.ConstInt(function.RootHalfBits)).As(vector.Floats)
		},
	}
	return function.Evaluate(formula, known, func(v float64) operand { return held(b.Const(float32(v))) }, func(op function.Op, operands []operand) operand {
		var values []vector.Value
		for _, get := range operands {
			values = append(values, get())
		}
		return held(steps[op](values))
	})()
}

// The rest follows package function's own steps in float32, step for step.

func aboveRootHalf(b *vector.Builder, x vector.Value) vector.Value {
	return x.As(vector.Ints).Sub(b.ConstInt(function.RootHalfBits))
}

func splitExp(b *vector.Builder, x vector.Value) (n, p vector.Value) {
	n = x.Mul(b.Const(math.Log2E)).ToInt()
	whole := n.ToFloat()
	r := whole.MulAdd(b.Const(function.Ln2High-math.Ln2), whole.MulAdd(b.Const(-function.Ln2High), x))
	p = b.Const(function.ExpSeries[0])
	for _, coefficient := range function.ExpSeries[1:] {
		p = p.MulAdd(r, b.Const(coefficient))
	}
	return n, p.Mul(r)
}

func powerOfTwo(b *vector.Builder, n vector.Value) vector.Value {
	return n.Add(b.ConstInt(127)).ShiftLeft(23).As(vector.Floats)
}

func exp(b *vector.Builder, x vector.Value) vector.Value {
	n, p := splitExp(b, x.Clamp(b.Const(-104), b.Const(89)))
	half := n.ShiftRight(1)
	rest, scale := n.Sub(half), powerOfTwo(b, half)
	return p.MulAdd(scale, scale).Mul(powerOfTwo(b, rest))
}

func odds(b *vector.Builder, x vector.Value) vector.Value {
	x = x.Clamp(b.Const(-89), b.Const(87))
	shifted := x.MulAdd(b.Const(-math.Log2E), b.Const(function.BiasedShift))
	whole := shifted.Sub(b.Const(function.BiasedShift))
	r := whole.MulAdd(b.Const(math.Ln2-function.Ln2High), whole.MulAdd(b.Const(function.Ln2High), x))
	p := r.Mul(b.Const(function.DecaySeries[0])).Add(b.Const(function.DecaySeries[1])) // apart, which spares a register
	for _, coefficient := range function.DecaySeries[2:] {
		p = p.MulAdd(r, b.Const(coefficient))
	}
	return p.MulAdd(shifted.As(vector.Ints).ShiftLeft(23).As(vector.Floats), b.Const(1))
}

func tanh(b *vector.Builder, x vector.Value) vector.Value {
	n, p := splitExp(b, x.Add(x).Clamp(b.Const(-20), b.Const(20)))
	scale := powerOfTwo(b, n)
	e := p.MulAdd(scale, scale.Sub(b.Const(1)))
	return e.Div(e.Add(b.Const(2)))
}
