package pass

import "github.com/qatkit/qatkit/quant/function"

// These fold into dst the rows that start within src, a stride apart. The last may end past its length.

func sumColumns(dst, src []float32, stride int) {
	for at := 0; at < len(src); at += stride {
		for c, x := range src[at:][:len(dst)] {
			dst[c] += x
		}
	}
}

func minColumns(dst, src []float32, stride int) {
	for at := 0; at < len(src); at += stride {
		for c, x := range src[at:][:len(dst)] {
			dst[c] = function.IfLess32(dst[c], x, dst[c], x)
		}
	}
}

func maxColumns(dst, src []float32, stride int) {
	for at := 0; at < len(src); at += stride {
		for c, x := range src[at:][:len(dst)] {
			dst[c] = function.IfLess32(x, dst[c], dst[c], x)
		}
	}
}

func squareColumns(dst, src []float32, mean float32) {
	for at := 0; at < len(src); at += len(dst) {
		for c, x := range src[at:][:len(dst)] {
			dst[c] += float32((x - mean) * (x - mean))
		}
	}
}

func standardize(dst, src []float32, mean, scale float32) {
	for i := range dst {
		dst[i] = (src[i] - mean) * scale
	}
}

func multiplyRow(dst, a, b []float32, depth, width int) {
	clear(dst[:width])
	for k, factor := range a[:depth] {
		for c, x := range b[k*width:][:width] {
			dst[c] = function.MulAdd32(factor, x, dst[c])
		}
	}
}

func multiplyFourRows(dst, a, b []float32, depth, width int) {
	for r := range 4 {
		multiplyRow(dst[r*width:], a[r*depth:], b, depth, width)
	}
}

func multiplyCodes(dst []float32, a []int32, b []int8, scales []float32, scale float32) {
	for c := range dst {
		var sum int32
		for k, code := range a {
			sum += code * int32(b[k*len(dst)+c])
		}
		dst[c] = float32(sum) * float32(scales[c]*scale)
	}
}
