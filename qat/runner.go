package qat

import (
	"context"
	"errors"
	"fmt"

	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/nn"
)

// Run gives the output of a model with one input and one output. It packs the weights at every call:
// to run a model many times, Compile it.
func (m *Model) Run(ctx context.Context, x *tensor.Dense) (*tensor.Dense, error) {
	inputs, outputs := m.graph.Inputs(), m.graph.Outputs
	if len(inputs) != 1 || len(outputs) != 1 {
		return nil, fmt.Errorf("the model has %d inputs and %d outputs; run it with RunKeyed", len(inputs), len(outputs))
	}
	results := nn.Dict{}
	if err := m.RunKeyed(ctx, results, nn.Dict{inputs[0].Name: x}); err != nil {
		return nil, err
	}
	return results.Get(outputs[0].Name)
}

// RunKeyed is Run by name: it reads the inputs from src and writes the outputs to dst, which may be
// the same dictionary. Dots in a name lead into nested dictionaries. A failed run writes nothing.
func (m *Model) RunKeyed(ctx context.Context, dst, src nn.Dict) error {
	if dst == nil {
		return errors.New("the dictionary for the results is nil")
	}
	var inputs []data.Array
	for _, in := range m.graph.Inputs() {
		t, err := src.Get(in.Name)
		if err != nil {
			return err
		}
		array, err := data.FromTensor(in.Name, t)
		if err != nil {
			return err
		}
		inputs = append(inputs, array)
	}
	r, err := eval.New(m.graph, 0)
	if err != nil {
		return err
	}
	outputs, err := r.Run(ctx, inputs)
	if err != nil {
		return err
	}
	// A key may collide with a dictionary, so the first round writes to a copy.
	for _, d := range []nn.Dict{cloneDict(dst), dst} {
		for _, out := range outputs {
			if err := d.Set(out.Name, tensor.New(tensor.WithShape(out.Shape...), tensor.WithBacking(out.Floats))); err != nil {
				return err
			}
		}
	}
	return nil
}

func cloneDict(d map[string]any) nn.Dict {
	clone := nn.Dict{}
	for key, entry := range d {
		switch nested := entry.(type) {
		case nn.Dict:
			entry = cloneDict(nested)
		case map[string]any:
			entry = cloneDict(nested)
		}
		clone[key] = entry
	}
	return clone
}
