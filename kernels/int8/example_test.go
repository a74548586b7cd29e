package i8_test

import (
	"fmt"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	i8 "github.com/qatkit/qatkit/kernels/int8"
	"github.com/qatkit/qatkit/quant"
)

// A layer is packed once, planned for each shape, and then run any number of times.
func Example() {
	isa, err := kernels.DefaultISA()
	if err != nil {
		panic(err)
	}
	conv, err := i8.Pack(isa, i8.Layer{
		Conv:    kernels.Conv{Window: graph.Window{Size: []int{2}}, In: 1, Out: 1, Groups: 1},
		Weights: []int8{-2, 2},
		Scales:  []float32{0.5},
		Input:   quant.Params{Scale: 1, Hi: 255},
		Output:  &quant.Params{Scale: 1, Zero: 100, Hi: 255},
	})
	if err != nil {
		panic(err)
	}
	team := kernels.NewTeam(1)
	plan, err := conv.Plan(1, []int{4}, team.Threads())
	if err != nil {
		panic(err)
	}
	y := make([]uint8, 3)
	plan.Run(team, y, []uint8{1, 4, 2, 7})
	fmt.Printf("%d\n", y)
	// Output: [103 98 105]
}

func ExamplePasses() {
	passes, err := i8.NewPasses(kernels.Generic, nil)
	if err != nil {
		panic(err)
	}
	codes := make([]uint8, 4)
	ok := passes.Quantize(codes, []float32{-1, 0.25, 0.75, 1e9}, quant.Params{Scale: 0.5, Zero: 10, Hi: 255})
	fmt.Printf("%d %t\n", codes, ok)
	// Output: [8 10 12 255] true
}
