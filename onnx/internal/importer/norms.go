package importer

import (
	"errors"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// affine applies the scale and the shift in the slots 1 and 2, as parameters that train. It leaves out those that an
// exporter wrote only because the operator needs them.
func (r *recipe) affine(y *value, shape func(*value) size.Shape) *value {
	for slot, role := range []string{"weight", "bias"} {
		v := r.input(1 + slot)
		if v == nil || r.err != nil {
			continue
		}
		if number, is := v.uniform(); is && number == float32(1-slot) && (v.initializer == "" || r.notes.Version > 0) {
			continue
		}
		if v = r.reshape(v, shape(v)); v.isFixed() {
			if v = r.keep(r.trainable(v, role, nil)); v != nil {
				v.node.Name = r.name + "." + role
			}
		}
		y = r.op([]string{"Mul", "Add"}[slot], y, v)
	}
	return y
}

func ownShape(v *value) size.Shape { return v.shape }

func (r *recipe) epsilon() float32 { return r.float("epsilon", 1e-5) }

func (r *recipe) trailingAxes() []int {
	return wire.Sequence(r.axis(r.integer("axis", -1), r.in[0]), r.in[0].rank())
}

func spellLayerNorm(r *recipe) *value {
	x, axes := r.in[0], r.trailingAxes()
	y := r.affine(r.node(graph.LayerNorm, graph.Attrs{Dims: axes, Epsilon: r.epsilon()}, x), ownShape)
	if len(r.source.GetOutputs()) > 1 {
		mean := r.op("ReduceMean", x, axes)
		r.more = []*value{mean, r.op("Reciprocal", r.rootMeanSquare(r.op("Sub", x, mean), axes))}
	}
	return y
}

func (r *recipe) rootMeanSquare(x *value, axes []int) *value {
	return r.op("Sqrt", r.op("Add", r.node(graph.ReduceMean, graph.Attrs{Dims: axes}, r.op("Mul", x, x)), float64(r.epsilon())))
}

func spellRMSNorm(r *recipe) *value {
	return r.affine(r.op("Div", r.in[0], r.rootMeanSquare(r.in[0], r.trailingAxes())), ownShape)
}

// spellGroupNorm serves instance normalization too, which has no number of groups.
func spellGroupNorm(r *recipe) *value {
	x, groups := r.in[0], r.integer("num_groups", 0)
	if groups < 0 || groups > 0 && r.opset < 21 {
		r.fail(errors.New("it needs opset 21 or later, and a number of groups above 0"))
	}
	y := r.node(graph.GroupNorm, graph.Attrs{Groups: groups, Epsilon: r.epsilon()}, x)
	return r.affine(y, func(v *value) size.Shape { return slices.Concat(v.shape, ones(x.rank()-2)) })
}

func spellLpNorm(r *recipe) *value {
	norm := r.op(map[bool]string{true: "ReduceL1", false: "ReduceL2"}[r.integer("p", 2) == 1], r.in[0], []int{r.integer("axis", -1)})
	return r.op("Div", r.in[0], r.op("Where", r.op("Equal", norm, 0.0), math.Inf(1), norm)) // so that a norm of 0 gives zeros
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
