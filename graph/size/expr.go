package size

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// Expr is a symbolic size. It is immutable and in a normal form, so sizes that are trivially equal have the same text.
// The zero value is the number 0.
type Expr struct {
	// Value is what it comes to at the nominal shapes.
	Value float64
	// The expression is offset plus the terms, which are in the order of their keys.
	offset float64
	terms  []term
	// isSize says that it is the size of an axis, and so at least 1 wherever the model runs.
	isSize bool
}

// term is a whole multiple of a product of atoms, which are in the order of their texts.
type term struct {
	factor float64
	atoms  []*atom
}

// atom is an axis, or an operation that sums and products cannot express.
type atom struct {
	text, operator string
	operands       []Expr
	value, least   float64
}

// Of gives a constant.
func Of[T int | float64](v T) Expr { return Expr{Value: float64(v), offset: float64(v)} }

// Axis gives the size of an axis of an input.
func Axis(input, axis, nominal int) Expr {
	return (&atom{text: fmt.Sprintf("x%d.%d", input, axis), value: float64(nominal), least: 1}).expr()
}

// Parse gives the expression of a text, over the given sizes of the inputs.
func Parse(text string, inputs []Shape) (Expr, error) {
	return Reader[Expr]{Number: Of[float64], Apply: Apply, Axis: func(input, axis int) (Expr, error) {
		if input >= len(inputs) || axis >= len(inputs[input]) {
			return Expr{}, fmt.Errorf("the model has no axis %d of input %d", axis, input)
		}
		return inputs[input][axis], nil
	}}.Read(text)
}

func (a *atom) expr() Expr { return Expr{Value: a.value, terms: []term{{1, []*atom{a}}}} }

// Int gives the nominal value, as Narrow converts it.
func (e Expr) Int() int { return Narrow(e.Value) }

// Narrow truncates and saturates at ±2³¹ − 1. NaN gives 0.
func Narrow(v float64) int {
	if math.IsNaN(v) {
		return 0
	}
	return int(min(max(v, -math.MaxInt32), math.MaxInt32))
}

// Varies reports whether e depends on the inputs.
func (e Expr) Varies() bool { return len(e.terms) > 0 }

// Is reports whether e is the constant v.
func (e Expr) Is(v int) bool { return !e.Varies() && e.offset == float64(v) }

// Same reports whether two expressions are known to be equal at every size.
func (e Expr) Same(other Expr) bool {
	return e.offset == other.offset && slices.EqualFunc(e.terms, other.terms, func(a, b term) bool { return a.factor == b.factor && a.compare(b) == 0 })
}

// AsSize gives e, marked as at least 1.
func (e Expr) AsSize() Expr {
	e.isSize = true
	return e
}

// Least gives a lower bound of e.
func (e Expr) Least() float64 {
	least := e.offset
	for _, t := range e.terms {
		product := t.factor
		for _, a := range t.atoms {
			if product *= a.least; t.factor < 0 || a.least < 0 {
				product = math.Inf(-1)
				break
			}
		}
		least += product
	}
	if e.isSize && e.Varies() {
		return max(least, 1)
	}
	return least
}

func (t term) compare(other term) int {
	return slices.CompareFunc(t.atoms, other.atoms, byText)
}

func byText(a, b *atom) int { return strings.Compare(a.text, b.text) }

// String gives the postfix text. Text longer than MaxText is truncated just past it, so that readers reject it.
func (e Expr) String() string {
	var text strings.Builder
	for i, t := range e.terms {
		for j := 0; j < len(t.atoms) && text.Len() <= MaxText; j++ {
			if text.WriteString(" " + t.atoms[j].text); j > 0 {
				text.WriteString(" *")
			}
		}
		if t.factor != 1 {
			text.WriteString(" " + number(t.factor) + " *")
		}
		if i > 0 {
			text.WriteString(" +")
		}
	}
	switch {
	case !e.Varies():
		return number(e.offset)
	case e.offset != 0:
		text.WriteString(" " + number(e.offset) + " +")
	}
	return text.String()[1:min(text.Len(), MaxText+2)]
}

func number(v float64) string { return strconv.FormatFloat(v, 'g', -1, 64) }

// maxTerms bounds a sum and a product. Past it, what there is so far becomes one atom.
const maxTerms = 32

