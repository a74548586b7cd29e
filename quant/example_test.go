package quant_test

import (
	"fmt"

	"github.com/qatkit/qatkit/quant"
)

func Example() {
	p := quant.ForRange(-1, 3, 8)
	code := p.Quantize(0.5)
	fmt.Printf("zero point %d, code %d, value %.3f\n", p.Zero, code, p.Dequantize(code))
	// Output: zero point 64, code 96, value 0.502
}
