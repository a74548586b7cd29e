package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph/op"
)

// Wrap puts the name and the operation of n in front of an error.
func (n *Node) Wrap(err error) error { return fmt.Errorf("node %q (%s): %w", n.Name, n.Op, err) }

// Verify checks order, names, operands, attributes and types. It checks shapes too if every input has a nominal one.
func (g *Graph) Verify() error {
	if !slices.Contains(anyStage, g.Stage) {
		return fmt.Errorf("stage %q is unknown", g.Stage)
	}
	named := make(map[string]*Node, len(g.Nodes))
	for _, n := range g.Nodes {
		if err := g.verifyNode(n, named); err != nil {
			return n.Wrap(err)
		}
		named[n.Name] = n
	}
	if len(g.Outputs) == 0 {
		return errors.New("the model has no output")
	}
	outputs := map[string]bool{}
	for _, out := range g.Outputs {
		if out.Name == "" || outputs[out.Name] {
			return fmt.Errorf("output %q needs a name of its own", out.Name)
		}
		if out.Node == nil || named[out.Node.Name] != out.Node {
			return fmt.Errorf("output %q is not a node of the model", out.Name)
		}
		if out.Node.Type().IsPerChannel() {
			return fmt.Errorf("output %q cannot be codes with a scale for each channel; dequantize it", out.Name)
		}
		outputs[out.Name] = true
	}
	if slices.ContainsFunc(g.Inputs(), func(n *Node) bool { return n.Dims == nil }) {
		return nil
	}
	_, err := g.Shapes(nil)
	return err
}

// checkOperands makes sure of the operands and settings that every rule of the operation takes for granted.
func (n *Node) checkOperands() error {
	switch r, known := specs[n.Op]; {
	case !known:
		return errors.New("the operation is unknown")
	case len(n.Inputs) < r.needs || slices.Contains(n.Inputs[:r.needs], nil):
		return fmt.Errorf("it needs %d operands", r.needs)
	case len(n.Inputs) > r.takes:
		return fmt.Errorf("it takes %d operands, not %d", r.takes, len(n.Inputs))
	default:
		return r.check(n)
	}
}

func (g *Graph) verifyNode(n *Node, earlier map[string]*Node) error {
	r, known := specs[n.Op]
	switch {
	case n.Name == "" || earlier[n.Name] != nil:
		return errors.New("it needs a name of its own")
	case known && !slices.Contains(r.stages, g.Stage):
		return fmt.Errorf("a %s model cannot hold this operation", g.Stage)
	case g.Stage == Converted && n.Normalizes():
		return errors.New("a converted model must have its batch norm folded")
	case g.Stage == Converted && n.Op == Embedding && !n.Input(SlotWeight).isSymmetricCodes():
		return errors.New("its table must be int8, without zero points")
	case n.Clip != nil && !(n.Clip.Lo <= n.Clip.Hi):
		return fmt.Errorf("its bounds [%v, %v] are not in order", n.Clip.Lo, n.Clip.Hi)
	}
	for _, in := range n.Inputs {
		if in != nil && earlier[in.Name] != in {
			return fmt.Errorf("its operand %q does not come before it", in.Name)
		}
	}
	if err := cmp.Or(n.checkOperands(), n.checkSizes(), n.Type().validate()); err != nil {
		return err
	}
	return cmp.Or(r.types.verify(n), verifyChannels(n))
}

// verifyChannels allows codes with a scale for each channel only to layers, to moves and at the borders
// with floats. All other arithmetic on them is in float.
func verifyChannels(n *Node) error {
	takes := slices.ContainsFunc(n.Inputs, func(in *Node) bool { return in != nil && in.Type().IsPerChannel() })
	switch {
	case !takes && !n.Type().IsPerChannel(), n.Op.Weighted(), n.Op == Dequantize, n.Op == Quantize && n.Inputs[0].Type().IsFloat():
		return nil
	case n.Type().IsPerChannel() && n.Clip == nil && (n.Op == Concat || takes && n.Traits().OnCodes == op.Moves):
		return nil
	}
	return errors.New("it cannot take or give these codes with a scale for each channel; dequantize them")
}

func (n *Node) isSymmetricCodes() bool {
	return n != nil && n.Op == Param && n.Value != nil && n.Value.DType == I8 && n.Value.Zeros == nil
}
