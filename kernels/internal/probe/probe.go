// Package probe tests the operations of the vector language that the inference passes leave unused.
// Nothing imports it.
package probe

import "math"

func integers(dst, x []int8, y []int32, from, to int) (sum int32) {
	for i, code := range x[from:to] {
		u, v := int32(code), y[i]
		switch {
		case u <= v:
			v *= u
		case u == 127:
			v = int32(to - from)
		default:
			v ^= u
		}
		dst[i], sum = int8(min(max(v>>5, -128), 127)), sum+v
	}
	return sum
}

func floats(dst, x, y []float32) (least float32) {
	least = 1e9
	for i, u := range x {
		if u >= y[i] {
			dst[i] = float32(math.Sqrt(math.Abs(float64(u))))
		} else {
			dst[i] = float32(math.RoundToEven(float64(y[i])))
		}
		if u < least {
			least = u
		}
	}
	return least
}

func words(dst, x []int16) {
	for i, w := range x {
		dst[i] = w >> 1
	}
}

func bytes(dst, x []uint8) {
	for i, q := range x {
		dst[i] = min(q, 200)
	}
}
