package nn

import (
	"context"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/engine"
	"github.com/qatkit/qatkit/kernels"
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
	isa, err := kernels.DefaultISA()
	if err != nil {
		return nil, err
	}
	e, err := engine.New(g, engine.Options{ISA: isa})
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
		lowerNorm(g, n)
	}
	return g, inputs, nil
}

// lowerNorm turns the batch norm of n, the last node of g, into a gain and an offset for each channel.
func lowerNorm(g *graph.Graph, n *graph.Node) {
	read := func(slot int) []float32 { return n.Inputs[slot].Value.Floats }
	gains, offsets := slices.Clone(read(graph.SlotGamma)), slices.Clone(read(graph.SlotBeta))
	for c := range gains {
		gains[c] /= float32(math.Sqrt(float64(read(graph.SlotVariance)[c] + n.Epsilon)))
		offsets[c] -= float32(read(graph.SlotMean)[c] * gains[c])
	}
	gain, offset := n.Inputs[graph.SlotGamma], n.Inputs[graph.SlotBeta]
	gain.Value, offset.Value = graph.Floats(gains, len(gains)), graph.Floats(offsets, len(offsets))
	affine := &graph.Node{Name: join(n.Name, "bn"), Op: graph.Affine, Inputs: []*graph.Node{n, gain, offset}, Attrs: graph.Attrs{Clip: n.Clip}}
	if n.Op == graph.BatchNorm {
		n.Op, n.Inputs = graph.Affine, []*graph.Node{n.Inputs[graph.SlotX], gain, offset}
	} else {
		n.Inputs, n.Clip = n.Inputs[:graph.SlotGamma], nil
		g.Outputs[0].Node = g.Add(affine)
	}
	g.RemoveDeadCode()
}
