package main

import (
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/train"
)

// benchRate is low enough that thousands of steps on one random batch leave the model finite.
const benchRate = 1e-4

func trainingStep(g *graph.Graph, shapes map[string][]int, threads int) (func() error, error) {
	all, err := g.Shapes(shapes)
	if err != nil {
		return nil, err
	}
	inputs, targets := train.Tensors{}, train.Tensors{}
	for name, shape := range shapes {
		inputs[name] = randomTensor(shape)
	}
	for _, out := range g.Outputs {
		targets[out.Name] = randomTarget(all[out.Node])
	}
	t, err := train.New(g, train.Options{Rate: benchRate, Threads: threads})
	if err != nil {
		return nil, err
	}
	t.Thaw()
	return func() error {
		_, err := t.Step(inputs, targets)
		return err
	}, nil
}

func randomTensor(shape []int) *tensor.Dense {
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(randomFloats(shape)))
}

// randomTarget gives labels for an output that scores classes, and values for any other.
func randomTarget(output []int) *tensor.Dense {
	if len(output) != 2 || output[1] < 2 {
		return randomTensor(output)
	}
	labels := make([]int, output[0])
	for i := range labels {
		labels[i] = i % output[1]
	}
	return tensor.New(tensor.WithShape(len(labels)), tensor.WithBacking(labels))
}
