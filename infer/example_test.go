package infer_test

import (
	"context"
	"fmt"
	"image"
	"image/color"
	"log"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/quant"
)

// colours stands in for a converted model from a file. It scores an image by its mean red, green and blue.
func colours() *graph.Graph {
	g, codes := &graph.Graph{Stage: graph.Converted}, &quant.Params{Scale: 1.0 / 128, Hi: 255}
	x := g.Add(&graph.Node{Name: "image", Op: graph.Input, Attrs: graph.Attrs{Dims: []int{1, 3, 2, 2}}})
	x = g.Add(&graph.Node{Name: "codes", Op: graph.Quantize, Inputs: []*graph.Node{x}, Codes: codes})
	x = g.Add(&graph.Node{Name: "mean", Op: graph.GlobalAvgPool, Inputs: []*graph.Node{x}, Codes: codes})
	x = g.Add(&graph.Node{Name: "flat", Op: graph.Flatten, Inputs: []*graph.Node{x}, Attrs: graph.Attrs{Axis: 1}, Codes: codes})
	w := g.Add(&graph.Node{Name: "weight", Op: graph.Param, Value: &graph.Tensor{
		DType: graph.I8, Shape: []int{3, 3}, Int8s: []int8{4, 0, 0, 0, 4, 0, 0, 0, 4}, Scales: []float32{1, 1, 1}, Bits: 8,
	}})
	g.Outputs = []graph.Output{{Name: "scores", Node: g.Add(&graph.Node{Name: "fc", Op: graph.Linear, Inputs: []*graph.Node{x, w}})}}
	preprocess.SetClasses(g, []string{"red", "green", "blue"})
	return g
}

func Example() {
	m, err := infer.New(colours()) // or infer.Load("int8.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	y, err := m.Run(infer.Tensor{Shape: []int{1, 3, 1, 2}, Floats: []float32{1, 0.5, 0, 0, 0.25, 0.25}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(y.Shape, y.Floats)
	// Output: [1 3] [3 0 1]
}

func ExampleModel_RunInto() {
	m, err := infer.New(colours(), infer.Threads(1))
	if err != nil {
		log.Fatal(err)
	}
	x := infer.Tensor{Shape: []int{1, 3, 1, 1}, Floats: make([]float32, 3)}
	var y infer.Tensor // only the first run allocates
	for channel := range x.Floats {
		x.Floats[channel] = 1
		if err := m.RunInto(context.Background(), &y, x); err != nil {
			log.Fatal(err)
		}
		fmt.Println(y.Floats)
	}
	// Output:
	// [4 0 0]
	// [4 4 0]
	// [4 4 4]
}

func ExampleModel_Classify() {
	m, err := infer.New(colours())
	if err != nil {
		log.Fatal(err)
	}
	sky := image.NewPaletted(image.Rect(0, 0, 64, 48), color.Palette{color.RGBA{B: 255, A: 255}})
	predictions, err := m.Classify(sky)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s %.2f\n", predictions[0].Label, predictions[0].Probability)
	// Output: blue 0.96
}
