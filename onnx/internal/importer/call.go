package importer

import (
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
func (c *call) run(op operator) *value {
	if len(c.in) > 0 && c.in[0] != nil && c.in[0].items != nil {
		return op.build(c)
	}
	computed, varies := slices.ContainsFunc(c.in, (*value).isComputed), slices.ContainsFunc(c.in, (*value).varies)
	if !computed && varies && op.follow != nil {
		if v := op.follow(c, op.fold); v != nil {
			return v
		}
	}
	switch {
	case op.build == nil && computed:
		refusef("it is supported on constants and shapes only")
	case op.build == nil && varies:
		check(errVaries)
	case computed || varies:
		return op.build(c)
	case op.fold == nil:
		return c.evaluate(op.build)
	}
	v := constant(op.fold(c, c.arrays()))
	if len(c.in) > 0 && c.in[0] != nil && slices.Contains([]string{"Identity", "Reshape", "Unsqueeze", "Squeeze"}, operatorName(c.source)) {
		v.initializer = c.in[0].initializer
	} else if operatorName(c.source) == roundedWeights {
		v.initializer = strings.TrimSuffix(c.in[0].initializer, "_quantized")
	}
	return v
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
func (c *call) sizes(name string, slot int) (list size.Shape) {
	v := c.input(slot)
	switch {
	case v == nil && c.attribute(name) == nil:
		return nil
	case v == nil:
		return size.Fixed(c.integers(name)...)
	case v.isComputed():
		c.refuseComputed(v, name)
	case v.known.Len() > maxSettings:
		refusef("it has more than the limit of %d %s", maxSettings, name)
	}
	for i := range v.known.Len() {
		e := v.at(i)
		if !e.Varies() {
			e = size.Of(e.Int())
		}
		list = append(list, e)
	}
	return list
}

// maxSettings bounds a list of sizes, of which only a Split has more than two for each axis.
const maxSettings = 1 << 16

// list is sizes for integers that must be the same at every size.
func (c *call) list(name string, slot int) []int {
	list := c.sizes(name, slot)
	switch {
	case list.Varies():
		check(errVaries)
	case len(list) == 0:
		return nil
	}
	return list.Ints()
}

// refuseComputed refuses a v that must be a constant, with errVaries if it would be a constant at fixed sizes.
func (c *call) refuseComputed(v *value, what string) {
	seen := map[*graph.Node]bool{nil: true}
	for next := []*graph.Node{v.node}; len(next) > 0; next = next[1:] {
		if n := next[0]; !seen[n] {
			if seen[n], next = true, append(next, n.Inputs...); n.Op == graph.Input || n.Op.Weighted() {
				refusef("its %s must be a constant, or computed from shapes", what)
			}
		}
	}
	check(errVaries)
}

// fixed gives the constant that v is at every size, or nil for nil.
func (c *call) fixed(v *value, what string) *wire.Array {
	switch {
	case v == nil:
		return nil
	case v.node != nil:
		c.refuseComputed(v, what)
	case v.varies():
		check(errVaries)
	}
	return v.known
}

// number gives an input that is one fixed number.
func (c *call) number(slot int, what string, otherwise float32) float32 {
	a := c.fixed(c.input(slot), what)
	switch {
	case a == nil || a.Len() == 0:
		return otherwise
	case a.Len() > 1:
		refusef("its %s must be one number, not of shape %v", what, a.Shape)
	}
	return a.Floats()[0]
}

// parameter gives a constant as a Param in a layout, which arrange makes.
func (c *call) parameter(v *value, layout string, arrange func(*wire.Array) *wire.Array) *value {
	a := c.fixed(v, layout)
	if a == nil {
		return nil
	}
	if v.params[layout] == nil {
		if arrange != nil {
			a = arrange(a)
		}
		check(graph.CheckShape(a.Shape))
		if v.params == nil {
			v.params = map[string]*graph.Node{}
		}
		v.params[layout] = c.graph.Add(c.param(c.name+".constant", a))
		c.initializerOf[v.params[layout].Name] = v.initializer
	}
	n := v.params[layout]
	return valueOf(n, size.Fixed(n.Value.Shape...))
}

// operand gives the node of a value, which is a Param for a constant.
func (c *call) operand(v *value) *graph.Node {
	switch {
	case v.varies():
		v = c.computeSizes(v)
	case v.isConstant():
		v = c.parameter(v, "operand", nil)
	case v.widened != nil:
		v = c.helper("widen").convert(v.widened, v.element)
	}
	return v.node
}

// computeSizes gives a constant that follows the sizes of the inputs as a node.
func (c *call) computeSizes(v *value) *value {
	parts := make([]*value, len(v.sizes))
	for i, e := range v.sizes {
		parts[i] = c.helper("size").placeAs(v.element, graph.Size, graph.Attrs{Number: e.Value, Sizes: size.Shape{e}.Texts()})
	}
	list := parts[0]
	if len(parts) > 1 {
		list = c.helper("sizes").place(graph.Concat, graph.Attrs{}, parts...)
	}
	return c.helper("sizes").reshapeTo(list, v.shape.WithRank(1))
}

// place appends a node and finds its type and shape. An operand may be nil.
func (c *call) place(op graph.Op, attrs graph.Attrs, operands ...*value) *value {
	return c.placeAs(wire.F32, op, attrs, operands...)
}

// placeAs is place for an operation that states its own type.
func (c *call) placeAs(e wire.Element, op graph.Op, attrs graph.Attrs, operands ...*value) *value {
	n := &graph.Node{Name: c.name, Op: op, Attrs: attrs, Element: e.Integer(), Inputs: make([]*graph.Node, len(operands))}
	shapes := make([]size.Shape, len(operands))
	for i, v := range operands {
		if v != nil {
			n.Inputs[i] = c.operand(v)
			shapes[i] = v.shape
		}
	}
	if len(c.graph.Nodes) >= maxGraphNodes {
		refusef("the model needs more than the limit of %d operations", maxGraphNodes)
	}
	shape := must(n.SymbolicShape(c.inputs, shapes...))
	n.Element = must(n.ResultElement())
	result := valueOf(c.graph.Add(n), shape)
	if op.Weighted() && len(shapes[graph.SlotX]) > 1 && !shapes[graph.SlotWeight].Varies() && len(c.branches) == 0 {
		c.channelAxes[shapes[graph.SlotX][1].String()] = true
	}
	if result.rank() == 0 && op != graph.Quantize && slices.ContainsFunc(operands, (*value).isConstant) { // since a Param has at least one axis
		return c.helper("scalar").move(graph.Reshape, graph.Attrs{}, result)
	}
	return result
}

// compute places an operation that has no form on codes. Bytes that it reads stand for themselves.
func (c *call) compute(op graph.Op, attrs graph.Attrs, operands ...*value) *value {
	operands = slices.Clone(operands)
	for i, v := range operands {
		if v != nil && v.isCodes() {
			operands[i] = c.helper("widen").convert(v, v.element)
		}
	}
	return c.place(op, attrs, operands...)
}

// move places an operation that only moves values, of any type.
func (c *call) move(op graph.Op, attrs graph.Attrs, operands ...*value) *value {
	result := c.place(op, attrs, operands...)
	if operands[0].isCodes() {
		result.element, result.node.Codes = operands[0].element, operands[0].node.Codes
	}
	return result
}
