package quant

import "math"

// Table gives the lookup table of f for all 256 input codes. If f uses only the functions of this package and exactly
// rounded arithmetic, the table is the same on every CPU.
func Table(in, out Params, f func(x float64) float64) []uint8 {
	table := make([]uint8, 256)
	for q := range table {
		table[q] = out.Quantize(float32(f(float64(in.Dequantize(uint8(q))))))
	}
	return table
}

// Exp gives e to the power x. Unlike math.Exp, it gives the same bits on every architecture.
func Exp(x float64) float64 {
	switch {
	case x > 710:
		return math.Inf(1)
	case x < -746:
		return 0
	case math.IsNaN(x):
		return x
	}
	// ln2High has so few bits that its product with the exponent is exact.
	const ln2High = 0x1.62e42fp-1
	const ln2Low = math.Ln2 - ln2High
	exponent := math.RoundToEven(float64(x * math.Log2E))
	rest := x - float64(exponent*ln2High) - float64(exponent*ln2Low)
	return math.Ldexp(1+expMinusOne(rest), int(exponent))
}

// expMinusOne sums the Taylor series, whose 15th term is below 2⁻⁶⁰ for |x| ≤ ln(2)/2.
func expMinusOne(x float64) float64 {
	var sum float64
	for term := 14.0; term > 0; term-- {
		sum = float64(x / term * (1 + sum))
	}
	return sum
}

// Tanh gives the hyperbolic tangent, the same on every architecture.
func Tanh(x float64) float64 {
	twice := float64(2 * x)
	if math.Abs(twice) < math.Ln2/2 { // where the other form cancels
		grown := expMinusOne(twice)
		return grown / (grown + 2)
	}
	return 1 - 2/(Exp(twice)+1)
}
