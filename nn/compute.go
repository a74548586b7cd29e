package nn

import (
	"context"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/engine"
	"github.com/qatkit/qatkit/internal/fold"
)

// compute runs the operation of v on the kernels that serve converted models.
func (v *Value) compute() ([]float32, error) {
	if v.node.Op == graph.Dropout {
		return v.operands[graph.SlotX].force()
	}
	g, inputs, err := v.lower()
	if err != nil {
		return nil, err
	}
	e, err := engine.Fastest(g, engine.Options{})
	if err != nil {
		return nil, err
	}
	if v.call != nil && v.call.ran != nil {
		v.call.ran(g)
	}
	outputs := make([]engine.Tensor, 1)
	err = e.Run(context.Background(), outputs, inputs)
	return outputs[0].Floats, err
}

// lower gives the operation of v as a converted graph, and the forced operands that are its inputs.
func (v *Value) lower() (*graph.Graph, []engine.Tensor, error) {
	step := Value{node: v.node, operands: slices.Clone(v.operands)}
	if step.node.Op == graph.AddMM {
		step.node.Op, step.operands[graph.SlotWeight] = graph.Linear, v.operands[graph.SlotWeight].operands[0]
	}
	g, n := step.isolate()
	g.Stage = graph.Converted
	var inputs []engine.Tensor
	for slot, in := range n.Activations() {
		data, err := step.operands[slot].force()
		if err != nil {
			return nil, nil, err
		}
		in.Dims = step.operands[slot].shape
		inputs = append(inputs, engine.Tensor{Shape: in.Dims, Floats: data})
	}
	if n.Normalizes() {
		return g, inputs, lowerNorm(g, n)
	}
	return g, inputs, nil
}

// lowerNorm turns the batch norm of n, the last node of g, into a gain and an offset for each channel.
func lowerNorm(g *graph.Graph, n *graph.Node) error {
	var f fold.Folding
	norm := &graph.Node{Op: graph.BatchNorm, Attrs: n.Attrs, Inputs: slices.Concat(make([]*graph.Node, graph.SlotGamma), n.Inputs[graph.SlotGamma:])}
	gain, offset := n.Inputs[graph.SlotGamma], n.Inputs[graph.SlotBeta]
	if err := f.Fold(norm, len(gain.Value.Floats)); err != nil {
		return n.Wrap(err)
	}
	gain.Value, offset.Value = graph.Floats(f.Gains, len(f.Gains)), graph.Floats(f.Offsets, len(f.Offsets))
	affine := &graph.Node{Name: join(n.Name, "bn"), Op: graph.Affine, Inputs: []*graph.Node{n, gain, offset}, Attrs: graph.Attrs{Clip: n.Clip}}
	if n.Op == graph.BatchNorm {
		n.Op, n.Inputs = graph.Affine, []*graph.Node{n.Inputs[graph.SlotX], gain, offset}
	} else {
		n.Inputs, n.Clip = n.Inputs[:graph.SlotGamma], nil
		g.Outputs[0].Node = g.Add(affine)
	}
	g.RemoveDeadCode()
	return nil
}
