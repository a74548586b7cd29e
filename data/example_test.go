package data_test

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
)

func Example() {
	x := tensor.New(tensor.WithShape(3, 2), tensor.WithBacking([]float32{0, 1, 10, 11, 20, 21}))
	y := tensor.New(tensor.WithBacking([]int{1, 0, 1}))
	set, err := data.FromTensors(x, y) // or data.Open("digits.npz")
	var batch data.Batch
	if err == nil {
		err = batch.Gather(set, []int{2, 1})
	}
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(batch.Inputs[0].Shape, batch.Inputs[0].Floats, batch.Targets[0].Floats)
	// Output: [2 2] [20 21 10 11] [1 0]
}
