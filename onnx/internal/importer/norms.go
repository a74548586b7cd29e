package importer

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// affine applies the scale and the shift in the slots 1 and 2, as parameters that train. It leaves out those that an
// exporter wrote only because the operator needs them.
func (c *call) affine(y *value, shape func(*value) size.Shape) *value {
	for slot, role := range []string{"weight", "bias"} {
		v := c.input(1 + slot)
		if v == nil {
			continue
		}
		if number, is := v.uniform(); is && number == float32(1-slot) && (v.initializer == "" || c.notes.Version > 0) {
			continue
		}
		if v = c.reshape(v, shape(v)); v.isFixed() {
			v = c.trainable(v, role, nil)
			v.node.Name = c.name + "." + role
		}
		y = c.op([]string{"Mul", "Add"}[slot], y, v)
	}
	return y
}

func ownShape(v *value) size.Shape { return v.shape }

func (c *call) epsilon() float32 { return c.float("epsilon", 1e-5) }

func (c *call) trailingAxes() []int {
	return wire.Sequence(c.axis(c.integer("axis", -1), c.in[0]), c.in[0].rank())
}

func spellLayerNorm(c *call) *value {
	x, axes := c.in[0], c.trailingAxes()
	y := c.affine(c.node(graph.LayerNorm, graph.Attrs{Dims: axes, Epsilon: c.epsilon()}, x), ownShape)
	if len(c.source.GetOutputs()) > 1 {
		mean := c.op("ReduceMean", x, axes)
		c.more = []*value{mean, c.op("Reciprocal", c.rootMeanSquare(c.op("Sub", x, mean), axes))}
	}
	return y
}

func (c *call) rootMeanSquare(x *value, axes []int) *value {
	return c.op("Sqrt", c.op("Add", c.node(graph.ReduceMean, graph.Attrs{Dims: axes}, c.op("Mul", x, x)), float64(c.epsilon())))
}

func spellRMSNorm(c *call) *value {
	return c.affine(c.op("Div", c.in[0], c.rootMeanSquare(c.in[0], c.trailingAxes())), ownShape)
}

// spellGroupNorm serves instance normalization too, which has no number of groups.
func spellGroupNorm(c *call) *value {
	x, groups := c.in[0], c.integer("num_groups", 0)
	if groups < 0 || groups > 0 && c.opset < 21 {
		refusef("it needs opset 21 or later, and a number of groups above 0")
	}
	y := c.node(graph.GroupNorm, graph.Attrs{Groups: groups, Epsilon: c.epsilon()}, x)
	return c.affine(y, func(v *value) size.Shape { return slices.Concat(v.shape, ones(x.rank()-2)) })
}

func spellLpNorm(c *call) *value {
	norm := c.op(map[bool]string{true: "ReduceL1", false: "ReduceL2"}[c.integer("p", 2) == 1], c.in[0], []int{c.integer("axis", -1)})
	return c.op("Div", c.in[0], c.op("Where", c.op("Equal", norm, 0.0), math.Inf(1), norm)) // so that a norm of 0 gives zeros
}

// matchLayerNorm finds (x − mean)/√(mean((x − mean)²) + ε), as exporters write it before opset 17.
func matchLayerNorm(r *rewriter, n *graph.Node) *graph.Node {
	var root *graph.Node
	switch {
	case n.Op == graph.Div:
		root = n.Inputs[1]
	case n.Op == graph.Mul && n.Inputs[1].Op == graph.Reciprocal:
		root = n.Inputs[1].Inputs[0]
	}
	if root == nil || root.Op != graph.Sqrt || root.Inputs[0].Op != graph.Add {
		return nil
	}
	x, axes := r.centered(n.Inputs[0])
	variance, epsilon := r.withConstant(root.Inputs[0])
	if x == nil || epsilon == nil || epsilon.Len() != 1 || !(epsilon.Floats()[0] >= 0) || !slices.Equal(r.meanAxes(variance), axes) {
		return nil
	}
	square := variance.Inputs[0]
	if square.Op != graph.Mul || square.Inputs[0] != square.Inputs[1] {
		return nil
	}
	if again, same := r.centered(square.Inputs[0]); again != x || !slices.Equal(same, axes) {
		return nil
	}
	return r.add(&graph.Node{Name: n.Name, Op: graph.LayerNorm, Attrs: graph.Attrs{Dims: axes, Epsilon: epsilon.Floats()[0]}, Inputs: []*graph.Node{x}})
}

// centered gives x and the axes if n is x − mean(x).
func (r *rewriter) centered(n *graph.Node) (*graph.Node, []int) {
	if n.Op != graph.Sub || r.meanAxes(n.Inputs[1]) == nil || n.Inputs[1].Inputs[0] != n.Inputs[0] {
		return nil, nil
	}
	return n.Inputs[0], r.meanAxes(n.Inputs[1])
}

func (r *rewriter) meanAxes(n *graph.Node) []int {
	switch {
	case n.Op == graph.GlobalAvgPool:
		return wire.Sequence(2, len(r.shapes[n]))
	case n.Op == graph.ReduceMean && !n.Drop:
		return n.Dims
	}
	return nil
}
