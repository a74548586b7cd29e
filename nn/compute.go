package nn

import (
	"context"
	"slices"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
)

// compute runs the operation of v on the kernels that serve converted models.
func (v *Value) compute() ([]float32, error) {
	if v.node.Op == graph.Dropout || v.node.Op == graph.Detach {
		return v.operands[graph.SlotX].force()
	}
	g, inputs, err := v.lower()
	if err != nil {
		return nil, err
	}
	outputs, err := v.call.execute(g, inputs)
	if err != nil {
		return nil, err
	}
	return outputs[0].Floats, nil
}

// execute converts a float graph and runs it once.
func (c *call) execute(g *graph.Graph, inputs []engine.Tensor) ([]engine.Tensor, error) {
	g, err := convert.Graph(g, convert.Options{})
	if err != nil {
		return nil, err
	}
	e, err := engine.Fastest(g, engine.Options{})
	if err != nil {
		return nil, err
	}
	if c != nil && c.ran != nil {
		c.ran(g)
	}
	outputs := make([]engine.Tensor, len(g.Outputs))
	return outputs, e.Run(context.Background(), outputs, inputs)
}

// lower gives the operation of v as a graph, and the forced operands that are its inputs.
func (v *Value) lower() (*graph.Graph, []engine.Tensor, error) {
	step := Value{node: v.node, operands: slices.Clone(v.operands)}
	if step.node.Op == graph.AddMM {
		step.operands[graph.SlotWeight] = v.operands[graph.SlotWeight].operands[0]
	}
	g, n := step.isolate()
	if n.Op == graph.AddMM { // its weights are the transpose of a parameter, which conversion sees through
		transposed := v.operands[graph.SlotWeight].node
		transposed.Inputs = []*graph.Node{n.Inputs[graph.SlotWeight]}
		n.Inputs[graph.SlotWeight], g.Nodes = &transposed, slices.Insert(g.Nodes, len(g.Nodes)-1, &transposed)
	}
	var inputs []engine.Tensor
	for slot, in := range n.Activations() {
		data, err := step.operands[slot].force()
		if err != nil {
			return nil, nil, err
		}
		in.Dims = step.operands[slot].shape
		inputs = append(inputs, engine.Tensor{Shape: in.Dims, Floats: data})
	}
	return g, inputs, g.InsertCasts()
}
