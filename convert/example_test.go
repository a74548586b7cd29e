package convert_test

import (
	"context"
	"fmt"
	"log"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
)

// Post-training quantization: prepare, calibrate, convert.
func Example() {
	g, err := nn.Trace(nn.Sequential(nn.Named("conv", nn.Conv1d(1, 4, 3)), nn.BatchNorm1d(4), nn.ReLU()))
	if err != nil {
		log.Fatal(err)
	}
	if g, err = prepare.Graph(g, prepare.Config{}); err != nil {
		log.Fatal(err)
	}
	batches := func(yield func([]convert.Input, error) bool) {
		yield([]convert.Input{{Shape: []int{1, 1, 4}, Floats: []float32{0, 0.5, 1, 2.55}}}, nil)
	}
	if g, err = convert.Calibrate(context.Background(), g, batches, convert.Calibration{}); err != nil {
		log.Fatal(err)
	}
	if g, err = convert.Graph(g, convert.Options{}); err != nil {
		log.Fatal(err)
	}
	conv := g.Find("conv")
	fmt.Println(conv.Kind(), conv.Inputs[0].Codes.Scale, conv.Inputs[1].Value.DType, conv.Inputs[2].Value.DType)
	// Output: conv_relu 0.01 int8 int32
}
