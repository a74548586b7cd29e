package train

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/internal/panics"
)

// Custom is a loss written with gorgonia's operations. build gets float32 nodes for an output and its target,
// channels-first and with any padded positions, and returns a scalar. It is called once for each batch shape. On several
// ranks, the loss is the mean of theirs.
//
// Gorgonia's SoftMax and LogSoftMax give NaN at a logit of 90, so end the model in nn.Softmax or nn.LogSoftmax instead.
func Custom(build func(output, target *gorgonia.Node) (*gorgonia.Node, error)) Loss {
	return Loss{name: "custom", custom: true, bind: func(p pairing) (criterion, error) { return newCustom(p, build) }}
}

// newCustom runs the loss in a graph of its own and on copies, because gorgonia's operations overwrite their operands.
func newCustom(p pairing, build func(output, target *gorgonia.Node) (*gorgonia.Node, error)) (_ criterion, err error) {
	defer panics.Catch(&err)
	g := gorgonia.NewGraph()
	source := func(name string, shape []int) (*gorgonia.Node, *tensor.Dense) {
		value := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(slices.Clone(shape)...))
		return gorgonia.NewTensor(g, tensor.Float32, len(shape),
			gorgonia.WithName(name), gorgonia.WithShape(shape...), gorgonia.WithValue(value)), value
	}
	output, outputValue := source("qatkit output", p.output)
	target, targetValue := source("qatkit target", p.target)
	cost, err := build(output, target)
	if err != nil {
		return nil, err
	}
	if cost == nil || !cost.IsScalar() || cost.Dtype() != tensor.Float32 {
		return nil, errors.New("a custom loss must give a float32 scalar; end it with gorgonia.Mean or gorgonia.Sum")
	}
	// Read copies a value before a later operation can overwrite it.
	var costValue, gradientValue gorgonia.Value
	gorgonia.Read(cost, &costValue)
	gradients, err := gorgonia.Grad(cost, output)
	if err != nil {
		return nil, fmt.Errorf("the custom loss has no gradient for the output: %w", err)
	}
	gorgonia.Read(gradients[0], &gradientValue)
	machine := gorgonia.NewTapeMachine(g)
	return func(dy, y, target []float32, weight float32) (float64, error) {
		copy(outputValue.Float32s(), y)
		copy(targetValue.Float32s(), target)
		machine.Reset()
		if err := machine.RunAll(); err != nil {
			return 0, fmt.Errorf("the custom loss: %w", err)
		}
		cost, gradient := floatsOf(costValue), floatsOf(gradientValue)
		if len(cost) != 1 || len(gradient) != len(dy) {
			return 0, fmt.Errorf("the custom loss gave %d gradients for %d values", len(gradient), len(dy))
		}
		share := float64(len(y)) / p.group.Total(float64(len(y)))
		for i, slope := range gradient {
			dy[i] += weight * float32(share) * slope
		}
		return share * float64(cost[0]), nil
	}, nil
}
