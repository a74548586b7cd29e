package nn

import (
	"errors"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// End is the end index of a slice that runs to the end of its axis. A backward slice uses -End.
const End = graph.ToEnd

// operate applies an operation that is no layer, and names it after the module being run.
func operate(op graph.Op, attrs graph.Attrs, operands ...*Value) *Value {
	operands = slices.Clone(operands)
	var within *call
	for i, in := range operands {
		if operands[i] = present(in); within == nil {
			within = operands[i].call
		}
	}
	n := graph.Node{Op: op, Attrs: attrs}
	n.Name = within.name(nil, n.Kind())
	return apply(n, operands...)
}

// Add gives v + w. Like Sub, Mul and Div it broadcasts as NumPy does.
func (v *Value) Add(w *Value) *Value { return operate(graph.Add, graph.Attrs{}, v, w) }

// Sub gives v − w.
func (v *Value) Sub(w *Value) *Value { return operate(graph.Sub, graph.Attrs{}, v, w) }

// Mul gives v · w, elementwise.
func (v *Value) Mul(w *Value) *Value { return operate(graph.Mul, graph.Attrs{}, v, w) }

// Div gives v / w. It stays in float when the model is quantized.
func (v *Value) Div(w *Value) *Value { return operate(graph.Div, graph.Attrs{}, v, w) }

// ReLU gives max(v, 0).
func (v *Value) ReLU() *Value { return ReLU().Forward(v) }

// Reshape applies the Reshape layer.
func (v *Value) Reshape(shape ...int) *Value { return Reshape(shape...).Forward(v) }

// Transpose is PyTorch's permute.
func (v *Value) Transpose(order ...int) *Value { return Transpose(order...).Forward(v) }

// Slice keeps start:end along an axis. Negative numbers count from the end, as in Python.
func (v *Value) Slice(axis, start, end int) *Value { return v.SliceStep(axis, start, end, 1) }

// SliceStep keeps start:end:step along an axis. A negative step runs backward.
func (v *Value) SliceStep(axis, start, end, step int) *Value {
	return Slice(axis, start, end, step).Forward(v)
}

// Concat is torch.cat.
func Concat(axis int, values ...*Value) *Value {
	if len(values) == 0 {
		return &Value{err: errors.New("nn.Concat needs at least one value")}
	}
	return operate(graph.Concat, graph.Attrs{Axis: axis}, values...)
}

// Apply passes v through modules in order, and names the operations inside each by that module's path. After a direct
// call of child.Forward, the child's layers keep their paths but its other operations take the caller's.
func (v *Value) Apply(modules ...Module) *Value {
	v = present(v)
	for _, m := range modules {
		v = v.through(m, v.call.current())
	}
	return v
}
