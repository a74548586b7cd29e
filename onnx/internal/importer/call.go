package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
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

// run folds an operator if it can, as numbers or as expressions, and otherwise adds its nodes.
func (c *call) run(op operator) (*value, error) {
	if len(c.in) > 0 && c.in[0] != nil && c.in[0].items != nil {
		return op.build(c)
	}
	computed, varies := slices.ContainsFunc(c.in, (*value).isComputed), slices.ContainsFunc(c.in, (*value).varies)
	if !computed && varies && op.follow != nil {
		if v, err := op.follow(c, op.fold); v != nil || err != nil {
			return v, err
		}
	}
	switch {
	case op.build == nil && computed:
		return nil, errors.New("it is supported on constants and shapes only")
	case op.build == nil && varies:
		return nil, errVaries
	case computed || varies:
		return op.build(c)
	case op.fold == nil:
		return c.evaluate(op.build)
	}
	a, err := op.fold(c, c.arrays())
	if err != nil {
		return nil, err
	}
	v := constant(a)
	if len(c.in) > 0 && c.in[0] != nil && slices.Contains([]string{"Identity", "Reshape", "Unsqueeze", "Squeeze"}, operatorName(c.source)) {
		v.initializer = c.in[0].initializer
	} else if operatorName(c.source) == roundedWeights {
		v.initializer = strings.TrimSuffix(c.in[0].initializer, "_quantized")
	}
	return v, nil
}

// arrays gives the constant inputs at the nominal sizes, and nil for the others.
func (c *call) arrays() []*wire.Array {
	arrays := make([]*wire.Array, len(c.in))
	for i, v := range c.in {
		if v != nil {
			arrays[i] = v.known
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

// sizes gives integers that old opsets have as an attribute and new ones as an input, or nil if there are none.
func (c *call) sizes(name string, slot int) (list size.Shape, _ error) {
	v := c.input(slot)
	switch {
	case v == nil && c.attribute(name) == nil:
		return nil, nil
	case v == nil:
		return size.Fixed(c.integers(name)...), nil
	case v.isComputed():
		return nil, c.notConstant(v, name)
	case v.known.Len() > maxSettings:
		return nil, fmt.Errorf("it has more than the limit of %d %s", maxSettings, name)
	}
	for i := range v.known.Len() {
		e := v.at(i)
		if !e.Varies() {
			e = size.Of(e.Int())
		}
		list = append(list, e)
	}
	return list, nil
}

// maxSettings bounds a list of sizes, of which only a Split has more than two for each axis.
const maxSettings = 1 << 16

// list is sizes for integers that must be the same at every size.
func (c *call) list(name string, slot int) ([]int, error) {
	list, err := c.sizes(name, slot)
	switch {
	case list.Varies():
		return nil, errVaries
	case len(list) == 0:
		return nil, err
	}
	return list.Ints(), nil
}

// notConstant gives errVaries if v would be a constant at fixed sizes.
func (c *call) notConstant(v *value, what string) error {
	seen := map[*graph.Node]bool{nil: true}
	for next := []*graph.Node{v.node}; len(next) > 0; next = next[1:] {
		if n := next[0]; !seen[n] {
			if seen[n], next = true, append(next, n.Inputs...); n.Op == graph.Input || n.Op.Weighted() {
				return fmt.Errorf("its %s must be a constant, or computed from shapes", what)
			}
		}
	}
	return errVaries
}

// fixed gives the constant that v is at every size, or nil for nil.
func (c *call) fixed(v *value, what string) (*wire.Array, error) {
	switch {
	case v == nil:
		return nil, nil
	case v.node != nil:
		return nil, c.notConstant(v, what)
	case v.varies():
		return nil, errVaries
	}
	return v.known, nil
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
	return valueOf(n, size.Fixed(n.Value.Shape...)), nil
}

// operand gives the node of a value, which is a Param for a constant.
func (c *call) operand(v *value) (_ *graph.Node, err error) {
	switch {
	case v.varies():
		v, err = c.computeSizes(v)
	case v.isConstant():
		v, err = c.parameter(v, "operand", nil)
	case v.widened != nil:
		v, err = c.helper("widen").convert(v.widened, v.element)
	}
	if err != nil {
		return nil, err
	}
	return v.node, nil
}

// computeSizes gives a constant that follows the sizes of the inputs as a node.
func (c *call) computeSizes(v *value) (_ *value, err error) {
	parts := make([]*value, len(v.sizes))
	for i, e := range v.sizes {
		if parts[i], err = c.helper("size").placeAs(v.element, graph.Size, graph.Attrs{Number: e.Value, Sizes: size.Shape{e}.Texts()}); err != nil {
			return nil, err
		}
	}
	list := parts[0]
	if len(parts) > 1 {
		if list, err = c.helper("sizes").place(graph.Concat, graph.Attrs{}, parts...); err != nil {
			return nil, err
		}
	}
	return c.helper("sizes").reshapeTo(list, v.shape.WithRank(1))
}

// place appends a node and finds its type and shape. An operand may be nil.
func (c *call) place(op graph.Op, attrs graph.Attrs, operands ...*value) (*value, error) {
	return c.placeAs(wire.F32, op, attrs, operands...)
}

// placeAs is place for an operation that states its own type.
func (c *call) placeAs(e wire.Element, op graph.Op, attrs graph.Attrs, operands ...*value) (_ *value, err error) {
	n := &graph.Node{Name: c.name, Op: op, Attrs: attrs, Element: e.Integer(), Inputs: make([]*graph.Node, len(operands))}
	shapes := make([]size.Shape, len(operands))
	for i, v := range operands {
		if v != nil {
			if n.Inputs[i], err = c.operand(v); err != nil {
				return nil, err
			}
			shapes[i] = v.shape
		}
	}
	if len(c.graph.Nodes) >= maxGraphNodes {
		return nil, fmt.Errorf("the model needs more than the limit of %d operations", maxGraphNodes)
	}
	shape, err := n.SymbolicShape(c.inputs, shapes...)
	if err == nil {
		n.Element, err = n.ResultElement()
	}
	if err != nil {
		return nil, err
	}
	result := valueOf(c.graph.Add(n), shape)
	if op.Weighted() && len(shapes[graph.SlotX]) > 1 && !shapes[graph.SlotWeight].Varies() && len(c.branches) == 0 {
		c.channelAxes[shapes[graph.SlotX][1].String()] = true
	}
	if result.rank() == 0 && op != graph.Quantize && slices.ContainsFunc(operands, (*value).isConstant) { // since a Param has at least one axis
		return c.helper("scalar").move(graph.Reshape, graph.Attrs{}, result)
	}
	return result, nil
}

// compute places an operation that has no form on codes. Bytes that it reads stand for themselves.
func (c *call) compute(op graph.Op, attrs graph.Attrs, operands ...*value) (_ *value, err error) {
	operands = slices.Clone(operands)
	for i, v := range operands {
		if v != nil && v.isCodes() {
			if operands[i], err = c.helper("widen").convert(v, v.element); err != nil {
				return nil, err
			}
		}
	}
	return c.place(op, attrs, operands...)
}

// move places an operation that only moves values, of any type.
func (c *call) move(op graph.Op, attrs graph.Attrs, operands ...*value) (*value, error) {
	result, err := c.place(op, attrs, operands...)
	if err == nil && operands[0].isCodes() {
		result.element, result.node.Codes = operands[0].element, operands[0].node.Codes
	}
	return result, err
}
