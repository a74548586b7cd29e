// Package dsp is signal processing that gives the same bits on every architecture. Package math and the FFT
// libraries do not, since the compiler may fuse their products with sums. Here a conversion stands around each product.
package dsp

import "math"

// Turn returns the cosine and the sine of 2π·share.
func Turn(share float64) (cos, sin float64) {
	quarters := math.RoundToEven(float64(4 * share))
	x := float64(2 * math.Pi * (share - float64(quarters/4)))
	cos, sin = 1, 1
	for k := 18.0; k > 0; k -= 2 { // Taylor's series, from the last term that counts at π/4
		cos, sin = 1-x*x*cos/(k*(k-1)), 1-x*x*sin/(k*(k+1))
	}
	sin = float64(sin * x)
	for range int(quarters) & 3 {
		cos, sin = -sin, cos
	}
	return cos, sin
}

// Log returns the natural logarithm of a positive number.
func Log(x float64) float64 {
	fraction, exponent := math.Frexp(x)
	if fraction < math.Sqrt2/2 {
		fraction, exponent = float64(2*fraction), exponent-1
	}
	z, sum := (fraction-1)/(fraction+1), 0.0
	for k := 21.0; k > 0; k -= 2 { // the series of 2·artanh z
		sum = float64(sum*z*z) + 2/k
	}
	return float64(sum*z) + float64(float64(exponent)*math.Ln2)
}
