package exporter

import (
	"cmp"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// The operations along any axes.

func reduction(op string) writer {
	return func(e *exporter, n *graph.Node, in []string) string {
		return e.Emit(n.Name, op, []string{in[0], e.integers(n.Name+".axes", n.Dims...)}, keepsAxes(n))
	}
}

func keepsAxes(n *graph.Node) *pb.Attribute {
	return wire.IntAttribute("keepdims", int(wire.Truth(!n.Drop)))
}

func writeArgMax(e *exporter, n *graph.Node, in []string) string {
	return e.Emit(n.Name, "ArgMax", in, wire.IntAttribute("axis", n.Dims[0]), keepsAxes(n))
}

func writeTopK(e *exporter, n *graph.Node, in []string) string {
	k := e.settings(n.Name+".k", wire.IntVector(n.Dims...), n.Sizes)
	e.Emit(n.Name, "TopK", []string{in[0], k}, axisOf(n), wire.IntAttribute("largest", int(wire.Truth(!n.Ascending))))
	top := e.Model.Nodes[len(e.Model.Nodes)-1]
	top.Outputs = append(top.Outputs, e.TensorNames.Claim(n.Name+".indices"))
	return top.Outputs[1]
}

func writeCumSum(e *exporter, n *graph.Node, in []string) string {
	return e.Emit(n.Name, "CumSum", []string{in[0], e.Initializer(n.Name+".axis", wire.Scalar(wire.I64, float64(n.Axis)))})
}

// transposed puts the axes of x in an order.
func (e *exporter) transposed(name, x string, order ...int) string {
	if slices.IsSorted(order) {
		return x
	}
	return e.Helper(name, "Transpose", []string{x}, wire.IntsAttribute("perm", order))
}

// sizesOf gives some of the sizes of x.
func (e *exporter) sizesOf(name, x string, start, end int) string {
	return e.Helper(name, "Shape", []string{x}, wire.IntAttribute("start", start), wire.IntAttribute("end", end))
}

func (e *exporter) ones(name, shape string) string {
	fill := &pb.Tensor{Element: new(int32(wire.F32)), Dims: []int64{1}, Floats: []float32{1}}
	return e.Helper(name, "ConstantOfShape", []string{shape}, &pb.Attribute{Name: new("value"), Kind: pb.Attribute_TENSOR.Enum(), Tensor: fill})
}

// writeLayerNorm moves its axes to the end, where ONNX has them.
func writeLayerNorm(e *exporter, n *graph.Node, in []string) string {
	rank := len(e.shapes[n])
	axes, err := graph.ResolveAxes(n.Dims, e.shapes[n])
	panics.Refuse(err)
	order := append(slices.DeleteFunc(wire.Sequence(0, rank), func(axis int) bool { return slices.Contains(axes, axis) }), axes...)
	x, first := e.transposed(n.Name, in[0], order...), rank-len(axes)
	y := e.Emit(n.Name, "LayerNormalization", []string{x, e.ones(n.Name, e.sizesOf(n.Name, x, first, rank))},
		wire.IntAttribute("axis", first), wire.FloatAttribute("epsilon", n.Epsilon))
	return e.transposed(n.Name, y, wire.Inverse(order)...)
}

// writeGroupNorm makes a channel of each group, as PyTorch does.
func writeGroupNorm(e *exporter, n *graph.Node, in []string) string {
	groups := cmp.Or(n.Groups, e.shapes[n][1])
	y := e.Emit(n.Name, "InstanceNormalization", []string{
		e.Helper(n.Name, "Reshape", []string{in[0], e.integers(n.Name+".groups", 0, groups, -1)}),
		e.Initializer(n.Name+".ones", wire.ArrayOf(wire.F32, wire.Ones(groups), groups)),
		e.Initializer(n.Name+".zeros", wire.FloatVector(make([]float32, groups)...)),
	}, wire.FloatAttribute("epsilon", n.Epsilon))
	return e.Helper(n.Name, "Reshape", []string{y, e.Helper(n.Name, "Shape", in)})
}
