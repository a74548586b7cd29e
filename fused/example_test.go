package fused_test

import (
	"fmt"
	"log"

	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/nn"
)

func Example() {
	g, err := nn.Trace(nn.Sequential(
		fused.ConvBnReLU2d(1, 16, 3, nn.Padding(1)), nn.GlobalAvgPool2d(), nn.Flatten(), fused.LinearReLU(16, 10),
	))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(g)
	// Output:
	// x  Input()
	// 0  ConvBnReLU2d(x)
	// 1  GlobalAvgPool2d(0)
	// 2  Flatten(1)
	// 3  LinearReLU(2)
	// y  Output(3)
}