// Plus gives e + other. Like the other methods it is for whole numbers, which add and multiply exactly.
func (e Expr) Plus(other Expr) Expr {
	if !e.Varies() && !other.Varies() {
		return Of(e.offset + other.offset)
	}
	sum := Expr{Value: e.Value + other.Value, offset: e.offset + other.offset, terms: slices.Clone(e.terms)}
	for _, t := range other.terms {
		switch at, found := slices.BinarySearchFunc(sum.terms, t, term.compare); {
		case !found:
			sum.terms = slices.Insert(sum.terms, at, t)
		case sum.terms[at].factor == -t.factor:
			sum.terms = slices.Delete(sum.terms, at, at+1)
		default:
			sum.terms[at].factor += t.factor
		}
	}
	if len(sum.terms) == 0 { // whatever the terms that cancelled came to
		return Of(sum.offset)
	}
	if len(sum.terms) > maxTerms {
		return sum.bracketed().expr()
	}
	return sum
}

// Minus gives e − other.
func (e Expr) Minus(other Expr) Expr { return e.Plus(other.Times(Of(-1))) }

// Times gives e·other. It leaves sums in brackets, so that a later division can cancel them.
func (e Expr) Times(other Expr) Expr {
	if !e.Varies() {
		e, other = other, e
	}
	if other.Is(0) {
		return other
	}
	if other.Varies() {
		a, b := e.asTerm(), other.asTerm()
		atoms := slices.Concat(a.atoms, b.atoms)
		sort.SliceStable(atoms, func(i, j int) bool { return byText(atoms[i], atoms[j]) < 0 }) // a generic sort would add 12 kB to every service
		product := Expr{Value: e.Value * other.Value, terms: []term{{a.factor * b.factor, atoms}}}
		if len(atoms) > maxTerms {
			return product.bracketed().expr()
		}
		return product
	}
	scaled := Expr{Value: e.Value * other.Value, offset: e.offset * other.Value, terms: slices.Clone(e.terms), isSize: e.isSize && other.Value >= 1}
	for i := range scaled.terms {
		scaled.terms[i].factor *= other.Value
	}
	return scaled
}

func (e Expr) bracketed() *atom {
	return &atom{text: e.String(), operator: "()", operands: []Expr{e}, value: e.Value, least: e.Least()}
}

// asTerm gives e as one product, with what its terms have in common as the factor.
func (e Expr) asTerm() term {
	switch {
	case !e.Varies():
		return term{factor: e.offset}
	case len(e.terms) == 1 && e.offset == 0:
		return e.terms[0]
	}
	common := e.offset
	for _, t := range e.terms {
		common = gcd(common, t.factor)
	}
	inner, _ := e.divide(common)
	inner.isSize = e.isSize
	return term{common, []*atom{inner.bracketed()}}
}

func gcd(a, b float64) float64 {
	for math.Abs(b) >= 1 {
		a, b = b, math.Mod(a, b)
	}
	if a = math.Abs(a); b == 0 && a >= 1 {
		return a
	}
	return 1
}

func (t term) expr() Expr {
	product := Of(t.factor)
	for _, a := range t.atoms {
		if a.operator == "()" {
			product = product.Times(a.operands[0])
		} else {
			product = product.Times(a.expr())
		}
	}
	return product
}

// divide gives the quotient and the rest with which e = quotient·divisor + rest, for a divisor above 0.
func (e Expr) divide(divisor float64) (quotient, rest Expr) {
	quotient = Of(math.Floor(e.offset / divisor))
	for _, t := range e.terms {
		if math.Mod(t.factor, divisor) == 0 {
			quotient = quotient.Plus(term{t.factor / divisor, t.atoms}.expr())
		}
	}
	return quotient, e.Minus(quotient.Times(Of(divisor)))
}

// Over gives e/divisor, rounded down.
func (e Expr) Over(divisor Expr) Expr {
	if !e.Varies() && !divisor.Varies() {
		return Of(math.Floor(e.Value / divisor.Value))
	}
	if divisor.Varies() {
		top, bottom := e.asTerm(), divisor.asTerm()
		top.atoms = slices.Clone(top.atoms)
		for _, a := range bottom.atoms {
			at, found := slices.BinarySearchFunc(top.atoms, a, byText)
			if !found {
				return opaque("//", e, divisor)
			}
			top.atoms = slices.Delete(top.atoms, at, at+1)
		}
		return top.expr().Over(Of(bottom.factor))
	}
	if !(divisor.Value >= 1) || divisor.Value != math.Floor(divisor.Value) {
		return opaque("//", e, divisor)
	}
	quotient, rest := e.divide(divisor.Value)
	if a := rest.lone("//"); a != nil && !a.operands[1].Varies() && a.operands[1].Value >= 1 { // one stride after another
		by := a.operands[1]
		return quotient.Plus(a.operands[0].Plus(by.Times(Of(rest.offset))).Over(by.Times(divisor)))
	}
	return quotient.Plus(opaque("//", rest, divisor))
}

