package nn

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// Abs gives |v|.
func (v *Value) Abs() *Value { return operate(graph.Abs, graph.Attrs{}, v) }

// Erf gives the error function.
func (v *Value) Erf() *Value { return operate(graph.Erf, graph.Attrs{}, v) }

// Sqrt gives √v. It stays in float when the model is quantized, as do Reciprocal, Log, Sin, Cos, Round, Floor, Pow,
// Minimum, Maximum, the comparisons and the reductions.
func (v *Value) Sqrt() *Value { return operate(graph.Sqrt, graph.Attrs{}, v) }

// Reciprocal gives 1 / v.
func (v *Value) Reciprocal() *Value { return operate(graph.Reciprocal, graph.Attrs{}, v) }

// Log gives the natural logarithm.
func (v *Value) Log() *Value { return operate(graph.Log, graph.Attrs{}, v) }

// Sin gives the sine.
func (v *Value) Sin() *Value { return operate(graph.Sin, graph.Attrs{}, v) }

// Cos gives the cosine.
func (v *Value) Cos() *Value { return operate(graph.Cos, graph.Attrs{}, v) }

// Round rounds half to even. Its gradient is 0; see Detach.
func (v *Value) Round() *Value { return operate(graph.RoundToEven, graph.Attrs{}, v) }

// Floor rounds down. Its gradient is 0; see Detach.
func (v *Value) Floor() *Value { return operate(graph.RoundToFloor, graph.Attrs{}, v) }

// Detach gives v and stops the gradient. v.Add(v.Round().Sub(v).Detach()) is a straight-through estimator, which
// computes in float, and converts and exports like any other arithmetic.
func (v *Value) Detach() *Value { return operate(graph.Detach, graph.Attrs{}, v) }

// Pow gives v to the power w.
func (v *Value) Pow(w *Value) *Value { return operate(graph.Pow, graph.Attrs{}, v, w) }

// Minimum gives the smaller of v and w, element by element.
func (v *Value) Minimum(w *Value) *Value { return operate(graph.Minimum, graph.Attrs{}, v, w) }

// Maximum gives the larger of v and w, element by element.
func (v *Value) Maximum(w *Value) *Value { return operate(graph.Maximum, graph.Attrs{}, v, w) }

// Equal gives 1 where v = w, and 0 elsewhere.
func (v *Value) Equal(w *Value) *Value { return operate(graph.Equal, graph.Attrs{}, v, w) }

// Less gives 1 where v < w, and 0 elsewhere.
func (v *Value) Less(w *Value) *Value { return operate(graph.Less, graph.Attrs{}, v, w) }

// LessOrEqual gives 1 where v ≤ w, and 0 elsewhere.
func (v *Value) LessOrEqual(w *Value) *Value { return operate(graph.LessOrEqual, graph.Attrs{}, v, w) }

// MatMul is torch.matmul on operands of two axes or more.
//
// A product with a 2-D Parameter or its transpose, on either side, is traced as a linear layer named "matmul" and
// quantized as one. It stays in float if:
//   - the rank of the other operand is unknown, as it is directly on an input or an embedding (give Input a shape);
//   - it reads the parameter as (in, out) while another layer reads it as (out, in);
//   - the matrix is computed, such as by a custom quantizer.
func (v *Value) MatMul(w *Value) *Value { return operate(graph.MatMul, graph.Attrs{}, v, w) }

// Not gives 1 where v is 0, and 0 elsewhere.
func (v *Value) Not() *Value { return v.Equal(Scalar(0)) }

// Where is torch.where: a where the condition is not 0, and b elsewhere.
func Where(condition, a, b *Value) *Value {
	return operate(graph.Where, graph.Attrs{}, condition, a, b)
}

func (v *Value) reduce(op graph.Op, keep bool, axes ...int) *Value {
	return operate(op, graph.Attrs{Dims: slices.Clone(axes), Drop: !keep}, v)
}

// Sum adds along the axes. Keep is PyTorch's keepdim, here and in the other reductions.
func (v *Value) Sum(keep bool, axes ...int) *Value { return v.reduce(graph.ReduceSum, keep, axes...) }

// Mean averages along the axes.
func (v *Value) Mean(keep bool, axes ...int) *Value { return v.reduce(graph.ReduceMean, keep, axes...) }

// Min gives the minimum along the axes.
func (v *Value) Min(keep bool, axes ...int) *Value { return v.reduce(graph.ReduceMin, keep, axes...) }

// Max gives the maximum along the axes.
func (v *Value) Max(keep bool, axes ...int) *Value { return v.reduce(graph.ReduceMax, keep, axes...) }

// Norm gives the L2 norm along the axes.
func (v *Value) Norm(keep bool, axes ...int) *Value { return v.Mul(v).Sum(keep, axes...).Sqrt() }

// ArgMax gives the index of the first maximum along an axis.
func (v *Value) ArgMax(keep bool, axis int) *Value {
	return v.reduce(graph.ArgMax, keep, axis)
}

// CumSum gives the running sums along an axis.
func (v *Value) CumSum(axis int) *Value { return operate(graph.CumSum, graph.Attrs{Axis: axis}, v) }

// Expand broadcasts v to a shape, in which 1 keeps the size of an axis.
func (v *Value) Expand(shape ...int) *Value {
	return operate(graph.Expand, graph.Attrs{Dims: slices.Clone(shape)}, v)
}
