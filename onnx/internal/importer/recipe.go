package importer

import (
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// spelled gives the builder of a recipe: an operator that is written in terms of other operators.
func spelled(recipe builder) builder {
	return func(c *call) *value { return c.spell(func() *value { return recipe(c) }) }
}

// spell runs a recipe. The operator's name goes to the last node, unless another has taken it.
func (c *call) spell(recipe func() *value) *value {
	start := len(c.graph.Nodes)
	v := recipe()
	made := c.graph.Nodes[start:]
	if slices.Contains(made, v.node) && !slices.ContainsFunc(made, func(n *graph.Node) bool { return n.Name == c.name }) {
		v.node.Name = c.name
	}
	return v
}

// op applies an operator to values and attributes. A list stands for a constant of integers, and a number for
// a scalar of the type of the first value, in which it wraps around.
func (c *call) op(name string, arguments ...any) *value {
	c, element := c.helper(strings.ToLower(name)), wire.F32
	c.source, c.in = &pb.Node{Op: &name, Outputs: []string{name}}, nil
	for _, argument := range slices.Backward(arguments) {
		if v, is := argument.(*value); is && v != nil && (name != "Where" || v != arguments[0]) {
			element = v.element
		}
	}
	for _, argument := range arguments {
		switch a := argument.(type) {
		case *pb.Attribute:
			c.source.Attributes = append(c.source.Attributes, a)
		case *value:
			c.in = append(c.in, a)
		case float64:
			c.in = append(c.in, constant(wire.FromTensor(element, graph.Scalar(element.Integer(), a), nil)))
		case []int:
			c.in = append(c.in, constant(wire.IntVector(a...)))
		case size.Shape:
			c.in = append(c.in, sized(wire.I64, a, len(a)))
		}
	}
	return c.run(operators[name])
}

// node places an operation of the graph.
func (c *call) node(op graph.Op, attrs graph.Attrs, operands ...*value) *value {
	return c.helper(string(op)).compute(op, attrs, operands...)
}

func (c *call) castTo(x *value, to wire.Element) *value {
	return c.op("Cast", x, wire.IntAttribute("to", int(to)))
}

func (c *call) axis(axis int, x *value) int {
	return must(graph.ResolveAxis(axis, x.shape.Ints()))
}

func (c *call) slice(x *value, axis, start, end int) *value {
	return c.op("Slice", x, []int{start}, []int{end}, []int{axis})
}

// arange gives the integers from start up to end.
func (c *call) arange(start, end size.Expr) *value {
	return c.op("Range", sized(wire.I64, size.Shape{start}), sized(wire.I64, size.Shape{end}), 1.0)
}

func (c *call) flip(x *value, axis int) *value {
	return c.op("Slice", x, []int{-1}, []int{-graph.ToEnd}, []int{axis}, []int{-1})
}

func (c *call) concat(axis int, parts ...*value) *value {
	if len(parts) == 1 {
		return parts[0]
	}
	arguments := []any{wire.IntAttribute("axis", axis)}
	for _, part := range parts {
		arguments = append(arguments, part)
	}
	return c.op("Concat", arguments...)
}

func (c *call) transpose(x *value, order ...int) *value {
	return c.op("Transpose", x, wire.IntsAttribute("perm", order))
}

func (c *call) reshape(x *value, shape size.Shape) *value {
	return c.helper("reshape").reshapeTo(x, shape)
}
