package train

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/internal/panics"
)

// Custom is a loss written with gorgonia's operations. Build is given float32 nodes for an output and
// its target, channels-first, and gives a scalar. It is called once for each shape of batch. On several ranks,
// each applies it to its own samples, and the loss is the mean of theirs.
func Custom(build func(output, target *gorgonia.Node) (*gorgonia.Node, error)) Loss {
	return Loss{name: "custom", custom: true, bind: func(p pairing) (criterion, error) { return newCustom(p, build) }}
}

// custom runs in a graph of its own and on copies, because stock operations overwrite their operands.
type custom struct {
	machine        gorgonia.VM
	output, target *tensor.Dense
	cost, gradient gorgonia.Value
	group          *ranks.Group
}

func newCustom(p pairing, build func(output, target *gorgonia.Node) (*gorgonia.Node, error)) (_ criterion, err error) {
	defer panics.Catch(&err)
	g := gorgonia.NewGraph()
	source := func(name string, shape []int) (*gorgonia.Node, *tensor.Dense) {
		value := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(slices.Clone(shape)...))
		return gorgonia.NewTensor(g, tensor.Float32, len(shape),
			gorgonia.WithName(name), gorgonia.WithShape(shape...), gorgonia.WithValue(value)), value
	}
	c := &custom{group: p.group}
	var output, target *gorgonia.Node
	output, c.output = source("qatkit output", p.output)
	target, c.target = source("qatkit target", p.target)
	cost, err := build(output, target)
	if err != nil {
		return nil, err
	}
	if cost == nil || !cost.IsScalar() || cost.Dtype() != tensor.Float32 {
		return nil, errors.New("a custom loss must give a float32 scalar; end it with gorgonia.Mean or gorgonia.Sum")
	}
	// Read copies a value before a later operation can overwrite it.
	gorgonia.Read(cost, &c.cost)
	gradients, err := gorgonia.Grad(cost, output)
	if err != nil {
		return nil, fmt.Errorf("the custom loss has no gradient for the output: %w", err)
	}
	gorgonia.Read(gradients[0], &c.gradient)
	c.machine = gorgonia.NewTapeMachine(g)
	return c, nil
}

func (c *custom) measure(dy, y, target []float32, weight float32) (float64, error) {
	copy(c.output.Float32s(), y)
	copy(c.target.Float32s(), target)
	c.machine.Reset()
	if err := c.machine.RunAll(); err != nil {
		return 0, fmt.Errorf("the custom loss: %w", err)
	}
	cost, gradient := floatsOf(c.cost), floatsOf(c.gradient)
	if len(cost) != 1 || len(gradient) != len(dy) {
		return 0, fmt.Errorf("the custom loss gave %d gradients for %d values", len(gradient), len(dy))
	}
	share := float64(len(y)) / c.group.Total(float64(len(y)))
	for i, slope := range gradient {
		dy[i] += weight * float32(share) * slope
	}
	return share * float64(cost[0]), nil
}
