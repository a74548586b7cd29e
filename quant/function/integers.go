package function

import (
	"errors"
	"math"
)

// Integer is a function of two integers of one type. The caller wraps its result around. True is 1, and false is 0.
type Integer struct {
	// Divides says that the second operand must not be 0.
	Divides bool
	// Of takes the bits of a uint64 as they are.
	Of func(a, b int64, signed bool) int64
}

// ErrDivision is the error for an integer division by 0.
var ErrDivision = errors.New("it divides an integer by 0")

// Integers holds the functions of integers, keyed by graph.Op.
var Integers = map[string]Integer{
	"add":           {false, func(a, b int64, _ bool) int64 { return a + b }},
	"sub":           {false, func(a, b int64, _ bool) int64 { return a - b }},
	"mul":           {false, func(a, b int64, _ bool) int64 { return a * b }},
	"div":           {true, quotient},
	"fmod":          {true, func(a, b int64, signed bool) int64 { return a - b*quotient(a, b, signed) }},
	"remainder":     {true, remainder},
	"pow":           {false, integerPower},
	"minimum":       {false, func(a, b int64, signed bool) int64 { return pick(below(a, b, signed), a, b) }},
	"maximum":       {false, func(a, b int64, signed bool) int64 { return pick(below(a, b, signed), b, a) }},
	"equal":         {false, func(a, b int64, _ bool) int64 { return pick(a == b, 1, 0) }},
	"less":          {false, func(a, b int64, signed bool) int64 { return pick(below(a, b, signed), 1, 0) }},
	"less_or_equal": {false, func(a, b int64, signed bool) int64 { return pick(below(b, a, signed), 0, 1) }},
	"bitwise_and":   {false, func(a, b int64, _ bool) int64 { return a & b }},
	"bitwise_or":    {false, func(a, b int64, _ bool) int64 { return a | b }},
	"bitwise_xor":   {false, func(a, b int64, _ bool) int64 { return a ^ b }},
	"shift_left":    {false, func(a, b int64, _ bool) int64 { return a << uint64(b) }},
	"shift_right":   {false, func(a, b int64, signed bool) int64 { return pick(signed, a>>uint64(b), int64(uint64(a)>>uint64(b))) }},
}

func below(a, b int64, signed bool) bool {
	if signed {
		return a < b
	}
	return uint64(a) < uint64(b)
}

func pick(first bool, a, b int64) int64 {
	if first {
		return a
	}
	return b
}

func quotient(a, b int64, signed bool) int64 {
	if signed {
		return a / b
	}
	return int64(uint64(a) / uint64(b))
}

func remainder(a, b int64, signed bool) int64 {
	rest := a - b*quotient(a, b, signed)
	return pick(signed && rest != 0 && (rest < 0) != (b < 0), rest+b, rest)
}

// integerPower rounds a negative power toward zero.
func integerPower(base, exponent int64, signed bool) int64 {
	if signed && exponent < 0 && base != 1 && base != -1 {
		return 0
	}
	product := int64(1)
	for rest := uint64(exponent); rest > 0; rest, base = rest>>1, base*base {
		product *= pick(rest&1 == 1, base, 1)
	}
	return product
}

// Remainder is math.Mod with the sign of the divisor.
func Remainder(a, b float64) float64 {
	rest := math.Mod(a, b)
	if rest != 0 && (rest < 0) != (b < 0) {
		return rest + b
	}
	return rest
}
