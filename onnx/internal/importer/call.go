package importer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// call is one node of the file while it is translated.
type call struct {
	*importer
	source *pb.Node
	// name is the name for the nodes that it becomes.
	name string
	in   []*value
	// more has the results after the first.
	more []*value
}

// with gives the same call with other inputs.
func (c *call) with(in ...*value) *call {
	return &call{importer: c.importer, source: c.source, name: c.name, in: in}
}

// helper gives a call whose nodes are named as servants of those of c.
func (c *call) helper(role string) *call {
	h := c.with(c.in...)
	h.name += "." + role
	return h
}

func (c *call) run(op operator) (*value, error) {
	if op.fold == nil || slices.ContainsFunc(c.in, func(v *value) bool { return v != nil && v.node != nil }) {
		if op.build == nil {
			return nil, errors.New("it is supported on constants and shapes only")
		}
		return op.build(c)
	}
	if slices.ContainsFunc(c.in, c.varies) {
		return c.constantAtProbes(func(p probe) (*wire.Array, error) { return op.fold(c, c.arrays(p)) })
	}
	a, err := op.fold(c, c.arrays(nominal))
	if err != nil {
		return nil, err
	}
	v := constant(a)
	if len(c.in) > 0 && c.in[0] != nil && slices.Contains([]string{"Identity", "Reshape", "Unsqueeze", "Squeeze"}, operatorName(c.source)) {
		v.initializer = c.in[0].initializer
	}
	return v, nil
}

// arrays gives the constant inputs at a probe, and nil for the others.
func (c *call) arrays(p probe) []*wire.Array {
	arrays := make([]*wire.Array, len(c.in))
	for i, v := range c.in {
		if v != nil {
			arrays[i] = v.known[p]
		}
	}
	return arrays
}

func (c *call) input(i int) *value {
	if i < len(c.in) {
		return c.in[i]
	}
	return nil
}

func (c *call) attribute(name string) *pb.Attribute {
	for _, a := range c.source.GetAttributes() {
		if a.GetName() == name {
			return a
		}
	}
	return nil
}

func (c *call) integer(name string, otherwise int) int {
	if a := c.attribute(name); a != nil {
		return wire.Narrow(a.GetInt())
	}
	return otherwise
}

func (c *call) float(name string, otherwise float32) float32 {
	if a := c.attribute(name); a != nil {
		return a.GetFloat()
	}
	return otherwise
}

func (c *call) text(name, otherwise string) string {
	if a := c.attribute(name); a != nil {
		return string(a.GetText())
	}
	return otherwise
}

func (c *call) integers(name string) []int { return narrowAll(c.attribute(name).GetInts()) }

// list gives integers that old opsets have as an attribute and new ones as an input.
func (c *call) list(name string, in []*wire.Array, slot int) []int {
	if slot < len(in) && in[slot] != nil {
		return in[slot].Ints()
	}
	return c.integers(name)
}

// settings checks that all inputs but the first are constant.
func (c *call) settings() error {
	for i, v := range c.in[1:] {
		if v != nil && v.node != nil {
			return fmt.Errorf("its input %d must be a constant, or computed from shapes", i+1)
		}
	}
	return nil
}

// fixed gives the constant that v is at every probe, or nil for nil.
func (c *call) fixed(v *value, what string) (*wire.Array, error) {
	switch {
	case v == nil:
		return nil, nil
	case v.node != nil:
		return nil, fmt.Errorf("its %s must be a constant", what)
	case c.varies(v):
		return nil, errVaries
	}
	return v.known[nominal], nil
}

// number gives an input that is one fixed number.
func (c *call) number(slot int, what string, otherwise float32) (float32, error) {
	a, err := c.fixed(c.input(slot), what)
	switch {
	case a == nil || a.Len() == 0:
		return otherwise, err
	case a.Len() > 1:
		return 0, fmt.Errorf("its %s must be one number, not of shape %v", what, a.Shape)
	}
	return a.Floats()[0], nil
}

// parameter gives a constant as a Param in a layout, which arrange makes.
func (c *call) parameter(v *value, layout string, arrange func(*wire.Array) (*wire.Array, error)) (*value, error) {
	a, err := c.fixed(v, layout)
	if err != nil || a == nil {
		return nil, err
	}
	if v.params[layout] == nil {
		if arrange != nil {
			if a, err = arrange(a); err != nil {
				return nil, err
			}
		}
		if err := graph.CheckShape(a.Shape); err != nil {
			return nil, err
		}
		if v.params == nil {
			v.params = map[string]*graph.Node{}
		}
		v.params[layout] = c.graph.Add(c.param(c.name+".constant", a))
		c.initializerOf[v.params[layout].Name] = v.initializer
	}
	n := v.params[layout]
	return &value{node: n, element: wire.F32, shapes: shapes{n.Value.Shape, n.Value.Shape, n.Value.Shape}}, nil
}

// operand gives the node of a value, which is a Param for a constant.
func (c *call) operand(v *value) (_ *graph.Node, err error) {
	switch {
	case v.isConstant():
		if v, err = c.parameter(v, "operand", nil); err != nil {
			return nil, err
		}
	case v.expanded != nil:
		return nil, errors.New("it reads the result of an Expand, which is supported only ahead of arithmetic")
	case v.widened:
		return nil, errors.New("it reads codes cast to a wider integer, which is supported only to index a table")
	}
	return v.node, nil
}

// place appends a node and finds its shapes. An operand may be nil.
func (c *call) place(op graph.Op, attrs graph.Attrs, operands ...*value) (_ *value, err error) {
	n := &graph.Node{Name: c.name, Op: op, Attrs: attrs, Inputs: make([]*graph.Node, len(operands))}
	for i, v := range operands {
		if v != nil {
			if n.Inputs[i], err = c.operand(v); err != nil {
				return nil, err
			}
		}
	}
	result := &value{node: c.graph.Add(n), element: wire.F32}
	result.shapes, err = c.shapesAtProbes(func(p probe) ([]int, error) {
		in := make([][]int, len(operands))
		for i, v := range operands {
			if v != nil {
				in[i] = v.shapes[p]
			}
		}
		return n.Shape(in...)
	})
	return result, err
}

// compute places an operation on floats.
func (c *call) compute(op graph.Op, attrs graph.Attrs, operands ...*value) (*value, error) {
	if slices.ContainsFunc(operands, func(v *value) bool { return v != nil && v.element.IsCode() }) {
		return nil, errors.New("it computes on raw integers; dequantize them first")
	}
	return c.place(op, attrs, operands...)
}

// move places an operation that only moves values, be they floats or codes.
func (c *call) move(op graph.Op, attrs graph.Attrs, operands ...*value) (*value, error) {
	result, err := c.place(op, attrs, operands...)
	if err == nil && operands[0].element.IsCode() {
		result.element, result.node.Codes = operands[0].element, operands[0].node.Codes
	}
	return result, err
}
