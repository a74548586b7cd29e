package infer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/internal/naming"
)

// Tensor is a row-major array, batch first and channels second, as in PyTorch and ONNX.
type Tensor struct {
	Shape []int
	// Floats holds the elements, except at the quantized ports of some imported models, which use Uint8s or Int8s.
	Floats []float32
	Uint8s []uint8
	Int8s  []int8
	// Int64s holds integers of any width (a uint64 by its bits), and booleans as 0 and 1. Inputs below 2²⁴ may be passed
	// in Floats instead. Outputs fill both.
	Int64s []int64
}

// Run returns the output of a model that has one input and one output.
func (m *Model) Run(x Tensor) (Tensor, error) {
	var y Tensor
	if err := m.RunInto(context.Background(), &y, x); err != nil {
		return Tensor{}, err
	}
	return y, nil
}

// RunInto is Run into the caller's tensor, which may start empty. It sets the shape of y and reuses
// its slice if that has the room, so a warm run allocates nothing. The context can stop a run between
// layers. After an error the content of y is undefined.
func (m *Model) RunInto(ctx context.Context, y *Tensor, x Tensor) error {
	if inputs, outputs := m.engine.Inputs(), m.engine.Outputs(); len(inputs) != 1 || len(outputs) != 1 {
		return fmt.Errorf("the model takes %q and gives %q: call RunNamed", names(inputs), names(outputs))
	}
	if y == nil {
		return errors.New("the output is nil: pass the address of a Tensor")
	}
	outputs := [...]engine.Tensor{engine.Tensor(*y)}
	err := m.run(ctx, outputs[:], []engine.Tensor{engine.Tensor(x)})
	*y = Tensor(outputs[0])
	return err
}

// RunNamed runs a model with any number of inputs and outputs. It ignores unknown keys, but rejects another
// value for an input that was made constant at import.
func (m *Model) RunNamed(ctx context.Context, inputs map[string]Tensor) (map[string]Tensor, error) {
	outputs := make(map[string]Tensor, len(m.engine.Outputs()))
	if err := m.RunNamedInto(ctx, outputs, inputs); err != nil {
		return nil, err
	}
	return outputs, nil
}

// fewPorts is the most inputs, and the most outputs, that a named run lists without allocating.
const fewPorts = 16

// RunNamedInto is RunNamed into the caller's map, whose tensors it reuses as RunInto does. That may
// be the map of the inputs: an output that has the key of an input then replaces it.
func (m *Model) RunNamedInto(ctx context.Context, outputs, inputs map[string]Tensor) error {
	if outputs == nil {
		return errors.New("the map of outputs is nil: make one")
	}
	for _, f := range m.fixed {
		given := engine.Tensor{Floats: inputs[f.Name].Floats, Int64s: inputs[f.Name].Int64s}
		var room [1]float32
		if err := f.Check(given.AppendValues(room[:0], nil)); err != nil {
			return &InputError{err}
		}
	}
	for name := range inputs {
		if m.takes(name) {
			continue
		}
		if err := m.stored.Check(name); err != nil {
			return &InputError{err}
		}
	}
	in, out := make([]engine.Tensor, 0, fewPorts), make([]engine.Tensor, 0, fewPorts)
	for _, port := range m.engine.Inputs() {
		x, given := inputs[port.Name]
		if !given {
			return &InputError{fmt.Errorf("input %q is missing: the model takes %q, and was given %q",
				port.Name, names(m.engine.Inputs()), naming.Sorted(inputs))}
		}
		in = append(in, engine.Tensor(x))
	}
	for _, port := range m.engine.Outputs() {
		y := outputs[port.Name]
		if m.takes(port.Name) && sameMemory(y, inputs[port.Name]) {
			y = Tensor{}
		}
		out = append(out, engine.Tensor(y))
	}
	if err := m.run(ctx, out, in); err != nil {
		return err
	}
	for i, port := range m.engine.Outputs() {
		outputs[port.Name] = Tensor(out[i])
	}
	return nil
}

func (m *Model) takes(name string) bool {
	return slices.ContainsFunc(m.engine.Inputs(), func(p engine.Port) bool { return p.Name == name })
}

func sameMemory(a, b Tensor) bool {
	return sameStart(a.Floats, b.Floats) || sameStart(a.Uint8s, b.Uint8s) || sameStart(a.Int8s, b.Int8s) || sameStart(a.Int64s, b.Int64s)
}

func sameStart[T any](a, b []T) bool { return len(a) > 0 && len(b) > 0 && &a[0] == &b[0] }

func names(ports []engine.Port) []string {
	list := make([]string, len(ports))
	for i, p := range ports {
		list[i] = p.Name
	}
	return list
}
