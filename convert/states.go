package convert

import (
	"context"
	"slices"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
)

// warmUpSteps lets the states of DTLN, GTCRN and Silero VAD come near the ranges that they have in a stream.
const warmUpSteps = 16

// warmedUp gives the inputs with the states that the float model reaches from them, or nil unless it has states and
// all are zero. Zeros show the layers after a cell only the first step of a stream, and their scales would clip the rest.
func (c *calibrator) warmedUp(ctx context.Context, inputs []engine.Tensor) ([]engine.Tensor, error) {
	for i, in := range c.inputs {
		if c.states[in] && (in.Codes != nil || slices.ContainsFunc(inputs[i].Floats, func(v float32) bool { return v != 0 })) {
			return nil, nil
		}
	}
	if len(c.states) == 0 {
		return nil, nil
	}
	inputs = slices.Clone(inputs)
	for range warmUpSteps {
		outputs := make([]engine.Tensor, len(c.engine.Outputs()))
		if err := c.engine.Run(ctx, outputs, inputs); err != nil {
			return nil, err
		}
		// By custom, a model gives its states last, in the order in which it takes them.
		slices.Reverse(outputs)
		for i, in := range slices.Backward(c.inputs) {
			at := slices.IndexFunc(outputs, func(y engine.Tensor) bool { return y.Floats != nil && slices.Equal(y.Shape, inputs[i].Shape) })
			if c.states[in] && at >= 0 {
				inputs[i], outputs[at] = passedOn(outputs[at], in.Axis), engine.Tensor{}
			}
		}
	}
	return inputs, nil
}

// passedOn gives each sample the state of the one before it, so that a state meets another sample at each step.
func passedOn(state engine.Tensor, axis int) engine.Tensor {
	if axis >= len(state.Shape) {
		return state
	}
	moved, sample := engine.Tensor{Shape: state.Shape}, graph.Elements(state.Shape[axis+1:])
	for batch := range slices.Chunk(state.Floats, sample*state.Shape[axis]) {
		last := len(batch) - sample
		moved.Floats = append(append(moved.Floats, batch[last:]...), batch[:last]...)
	}
	return moved
}
