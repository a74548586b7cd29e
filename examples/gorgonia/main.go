// Gorgonia trains a convolutional network for a few steps in gorgonia alone, and then takes it to int8.
//
//	go run ./examples/gorgonia [-data DIR]
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	g "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/examples/internal/mnist"
	"github.com/qatkit/qatkit/qat"
)

const batch, steps = 16, 10

func network() (x, logits *g.Node, weights g.Nodes) {
	graph := g.NewGraph()
	weight := func(shape ...int) *g.Node {
		weights = append(weights, g.NewTensor(graph, g.Float32, len(shape), g.WithShape(shape...), g.WithName(fmt.Sprint("w", len(weights))), g.WithInit(g.GlorotN(1))))
		return weights[len(weights)-1]
	}
	block := func(x *g.Node, channels int) *g.Node {
		x = g.Must(g.Conv2d(x, weight(channels, x.Shape()[1], 3, 3), tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, nil))
		return g.Must(g.MaxPool2D(g.Must(g.Rectify(x)), tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
	}
	x = g.NewTensor(graph, g.Float32, 4, g.WithShape(batch, 1, 28, 28), g.WithName("x"))
	flat := g.Must(g.Reshape(block(block(x, 8), 16), tensor.Shape{batch, 16 * 7 * 7}))
	return x, g.Must(g.Mul(flat, weight(16*7*7, 10))), weights
}

// pretrain stands for whatever training the network has had.
func pretrain(x, logits *g.Node, weights g.Nodes, digits data.Set) error {
	y := g.NewMatrix(x.Graph(), g.Float32, g.WithShape(batch, 10), g.WithName("y"))
	if _, err := g.Grad(g.Must(g.Mean(g.Must(g.Square(g.Must(g.Sub(logits, y)))))), weights...); err != nil {
		return err
	}
	machine, solver := g.NewTapeMachine(x.Graph(), g.BindDualValues(weights...)), g.NewAdamSolver()
	for step := range steps {
		indices, oneHot := make([]int, batch), make([]float32, batch*10)
		for i := range indices {
			indices[i] = step*batch + i
		}
		var b data.Batch
		if err := b.Gather(digits, indices); err != nil {
			return err
		}
		for i, label := range b.Targets[0].Floats {
			oneHot[10*i+int(label)] = 1
		}
		machine.Reset()
		if err := errors.Join(
			g.Let(x, tensor.New(tensor.WithShape(x.Shape()...), tensor.WithBacking(b.Inputs[0].Floats))),
			g.Let(y, tensor.New(tensor.WithShape(batch, 10), tensor.WithBacking(oneHot))),
			machine.RunAll(), solver.Step(g.NodesToValueGrads(weights)),
		); err != nil {
			return err
		}
	}
	return nil
}

func run(ctx context.Context, w io.Writer, dataDir string) error {
	digits, test, err := mnist.Load(ctx, dataDir)
	if err != nil {
		return err
	}
	x, logits, weights := network()
	if err := pretrain(x, logits, weights, digits); err != nil {
		return err
	}
	prepared, err := qat.Prepare(qat.Gorgonia{Input: x, Output: logits})
	if err != nil {
		return err
	}
	if err := qat.Train(ctx, prepared, digits, qat.Epochs(2), qat.Rate(3e-3), qat.Progress(os.Stderr)); err != nil {
		return err
	}
	converted, err := qat.Convert(prepared)
	if err != nil {
		return err
	}
	evaluation, err := qat.Evaluate(ctx, converted, test)
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "int8: %.2f%% of %d test images right\n", 100*evaluation.Accuracy(), evaluation.Samples)
	return nil
}

func main() { mnist.Main(run) }
