package nn

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/graph"
)

// FromTensor copies a float32 tensor into a Value that any Forward method takes.
//
// Evaluation is lazy. A convolution or linear layer runs only when its value is needed, and then only once. If ReLU,
// ReLU6 or Clamp takes it first, the two run as one fused kernel. Shape runs nothing. A layer reads its parameters when
// it runs.
//
// This is eval mode: batch norms use their running statistics, dropout does nothing, and no state changes.
func FromTensor(t *tensor.Dense) *Value { return (*call)(nil).tensorInput("x", t) }

func (c *call) tensorInput(name string, t *tensor.Dense) *Value {
	v := &Value{origin: concrete, call: c, node: graph.Node{Name: name, Op: graph.Input}}
	value, err := fromDense(t)
	if err != nil {
		return v.fail(v.node.Wrap(err))
	}
	v.shape, v.data = value.Shape, value.Floats
	return v
}

// Run calls the Forward method of a model on tensors, as FromTensor describes. It packs the weights again at every
// call, so use it to try and debug a model, and package infer to serve one.
func Run(model any, inputs ...*tensor.Dense) ([]*tensor.Dense, error) {
	c, err := newCall(model)
	if err != nil {
		return nil, err
	}
	f, err := forwardOf(model)
	if err != nil {
		return nil, err
	}
	values := make([]*Value, len(inputs))
	for i, name := range numbered("x", len(inputs)) {
		values[i] = c.tensorInput(name, inputs[i])
	}
	results, err := c.guard(func() ([]*Value, error) { return f.run(values) })
	if err != nil {
		return nil, err
	}
	return tensorsOf(results)
}

// Tensor computes v and gives a copy of the result. Calling it while tracing fails the trace.
func (v *Value) Tensor() (*tensor.Dense, error) {
	if err := present(v).readable(); err != nil {
		return nil, err
	}
	data, err := v.force()
	if err != nil {
		return nil, err
	}
	return toDense(slices.Clone(data), v.shape), nil
}

func tensorsOf(values []*Value) ([]*tensor.Dense, error) {
	tensors := make([]*tensor.Dense, len(values))
	for i, v := range values {
		var err error
		if tensors[i], err = v.Tensor(); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// advance does what is due when a concrete value is made.
func (v *Value) advance() error {
	if x := v.operands[graph.SlotX]; v.node.Op == graph.Clip && x.data == nil && x.node.Clip == nil {
		// x stays as it is, delayed, for any other user.
		bounds := v.node.Clip
		v.node, v.operands = x.node, x.operands
		v.node.Clip = bounds
	} else if v.node.Op.Weighted() {
		_, err := x.force()
		return err
	}
	_, err := v.force()
	return err
}

// force gives the numbers of v. A concrete value keeps them and lets go of its operands. A stored one
// keeps nothing, since its parameters may change and a trace may need its operands.
func (v *Value) force() ([]float32, error) {
	if v.data != nil {
		return v.data, nil
	}
	data, err := v.compute()
	if err == nil && v.origin == concrete {
		v.data, v.operands = data, nil
	}
	return data, err
}
