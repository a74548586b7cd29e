package train_test

import (
	"context"
	"fmt"
	"log"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/train"
)

// Train a model under quantization to tell whether two bits differ.
func Example() {
	x := tensor.New(tensor.WithShape(4, 2), tensor.WithBacking([]float32{0, 0, 0, 1, 1, 0, 1, 1}))
	y := tensor.New(tensor.WithBacking([]int{0, 1, 1, 0}))
	set, err := data.FromTensors(x, y)
	if err != nil {
		log.Fatal(err)
	}
	float, err := nn.Trace(nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 2)))
	if err != nil {
		log.Fatal(err)
	}
	prepared, err := prepare.Graph(float, prepare.Config{})
	if err != nil {
		log.Fatal(err)
	}
	trainer, err := train.New(prepared, train.Options{Rate: 0.03})
	if err != nil {
		log.Fatal(err)
	}
	result, err := trainer.Run(context.Background(), set, train.Loop{Epochs: 60, Validation: set})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("accuracy:", result.Scores[len(result.Scores)-1].Accuracy)
	// Output: accuracy: 1
}

// Fit a line in a loop of your own, under a loss of your own.
func ExampleTrainer_Step() {
	x := tensor.New(tensor.WithShape(3, 1), tensor.WithBacking([]float32{-1, 0, 1}))
	y := tensor.New(tensor.WithShape(3, 1), tensor.WithBacking([]float32{-1, 1, 3}))
	sumOfSquares := train.Custom(func(output, target *gorgonia.Node) (*gorgonia.Node, error) {
		return gorgonia.Sum(gorgonia.Must(gorgonia.Square(gorgonia.Must(gorgonia.Sub(output, target)))))
	})
	line, err := nn.Trace(nn.Linear(1, 1))
	if err != nil {
		log.Fatal(err)
	}
	trainer, err := train.New(line, train.Options{Loss: sumOfSquares, Optimizer: train.SGD(0), Rate: 0.1})
	if err != nil {
		log.Fatal(err)
	}
	for range 50 {
		if _, err := trainer.Step(train.Only(x), train.Only(y)); err != nil {
			log.Fatal(err)
		}
	}
	g := trainer.Graph()
	fmt.Printf("y = %.2f x + %.2f\n", g.Find("weight").Value.Floats[0], g.Find("bias").Value.Floats[0])
	// Output: y = 2.00 x + 1.00
}
