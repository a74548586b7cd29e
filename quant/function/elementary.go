package function

import "math"

// The elementary functions, in steps that every CPU rounds alike.

func sign(x *Expr) *Expr { return ifLess(zero, x, one, ifLess(x, zero, number(-1), x)) }

func floor(x *Expr) *Expr {
	nearest := round(x)
	return ifLess(x, nearest, nearest.minus(one), nearest)
}

// expMinusOne keeps its precision near 0. It is for x ≤ 0.
func expMinusOne(x *Expr) *Expr {
	t := tanh(x.times(half))
	return t.plus(t).over(one.minus(t))
}

// logOnePlus is 2·artanh(u/(2 + u)), for u from −0.3 to 1.
func logOnePlus(u *Expr) *Expr {
	s := u.over(u.plus(two))
	return s.times(polynomial(s, 2.0/15, 2.0/13, 2.0/11, 2.0/9, 2.0/7, 2.0/5, 2.0/3, 2))
}

func log(x *Expr) *Expr {
	least := number(0x1p-126)
	normal := ifLess(x, least, x.times(number(1<<24)), x)
	n := step(Exponent, normal).minus(ifLess(x, least, number(24), zero))
	finite := step(MulAdd, n, number(math.Ln2), logOnePlus(step(Fraction, normal).minus(one)))
	// −1/√x is −∞ at 0 and NaN below.
	return ifLess(zero, x, ifLess(number(math.MaxFloat32), x, x, finite), number(-1).over(sqrt(x.plus(zero))))
}

// parity gives 1 for an even whole number, and −1 for an odd one.
func parity(n *Expr) *Expr {
	return step(MulAdd, abs(step(MulAdd, round(n.times(half)), number(-2), n)), number(-2), one)
}

// sinBeyond gives sin(x − turns·π), which must lie within about ±π/2. Each part of π is a float32.
func sinBeyond(x, turns *Expr) *Expr {
	const high, middle = 0x1.921fb6p1, -0x1.777a5cp-24
	for _, part := range []float64{high, middle, math.Pi - high - middle} {
		x = step(MulAdd, turns, number(-part), x)
	}
	return x.times(polynomial(x, 1.0/6227020800, -1.0/39916800, 1.0/362880, -1.0/5040, 1.0/120, -1.0/6, 1))
}

func sin(x *Expr) *Expr {
	n := round(x.times(number(1 / math.Pi)))
	return clamp(sinBeyond(x, n).times(parity(n)), number(-1), one)
}

func cos(x *Expr) *Expr {
	n := round(step(MulAdd, x, number(1/math.Pi), half))
	return clamp(sinBeyond(x, n.minus(half)).times(parity(n)), number(-1), one)
}

// power follows C's pow: a negative base needs a whole exponent.
func power(base, exponent *Expr) *Expr {
	size := exp(exponent.times(log(abs(base))))
	signed := ifLess(base, zero, ifEqual(exponent, round(exponent), size.times(parity(exponent)), sqrt(base)), size)
	return ifEqual(exponent, zero, one, signed)
}
