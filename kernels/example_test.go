package kernels_test

import (
	"fmt"

	"github.com/qatkit/qatkit/kernels"
)

// Kernels take weights with the output channels last.
func Example() {
	linear := kernels.Conv{In: 3, Out: 2, Groups: 1}
	weights := make([]float32, linear.FanIn()*linear.Out)
	kernels.ToKernelOrder(linear, weights, []float32{1, 2, 3, 10, 20, 30})
	fmt.Println(weights)
	// Output: [1 10 2 20 3 30]
}

func ExampleTeam() {
	squares := make([]int, 5)
	kernels.NewTeam(2).Run(len(squares), func(_, i int) { squares[i] = i * i })
	fmt.Println(squares)
	// Output: [0 1 4 9 16]
}
