package onnx_test

import (
	"fmt"
	"log"

	"github.com/qatkit/qatkit/onnx"
)

// A model from PyTorch's quantization-aware training arrives as integer layers.
func ExampleLoad() {
	g, err := onnx.Load("testdata/quantized/pytorch_converted.onnx")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(g.Stage)
	for _, n := range g.Nodes {
		if n.Op.Weighted() {
			fmt.Println(n.Name, n.Op, n.Inputs[1].Value.DType)
		}
	}
	// Output:
	// converted
	// stem.0 conv int8
	// conv conv int8
	// fc linear int8
}
