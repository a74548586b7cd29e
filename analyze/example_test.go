package analyze_test

import (
	"context"
	"fmt"
	"log"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
)

// Two bits for the range from 0 to 3 round 0.75 to 1, and clip 5 to 3.
func ExampleCompare() {
	float, err := nn.Trace(nn.Linear(2, 1), nn.Input("x", 1, 2))
	if err != nil {
		log.Fatal(err)
	}
	twoBits := prepare.Quantizer{Bits: 2, Observer: "fixed", Options: map[string]float64{"max": 3}}
	quantized, err := prepare.Graph(float, prepare.Config{Activations: twoBits, EdgeBits: 2})
	if err != nil {
		log.Fatal(err)
	}
	set, err := data.FromArrays([]data.Array{{Name: "x", Shape: []int{2, 2}, Floats: []float32{0.75, 1, 2, 5}}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	c, err := analyze.Compare(context.Background(), float, quantized, set, analyze.CompareOptions{})
	if err != nil {
		log.Fatal(err)
	}
	x := c.Layers[0]
	fmt.Printf("%s: %.1f dB, off by at most %g, %.0f%% clipped\n", x.Name, x.SNR, x.MaxError, 100*x.Clipped)
	// Output: x: 8.8 dB, off by at most 2, 25% clipped
}

// The curve ends with the plain 8-bit model, and the result is the best that fits the budget.
func ExampleModel() {
	float, err := nn.Trace(nn.Sequential(
		nn.Named("first", nn.Linear(2, 32)), nn.Named("middle", nn.Linear(32, 32)), nn.Named("last", nn.Linear(32, 2))))
	if err != nil {
		log.Fatal(err)
	}
	set, err := data.FromArrays([]data.Array{{Name: "x", Shape: []int{4, 2}, Floats: []float32{9, 1, -7, 5, 3, -8, -2, -4}}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	a, err := analyze.Model(context.Background(), float, set, analyze.Options{Budget: analyze.MaxBytes(1800)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(a.Result.Bytes <= 1800, a.Curve[len(a.Curve)-1].Bits) // a.Config gives the result to prepare.Graph
	// Output: true [8 8 8]
}
