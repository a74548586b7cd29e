package fused_test

import (
	"fmt"
	"log"

	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
)

func Example() {
	g, err := nn.Trace(nn.Sequential(
		fused.ConvBnReLU2d(1, 16, 3, nn.Padding(1)), nn.GlobalAvgPool2d(), nn.Flatten(), fused.LinearReLU(16, 10),
	))
	if err != nil {
		log.Fatal(err)
	}
	for _, n := range g.Nodes {
		if n.Op != graph.Param {
			fmt.Println(n.Name, n.Kind())
		}
	}
	// Output:
	// x input
	// 0 conv_bn_relu
	// 1 global_avg_pool
	// 2 flatten
	// 3.transpose transpose
	// 3 addmm_relu
}
