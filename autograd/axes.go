package autograd

import (
	"cmp"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/kernels/pass"
)

// The derivatives of reductions, norms and products of matrices.

func (f *formula) expanded(t *expr, shape []int) *expr {
	if slices.Equal(t.shape, shape) {
		return t
	}
	return f.node(graph.Expand, graph.Attrs{Dims: shape}, t)
}

// keepDims reshapes a result of the node's reduction as if keepdim had been set.
func (f *formula) keepDims(t *expr) *expr {
	shape := slices.Clone(f.x[0].shape)
	for _, axis := range f.Node.Dims {
		shape[(axis+len(shape))%len(shape)] = 1
	}
	return f.reshaped(t, shape)
}

func reduceSumGradient(f *formula, _ int) *expr { return f.expanded(f.keepDims(f.dy), f.x[0].shape) }

func reduceMeanGradient(f *formula, _ int) *expr {
	count := graph.Elements(f.x[0].shape) / graph.Elements(f.dy.shape)
	return f.expanded(f.apply(graph.Div, f.keepDims(f.dy), scalar(float32(count))), f.x[0].shape)
}

// extremeGradient shares the gradient among ties, as PyTorch's amax does.
func extremeGradient(f *formula, _ int) *expr {
	wins := f.apply(graph.Equal, f.x[0], f.keepDims(f.y))
	return f.apply(graph.Mul, wins, f.apply(graph.Div, f.keepDims(f.dy), f.node(graph.ReduceSum, graph.Attrs{Dims: f.Node.Dims}, wins)))
}

func cumSumGradient(f *formula, _ int) *expr {
	backward := graph.Attrs{Spans: []graph.Span{{Axis: f.Node.Axis, Start: -1, End: -graph.ToEnd, Step: -1}}}
	return f.node(graph.Slice, backward, f.node(graph.CumSum, graph.Attrs{Axis: f.Node.Axis}, f.node(graph.Slice, backward, f.dy)))
}

func layerNormGradient(f *formula, _ int) *expr {
	return f.normGradient(func(t *expr) *expr { return f.node(graph.ReduceMean, graph.Attrs{Dims: f.Node.Dims}, t) })
}

// groupNormGradient takes the mean of each channel first, and of its group from those, so that nothing large is transposed.
func groupNormGradient(f *formula, _ int) *expr {
	shape := f.x[0].shape
	groups := shape[0] * cmp.Or(f.Node.Groups, shape[1])
	return f.normGradient(func(t *expr) *expr {
		if len(shape) > 2 {
			t = f.apply(graph.GlobalAvgPool, t)
		}
		rows := f.reshaped(t, []int{groups, shape[0] * shape[1] / groups})
		return f.reshaped(f.expanded(f.node(graph.ReduceMean, graph.Attrs{Dims: []int{1}}, rows), rows.shape), t.shape)
	})
}

// normGradient is (dy − mean(dy) − y·mean(dy·y))/σ.
func (f *formula) normGradient(mean func(*expr) *expr) *expr {
	dy, x, y := f.dy, f.x[0], f.y
	centered := f.apply(graph.Sub, x, mean(x))
	squares := f.elementwise(pass.Grain, func(_ int, dst []float32, in [3][]float32) {
		copy(dst, in[0])
		pass.RowsFor(f.isa()).MulRow(dst, in[0])
	}, centered)
	deviation := f.apply(graph.Sqrt, f.apply(graph.Add, mean(squares), scalar(f.Node.Epsilon)))
	return f.apply(graph.Div, f.apply(graph.Sub, f.apply(graph.Sub, dy, mean(dy)), f.apply(graph.Mul, y, mean(f.apply(graph.Mul, dy, y)))), deviation)
}

func matMulGradient(f *formula, slot int) *expr {
	other := f.x[1-slot]
	order := make([]int, len(other.shape))
	for axis := range order {
		order[axis] = axis
	}
	slices.Reverse(order[len(order)-2:])
	operands := []*expr{f.dy, f.dy}
	operands[1-slot] = f.node(graph.Transpose, graph.Attrs{Dims: order}, other)
	return f.sumTo(f.apply(graph.MatMul, operands...), f.x[slot].shape)
}

// indexingGradient adds each run of dy to the place in the table that it was copied from.
func indexingGradient(f *formula, _ int) *expr {
	shape := f.x[0].shape
	indexing := geometry.IndexingOf(f.Node, shape, f.x[1].shape)
	width := indexing.Width
	return f.reshaped(newExpr([]int{graph.Elements(shape)}, func(dx []float32, in [][]float32) {
		clear(dx)
		dy := in[0]
		_ = indexing.Each(asIntegers(in[1]), func(source int) { // the forward pass has checked them
			f.kernels.AddScaled(dx[source:][:width], dy[:width], 1)
			dy = dy[width:]
		})
		for _, padding := range f.Node.Dims {
			for block := range slices.Chunk(dx, shape[(f.Node.Axis+len(shape))%len(shape)]*width) {
				clear(block[padding*width:][:width])
			}
		}
	}, f.flat(f.dy), f.flat(f.x[1])), shape)
}
