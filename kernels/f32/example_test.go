package f32_test

import (
	"fmt"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32"
)

// A layer is packed once, planned for each shape, and then run any number of times.
func Example() {
	isa, err := kernels.DefaultISA()
	if err != nil {
		panic(err)
	}
	conv, err := f32.Pack(isa, f32.Layer{
		Conv:    kernels.Conv{Window: graph.Window{Size: []int{2}}, In: 1, Out: 1, Groups: 1},
		Weights: []float32{-1, 1},
		Clip:    graph.ReLU(),
	})
	if err != nil {
		panic(err)
	}
	team := kernels.NewTeam(1)
	plan, err := conv.Plan(1, []int{4}, team.Threads())
	if err != nil {
		panic(err)
	}
	y := make([]float32, 3)
	plan.Run(team, y, []float32{1, 4, 2, 7})
	fmt.Println(y)
	// Output: [3 0 5]
}

func ExamplePasses() {
	passes, err := f32.NewPasses(kernels.Generic, nil)
	if err != nil {
		panic(err)
	}
	x, perChannel := []float32{1, 2, 3, 4}, []float32{-2, 10}
	passes.Add(x, x, perChannel, kernels.Shape{Batch: 1, Pixels: 2, Channels: 2}, graph.ReLU())
	fmt.Println(x)
	// Output: [0 12 1 14]
}
