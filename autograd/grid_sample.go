package autograd

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
)

func gridSampleGradient(f *formula, slot int) *expr {
	x, grid := f.x[0], f.x[1]
	from, to, axes := geometry.Batch(x.shape), geometry.Batch(f.dy.shape), len(x.shape)-2
	channels := to.Channels
	// eachTap gives the place in x of each pixel that a point reads, and the point's part of dy.
	eachTap := func(dy, points []float32, visit func(point, source int, dy []float32, weight float32, taps [3]graph.Tap)) {
		for point := range to.Batch * to.Pixels {
			f.Node.GridTaps(points[point*axes:][:axes], x.shape[2:], func(pixel int, weight float32, taps [3]graph.Tap) {
				visit(point, (point/to.Pixels*from.Pixels+pixel)*channels, dy[point*channels:][:channels], weight, taps)
			})
		}
	}
	if slot == 0 {
		return newExpr(x.shape, func(dx []float32, in [][]float32) {
			clear(dx)
			eachTap(in[0], in[1], func(_, source int, dy []float32, weight float32, _ [3]graph.Tap) {
				f.kernels.AddScaled(dx[source:][:channels], dy, weight)
			})
		}, f.dy, f.flat(grid))
	}
	return f.reshaped(newExpr([]int{graph.Elements(grid.shape)}, func(dGrid []float32, in [][]float32) {
		clear(dGrid)
		eachTap(in[0], in[1], func(point, source int, dy []float32, _ float32, taps [3]graph.Tap) {
			var dWeight float32
			for c, d := range dy {
				dWeight += d * in[2][source+c]
			}
			for i := range axes {
				dGrid[point*axes+i] += dWeight * taps[i].Slope * taps[(i+1)%3].Weight * taps[(i+2)%3].Weight
			}
		})
	}, f.dy, f.flat(grid), x), grid.shape)
}