// lone gives the atom of an expression that is one such operation, plus a number.
func (e Expr) lone(operator string) *atom {
	if len(e.terms) == 1 && e.terms[0].factor == 1 && len(e.terms[0].atoms) == 1 && e.terms[0].atoms[0].operator == operator {
		return e.terms[0].atoms[0]
	}
	return nil
}

// opaque gives an operation as it is written, or its value if no operand varies.
func opaque(operator string, operands ...Expr) Expr {
	var values [3]float64
	for i, e := range operands {
		values[i] = e.Value
	}
	value := operators[operator].apply(values[0], values[1], values[2])
	if !slices.ContainsFunc(operands, Expr.Varies) {
		return Of(value)
	}
	a := &atom{operator: operator, operands: slices.Clone(operands), value: value, least: math.Inf(-1)}
	var leasts []float64
	for _, e := range operands {
		a.text, leasts = a.text+e.String()+" ", append(leasts, e.Least())
	}
	a.text = (a.text + operator)[:min(len(a.text)+len(operator), MaxText+1)]
	switch {
	case operator == "max":
		a.least = slices.Max(leasts)
	case operator == "min":
		a.least = slices.Min(leasts)
	case operator == "if":
		a.least = slices.Min(leasts[1:])
	case operator == "=" || operator == "<" || slices.Min(leasts) >= 0:
		a.least = 0
	}
	return a.expr()
}

// IsWhole reports whether e is known to be an integer.
func (e Expr) IsWhole() bool {
	fractional := func(a *atom) bool {
		switch a.operator {
		case "", "//", "floor", "=", "<", "()":
			return false
		case "min", "max", "if":
			return slices.ContainsFunc(a.operands, func(e Expr) bool { return !e.IsWhole() })
		}
		return true
	}
	return math.Mod(e.offset, 1) == 0 && !slices.ContainsFunc(e.terms, func(t term) bool { return slices.ContainsFunc(t.atoms, fractional) })
}

// Apply applies an operator, such as "+" or "floor", and simplifies where that changes no rounding.
func Apply(operator string, operands ...Expr) Expr {
	a, b := operands[0], operands[len(operands)-1]
	if operator == "if" {
		switch {
		case a.Is(0) || b.Same(operands[1]):
			return b
		case !a.Varies():
			return operands[1]
		}
	}
	if !a.Varies() && !b.Varies() || !a.IsWhole() || !b.IsWhole() {
		return opaque(operator, operands...)
	}
	// atMost reports whether x ≤ y − gap at every size.
	atMost := func(x, y Expr, gap float64) bool {
		return y.Minus(x).Least() >= gap || !x.Varies() && y.Least() >= x.Value+gap
	}
	switch operator {
	case "+":
		return a.Plus(b)
	case "*":
		return a.Times(b)
	case "//":
		return a.Over(b)
	case "floor":
		return a
	case "=":
		if a.Same(b) || atMost(a, b, 1) || atMost(b, a, 1) {
			return Of(truth(a.Same(b)))
		}
	case "<":
		if atMost(a, b, 1) || atMost(b, a, 0) {
			return Of(truth(a.Value < b.Value))
		}
	case "min", "max":
		for range 2 {
			inner := a.lone(operator)
			if operator == "min" && atMost(a, b, 0) || operator == "max" && atMost(b, a, 0) ||
				inner != nil && a.offset == 0 && slices.ContainsFunc(inner.operands, b.Same) {
				return a
			}
			a, b = b, a
		}
		if a.String() > b.String() {
			return opaque(operator, b, a)
		}
	}
	return opaque(operator, operands...)
}

// Min gives the smaller of two.
func Min(a, b Expr) Expr { return Apply("min", a, b) }

// Max gives the larger of two.
func Max(a, b Expr) Expr { return Apply("max", a, b) }

// Equal gives 1 where a = b.
func Equal(a, b Expr) Expr { return Apply("=", a, b) }

// Less gives 1 where a < b.
func Less(a, b Expr) Expr { return Apply("<", a, b) }

// If gives then where the condition is not 0, and otherwise elsewhere.
func If(condition, then, otherwise Expr) Expr { return Apply("if", condition, then, otherwise) }

// Factors gives the symbolic factors of e, without its constant one.
func (e Expr) Factors() (factors []Expr) {
	for _, a := range e.asTerm().atoms {
		factors = append(factors, term{1, []*atom{a}}.expr())
	}
	return factors
}

// Axes lists the input axes that e reads, such as "x0.2".
func (e Expr) Axes() []string {
	return slices.DeleteFunc(strings.Fields(e.String()), func(word string) bool { return word[0] != 'x' })
}
