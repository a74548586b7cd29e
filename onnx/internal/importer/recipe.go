package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// recipe spells an operator in others. It keeps the first error, after which it gives nil.
type recipe struct {
	*call
	err error
}

// spelled gives the builder of an operator that is a recipe. Its name goes to the last node, unless another has taken it.
func spelled(spell func(r *recipe) *value) builder {
	return func(c *call) (*value, error) {
		r, start := &recipe{call: c}, len(c.graph.Nodes)
		v := spell(r)
		made := c.graph.Nodes[start:]
		if r.err == nil && slices.Contains(made, v.node) && !slices.ContainsFunc(made, func(n *graph.Node) bool { return n.Name == c.name }) {
			v.node.Name = c.name
		}
		return v, r.err
	}
}

// op applies an operator to values and attributes. A list stands for a constant of integers, and a number for
// a scalar of the type of the first value, in which it wraps around.
func (r *recipe) op(name string, arguments ...any) *value {
	if r.err != nil {
		return nil
	}
	c, element := r.helper(strings.ToLower(name)), wire.F32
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
	return r.keep(c.run(operators[name]))
}

func (r *recipe) keep(v *value, err error) *value {
	if r.fail(err) {
		return nil
	}
	return v
}

// fail notes an error, and reports whether there has been one.
func (r *recipe) fail(err error) bool {
	r.err = cmp.Or(r.err, err)
	return r.err != nil
}

// node places an operation of the graph.
func (r *recipe) node(op graph.Op, attrs graph.Attrs, operands ...*value) *value {
	if r.err != nil {
		return nil
	}
	return r.keep(r.helper(string(op)).compute(op, attrs, operands...))
}

func (r *recipe) castTo(x *value, to wire.Element) *value {
	return r.op("Cast", x, wire.IntAttribute("to", int(to)))
}

func (r *recipe) axis(axis int, x *value) int {
	if r.err != nil {
		return 0
	}
	axis, err := graph.ResolveAxis(axis, x.shape.Ints())
	r.fail(err)
	return axis
}

func (r *recipe) slice(x *value, axis, start, end int) *value {
	return r.op("Slice", x, []int{start}, []int{end}, []int{axis})
}

func (r *recipe) flip(x *value, axis int) *value {
	return r.op("Slice", x, []int{-1}, []int{-graph.ToEnd}, []int{axis}, []int{-1})
}

func (r *recipe) concat(axis int, parts ...*value) *value {
	if len(parts) == 1 {
		return parts[0]
	}
	arguments := []any{wire.IntAttribute("axis", axis)}
	for _, part := range parts {
		arguments = append(arguments, part)
	}
	return r.op("Concat", arguments...)
}

func (r *recipe) transpose(x *value, order ...int) *value {
	return r.op("Transpose", x, wire.IntsAttribute("perm", order))
}

func (r *recipe) reshape(x *value, shape size.Shape) *value {
	if r.err != nil {
		return nil
	}
	return r.keep(r.helper("reshape").reshapeTo(x, shape))
}
