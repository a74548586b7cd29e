package importer

import (
	"bytes"
	"cmp"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

var zero, one = size.Of(0), size.Of(1)

func axisIn(axis int, shape size.Shape) int { return (axis + len(shape)) % len(shape) }

func ones(rank int) size.Shape { return size.Shape(nil).WithRank(rank) }

// value is what a name in the file stands for: a node, or a constant.
type value struct {
	shape size.Shape
	node  *graph.Node
	// known is a constant, at the nominal sizes. If its elements follow the sizes of the inputs, sizes has them.
	known *wire.Array
	sizes size.Shape
	// element is the type that the file sees. Signed codes are 128 below those of the node.
	element wire.Element
	// widened is the codes that were cast to give a wider integer. They stay codes if they index a table.
	widened *value
	// expanded is the operand of an Expand, whose broadcast arithmetic has for free.
	expanded *value
	// squeezed says that the file has no axis 0 here if the batch is one sample.
	squeezed bool
	// items is set, and nothing else, for a list of tensors.
	items *[]*value
	// initializer is the name of the one that it is, perhaps in another shape.
	initializer string
	// params has the nodes made from a constant, by layout, so that a shared weight stays shared.
	params map[string]*graph.Node
}

func constant(a *wire.Array) *value {
	v := &value{known: a, shape: size.Fixed(a.Shape...), element: wire.F32}
	if a.IsInteger() {
		v.element = a.Element
	}
	return v
}

// valueOf gives the value of a node that does not give codes.
func valueOf(n *graph.Node, shape size.Shape) *value {
	return &value{node: n, shape: shape, element: wire.ElementOf(n.Element)}
}

// maxSizes is the most elements of a constant that can follow the sizes of the inputs.
const maxSizes = 256

// sized gives a constant of expressions.
func sized(e wire.Element, sizes size.Shape, shape ...int) *value {
	values := make([]float64, len(sizes))
	for i, s := range sizes {
		values[i] = s.Value
	}
	v := constant(wire.ArrayOf(e, values, shape...))
	if sizes.Varies() {
		v.sizes = sizes
	}
	return v
}

func (v *value) rank() int        { return len(v.shape) }
func (v *value) isConstant() bool { return v != nil && v.node == nil }
func (v *value) isComputed() bool { return v != nil && v.node != nil }
func (v *value) varies() bool     { return v != nil && v.sizes != nil }

// isCodes reports whether v is bytes that the graph has as codes, and isInteger whether it has it as integers or booleans.
func (v *value) isCodes() bool {
	return v.element.IsCode() && v.isComputed() && v.node.Type().IsCodes()
}
func (v *value) isInteger() bool { return !v.element.IsFloat() && !v.isCodes() }

// isFixed reports whether v is a constant that is the same at every size.
func (v *value) isFixed() bool { return v.isConstant() && !v.varies() }

// at gives an element of a constant.
func (v *value) at(i int) size.Expr {
	if v.varies() {
		return v.sizes[i]
	}
	return size.Of(v.known.At(i))
}

// uniform gives the one number that all elements of v are, if it is known to have one.
func (v *value) uniform() (float32, bool) {
	if v = v.compact(); !v.isFixed() || v.known.Len() == 0 || v.known.Scale != nil {
		return 0, false
	}
	width := v.known.Element.Size()
	return float32(v.known.At(0)), bytes.Equal(v.known.Data[width:], v.known.Data[:len(v.known.Data)-width])
}

// compact gives what v was before an Expand.
func (v *value) compact() *value { return cmp.Or(v.expanded, v) }
