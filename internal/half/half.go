// Package half converts between float32 and the two 16-bit float formats, rounding half to even.
package half

import "math"

const (
	signBit  = 1 << 31
	infinity = 0xff << 23
	// rebias is the difference between the exponent biases of float32 and float16, in place.
	rebias = (127 - 15) << 23
)

// FromBF16 returns the value of a bfloat16.
func FromBF16(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }

// ToBF16 returns the nearest bfloat16.
func ToBF16(x float32) uint16 {
	bits := math.Float32bits(x)
	if bits&^signBit > infinity {
		return uint16(bits>>16) | 0x40 // rounding could carry a NaN into an infinity
	}
	return uint16(roundOff(bits, 16))
}

// FromF16 returns the value of an IEEE 754 binary16.
func FromF16(h uint16) float32 {
	sign, rest := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch {
	case rest >= 0x7c00:
		return math.Float32frombits(sign | infinity | rest<<13)
	case rest < 0x400:
		return math.Float32frombits(sign | math.Float32bits(float32(rest)*0x1p-24))
	default:
		return math.Float32frombits(sign | (rest<<13 + rebias))
	}
}

// ToF16 returns the nearest IEEE 754 binary16. Magnitudes from 65520 on give an infinity.
func ToF16(x float32) uint16 {
	bits := math.Float32bits(x)
	sign, rest := uint16(bits>>16)&0x8000, bits&^signBit
	switch {
	case rest > infinity:
		return sign | 0x7e00
	case rest < rebias+1<<23:
		// Floats near one half are 2⁻²⁴ apart, as subnormal results are, so the sum itself rounds.
		return sign | uint16(math.Float32bits(math.Float32frombits(rest)+0.5)-math.Float32bits(0.5))
	default:
		return sign | uint16(min(roundOff(rest-rebias, 13), 0x7c00))
	}
}

// roundOff drops the low n bits, rounding half to even.
func roundOff(bits uint32, n int) uint32 { return (bits + 1<<(n-1) - 1 + bits>>n&1) >> n }
