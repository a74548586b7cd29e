package nn

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// Abs gives |v|.
func (v *Value) Abs() *Value { return operate(graph.Abs, graph.Attrs{}, v) }

// Erf gives the error function.
func (v *Value) Erf() *Value { return operate(graph.Erf, graph.Attrs{}, v) }

// Sqrt gives √v. Like all that follow here, it stays in float when the model is quantized.
func (v *Value) Sqrt() *Value { return operate(graph.Sqrt, graph.Attrs{}, v) }

// Reciprocal gives 1 / v.
func (v *Value) Reciprocal() *Value { return operate(graph.Reciprocal, graph.Attrs{}, v) }

// Log gives the natural logarithm.
func (v *Value) Log() *Value { return operate(graph.Log, graph.Attrs{}, v) }

// Sin gives the sine.
func (v *Value) Sin() *Value { return operate(graph.Sin, graph.Attrs{}, v) }

// Cos gives the cosine.
func (v *Value) Cos() *Value { return operate(graph.Cos, graph.Attrs{}, v) }

// Round gives the nearest whole number, and the even one at a tie. Its gradient is 0, as that of Floor is.
func (v *Value) Round() *Value { return operate(graph.RoundToEven, graph.Attrs{}, v) }

// Floor gives the greatest whole number that is not above v.
func (v *Value) Floor() *Value { return operate(graph.RoundToFloor, graph.Attrs{}, v) }

// Detach gives v, and passes no gradient back to it. So v.Add(v.Round().Sub(v).Detach()) rounds, with the gradient 1.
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

// MatMul multiplies the matrices in the last two axes of v and w. The axes before them broadcast. A product with a
// Parameter of two axes, or with its transpose, is traced as a linear layer if the rank of the other operand is known.
func (v *Value) MatMul(w *Value) *Value { return operate(graph.MatMul, graph.Attrs{}, v, w) }

// Not gives 1 where v is 0, and 0 elsewhere.
func (v *Value) Not() *Value { return v.Equal(Scalar(0)) }

// Where gives b where the condition is 0, and a elsewhere.
func Where(condition, a, b *Value) *Value {
	return operate(graph.Where, graph.Attrs{}, condition, a, b)
}

func (v *Value) reduce(op graph.Op, keep bool, axes ...int) *Value {
	return operate(op, graph.Attrs{Dims: slices.Clone(axes), Drop: !keep}, v)
}

// Sum adds along some axes, which it keeps with the size 1, or drops.
func (v *Value) Sum(keep bool, axes ...int) *Value { return v.reduce(graph.ReduceSum, keep, axes...) }

// Mean is Sum for the average.
func (v *Value) Mean(keep bool, axes ...int) *Value { return v.reduce(graph.ReduceMean, keep, axes...) }

// Min is Sum for the least value.
func (v *Value) Min(keep bool, axes ...int) *Value { return v.reduce(graph.ReduceMin, keep, axes...) }

// Max is Sum for the greatest value.
func (v *Value) Max(keep bool, axes ...int) *Value { return v.reduce(graph.ReduceMax, keep, axes...) }

// Norm is Sum for the Euclidean length.
func (v *Value) Norm(keep bool, axes ...int) *Value { return v.Mul(v).Sum(keep, axes...).Sqrt() }

// ArgMax gives the index of the first of the greatest values along an axis.
func (v *Value) ArgMax(keep bool, axis int) *Value {
	return v.reduce(graph.ArgMax, keep, axis)
}

// CumSum gives the running sums along an axis.
func (v *Value) CumSum(axis int) *Value { return operate(graph.CumSum, graph.Attrs{Axis: axis}, v) }

// Expand broadcasts v with a shape, in which 1 keeps the size of an axis.
func (v *Value) Expand(shape ...int) *Value {
	return operate(graph.Expand, graph.Attrs{Dims: slices.Clone(shape)}, v)
}
