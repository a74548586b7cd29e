package autograd

import (
	"github.com/qatkit/qatkit/internal/geometry"
	"github.com/qatkit/qatkit/internal/simd"
	"github.com/qatkit/qatkit/kernels"
)

// globalAverage is the operation of GlobalAvgPool.
type globalAverage struct {
	*Unit
	shape  kernels.Shape
	pool   kernels.Pool
	spread func(thread, sample int)
	dx, dy []float32
}

func newGlobalAverage(u *Unit) (operation, error) {
	g := &globalAverage{Unit: u, shape: geometry.Batch(u.In[0].Shape)}
	g.pool, g.spread = kernels.GlobalPool(g.shape), g.spreadSample
	return g, nil
}

func (*globalAverage) linear() {}

func (g *globalAverage) forward(y []float32, x [][]float32) {
	g.Model.Floats.AvgPool(y, x[0], g.pool)
}

func (g *globalAverage) backward(dx [][]float32, dy []float32, _ [][]float32, _ []float32) {
	if g.dx, g.dy = dx[0], dy; g.dx != nil {
		g.Team().Run(g.shape.Batch, g.spread)
	}
}

func (g *globalAverage) spreadSample(_, sample int) {
	channels, pixels := g.shape.Channels, g.shape.Pixels
	dx := g.dx[sample*pixels*channels:][:pixels*channels]
	for c, gradient := range g.dy[sample*channels:][:channels] {
		dx[c] = gradient / float32(pixels)
	}
	simd.Repeat(dx, dx[:channels])
}
