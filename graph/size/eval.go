// Package size is arithmetic on the sizes of a model's inputs.
//
// An expression is stored as text, in postfix: "x0.2 1 + 2 //" is axis 2 of input 0, plus 1, halved and
// rounded down. [Eval] computes one when a plan is made, and [Expr] builds and simplifies them.
package size

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Limits on one expression: the bytes of its text, and the operands that wait at a time.
const (
	MaxText  = 1 << 14
	MaxDepth = 64
)

// operator is a word of the text. Truth is 1, and falsehood 0.
type operator struct {
	arity int
	apply func(a, b, c float64) float64
}

var operators = map[string]operator{
	"+":     {2, func(a, b, _ float64) float64 { return a + b }},
	"*":     {2, func(a, b, _ float64) float64 { return a * b }},
	"/":     {2, func(a, b, _ float64) float64 { return a / b }},
	"//":    {2, func(a, b, _ float64) float64 { return math.Floor(a / b) }},
	"min":   {2, func(a, b, _ float64) float64 { return min(a, b) }},
	"max":   {2, func(a, b, _ float64) float64 { return max(a, b) }},
	"=":     {2, func(a, b, _ float64) float64 { return truth(a == b) }},
	"<":     {2, func(a, b, _ float64) float64 { return truth(a < b) }},
	"floor": {1, func(a, _, _ float64) float64 { return math.Floor(a) }},
	"sqrt":  {1, func(a, _, _ float64) float64 { return math.Sqrt(a) }},
	"f32":   {1, func(a, _, _ float64) float64 { return float64(float32(a)) }},
	"if": {3, func(a, b, c float64) float64 {
		if a != 0 {
			return b
		}
		return c
	}},
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// Reader interprets an expression over any type T, by one function for each kind of token.
type Reader[T any] struct {
	Number func(float64) T
	Axis   func(input, axis int) (T, error)
	Apply  func(operator string, operands ...T) T
}

// Read computes an expression.
func (r Reader[T]) Read(text string) (result T, err error) {
	if len(text) > MaxText {
		return result, fmt.Errorf("a size expression is longer than the limit of %d bytes", MaxText)
	}
	var stack []T
	for word := range strings.SplitSeq(text, " ") {
		op, isOperator := operators[word]
		switch rest := len(stack) - op.arity; {
		case rest < 0:
			return result, fmt.Errorf("%q lacks an operand in a size expression", word)
		case isOperator:
			stack = append(stack[:rest], r.Apply(word, stack[rest:]...))
		case len(stack) == MaxDepth:
			return result, fmt.Errorf("a size expression is deeper than the limit of %d", MaxDepth)
		default:
			leaf, err := r.leaf(word)
			if err != nil {
				return result, err
			}
			stack = append(stack, leaf)
		}
	}
	if len(stack) != 1 {
		return result, errors.New("a size expression must leave one value")
	}
	return stack[0], nil
}

func (r Reader[T]) leaf(word string) (none T, _ error) {
	if place, isAxis := strings.CutPrefix(word, "x"); isAxis {
		first, second, _ := strings.Cut(place, ".")
		input, inputErr := strconv.ParseUint(first, 10, 20)
		if axis, err := strconv.ParseUint(second, 10, 8); err == nil && inputErr == nil {
			return r.Axis(int(input), int(axis))
		}
	} else if v, err := strconv.ParseFloat(word, 64); err == nil {
		return r.Number(v), nil
	}
	return none, fmt.Errorf("%q has no meaning in a size expression", word)
}

// Eval gives the value of an expression for inputs of these shapes.
func Eval(text string, inputs [][]int) (float64, error) {
	return Reader[float64]{
		Number: func(v float64) float64 { return v },
		Axis: func(input, axis int) (float64, error) {
			if input >= len(inputs) || axis >= len(inputs[input]) {
				return 0, fmt.Errorf("a size expression reads axis %d of input %d, which the model does not have", axis, input)
			}
			return float64(inputs[input][axis]), nil
		},
		Apply: compute,
	}.Read(text)
}

func compute(word string, operands ...float64) float64 {
	var v [3]float64
	copy(v[:], operands)
	return operators[word].apply(v[0], v[1], v[2])
}
