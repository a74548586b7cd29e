package engine

import (
	"context"
	"strconv"

	"github.com/qatkit/qatkit/graph"
)

// Fold replaces a node whose operands are all constant by a Param.
func Fold(n *graph.Node, options Options) error {
	alone := &graph.Graph{Stage: graph.Converted}
	step := &graph.Node{Name: n.Name, Op: n.Op, Attrs: n.Attrs, Element: n.Element, Codes: n.Codes, Inputs: make([]*graph.Node, len(n.Inputs))}
	var inputs []Tensor
	for slot, in := range n.Inputs {
		if in == nil {
			continue
		}
		operand := &graph.Node{Name: n.Name + "." + strconv.Itoa(slot), Op: graph.Param, Value: in.Value, Element: in.Element, Codes: in.Codes}
		if slot < len(n.Activations()) {
			operand.Op, operand.Value = graph.Input, nil
			inputs = append(inputs, Tensor{Shape: in.Value.Shape, Floats: in.Value.Floats, Uint8s: in.Value.Uint8s, Int64s: in.Value.Int64s})
		}
		step.Inputs[slot] = alone.Add(operand)
	}
	alone.Outputs = []graph.Output{{Name: n.Name, Node: alone.Add(step)}}
	e, err := New(alone, options)
	if err != nil {
		return err
	}
	result := make([]Tensor, 1)
	if err := e.Run(context.Background(), result, inputs); err != nil {
		return err
	}
	value := &graph.Tensor{DType: n.Type().DType(), Shape: result[0].Shape, Uint8s: result[0].Uint8s}
	if value.DType == graph.I64 {
		value.Int64s = result[0].Int64s
	} else {
		value.Floats = result[0].Floats
	}
	*n = graph.Node{Name: n.Name, Op: graph.Param, Value: value, Element: n.Element, Codes: n.Codes}
	return nil
}
