package function

import "math"

// These are the steps of formulas in portable Go. The vector kernels give the same bits.

// MulAdd32 gives a·b + c with one rounding, as a fused multiply-add does.
func MulAdd32(a, b, c float32) float32 {
	// The product is exact. Rounding the sum twice errs only if it lands midway between two float32
	// numbers, whose last 28 bits are then zeros.
	product := float64(float64(a) * float64(b))
	sum := product + float64(c)
	if math.Float64bits(sum)<<36 == 0 {
		return untie(product, float64(c), sum)
	}
	return float32(sum)
}

// untie rounds a sum after moving it one place toward what its own rounding lost.
func untie(a, b, sum float64) float32 {
	part := sum - a
	if lost := a - (sum - part) + (b - part); lost > 0 || lost < 0 {
		sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
	}
	return float32(sum)
}

// Clamp32 clamps x to [lo, hi], and propagates NaN.
func Clamp32(x, lo, hi float32) float32 { return IfLess32(x, lo, lo, IfLess32(hi, x, hi, x)) }

// IfLess32 gives then if a < b, and otherwise the last argument.
func IfLess32(a, b, then, otherwise float32) float32 {
	if a < b {
		return then
	}
	return otherwise
}

// IfEqual32 gives then if a == b, and otherwise the last argument.
func IfEqual32(a, b, then, otherwise float32) float32 {
	if a == b {
		return then
	}
	return otherwise
}

// Abs32 clears the sign.
func Abs32(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }

// Sqrt32 is correctly rounded.
func Sqrt32(x float32) float32 { return float32(math.Sqrt(float64(x))) }

// AllWhole is the magnitude from which every float32 is an integer.
const AllWhole = 1 << 23

// Round32 rounds half to even, and never to −0.
func Round32(x float32) float32 {
	if Abs32(x) < AllWhole {
		return float32(int32(math.RoundToEven(float64(x))))
	}
	return x
}

// RootHalfBits is the float32 bit pattern of √½.
const RootHalfBits = 0x3f3504f3

// Exponent32 and Fraction32 split a positive, normal x into 2ⁿ·f, with f from √½ to √2.
func Exponent32(x float32) float32 { return float32(int32(math.Float32bits(x)-RootHalfBits) >> 23) }

// Fraction32 gives the f of Exponent32.
func Fraction32(x float32) float32 {
	return math.Float32frombits((math.Float32bits(x)-RootHalfBits)&(1<<23-1) + RootHalfBits)
}

// Ln2High is the part of ln 2 whose product with an exponent is exact.
const Ln2High = 0x1.62e4p-1

// ExpSeries holds the coefficients of (eʳ − 1)/r, the highest first. With |r| ≤ ln 2 / 2, the rest adds
// less than a quarter of the last bit.
var ExpSeries = [...]float32{1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2, 1}

// splitExp gives n and p such that eˣ = 2ⁿ·(1 + p).
func splitExp(x float32) (n int32, p float32) {
	const shift = 3 << 22 // floats of this size are one apart
	whole := float32(float32(x*math.Log2E)+shift) - shift
	r := MulAdd32(whole, Ln2High-math.Ln2, x-float32(whole*Ln2High))
	p = ExpSeries[0]
	for _, coefficient := range ExpSeries[1:] {
		p = MulAdd32(p, r, coefficient)
	}
	return int32(whole), float32(p * r)
}

func powerOfTwo(n int32) float32 { return math.Float32frombits(uint32(n+127) << 23) }

// Exp32 gives eˣ.
func Exp32(x float32) float32 {
	// Past these bounds the result is 0 or infinite. Two factors reach both, which one cannot.
	n, p := splitExp(Clamp32(x, -104, 89))
	return float32(float32((1+p)*powerOfTwo(n>>1)) * powerOfTwo(n-n>>1))
}

// DecaySeries holds the coefficients of e⁻ʳ, the highest first: a minimax fit for |r| ≤ ln 2 / 2.
var DecaySeries = [...]float32{0.00138145598, -0.0083687357, 0.0416683899, -0.166665205, 0.499999934, -1, 1}

// BiasedShift rounds what is added to it to a whole number n, and leaves the exponent of 2ⁿ in its lowest bits.
const BiasedShift = 3<<22 + 127

// Odds32 gives 1 + e⁻ˣ, the reciprocal of the sigmoid, in half the steps of Exp32: a tiny power does not matter here.
func Odds32(x float32) float32 {
	x = Clamp32(x, -89, 87)
	shifted := MulAdd32(x, -math.Log2E, BiasedShift)
	whole := shifted - BiasedShift
	r := MulAdd32(whole, math.Ln2-Ln2High, MulAdd32(whole, Ln2High, x))
	p := float32(r*DecaySeries[0]) + DecaySeries[1]
	for _, coefficient := range DecaySeries[2:] {
		p = MulAdd32(p, r, coefficient)
	}
	return MulAdd32(p, math.Float32frombits(math.Float32bits(shifted)<<23), 1)
}

// Tanh32 works from e²ˣ − 1, which keeps its precision near 0.
func Tanh32(x float32) float32 {
	n, p := splitExp(Clamp32(x+x, -20, 20))
	e := MulAdd32(p, powerOfTwo(n), powerOfTwo(n)-1)
	return e / (e + 2)
}

// Log32 gives the natural logarithm. Unlike math.Log, it gives the same bits on every architecture.
func Log32(x float32) float32 {
	if !(x > 0 && x <= math.MaxFloat32) {
		return float32(math.Log(float64(x)))
	}
	fraction, exponent := math.Frexp(float64(x))
	if fraction < 1/math.Sqrt2 {
		fraction, exponent = 2*fraction, exponent-1
	}
	// The logarithm of the fraction is 2·artanh(s), and |s| < 0.18.
	s, sum := (fraction-1)/(fraction+1), 0.0
	for term := 13.0; term > 0; term -= 2 {
		sum = float64(sum*s*s) + 2/term
	}
	return float32(float64(sum*s) + float64(float64(exponent)*math.Ln2))
}
